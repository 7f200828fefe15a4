"""What an error means. The status code is not enough: running out of money can be a 400, 402, 403 or 429."""

import re
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from armor_async.models.call import Attempt, Status
from armor_async.models.providers import hints
from armor_async.models.providers.wire import Json

_EXAMINED_CHARACTERS = 8000


class _Rule(NamedTuple):
    codes: Container[int]
    pattern: str  # searched for in the whole error object
    status: Status
    remedy: str = ""


_ADD_CREDIT = "Add credit or raise the spending limit with the provider, then run again."
CHECK_KEY = "Check {key}, and that it may use this model."
_CHECK_MODEL = "Check the model's name, that it has not been retired, and the base URL ({url})."
_CHECK_SETTINGS = "The model does not take this request. Change --tier, --extra-body or the model."
_CLIENT_ERRORS = range(400, 500)
_BAD_REQUEST = (400, 422)

# The first rule that matches wins.
_RULES = (
    _Rule((402,), r"openrouter_in_flight_budget", Status.RATE_LIMITED),
    _Rule((402,), r"weight_exceeds_budget", Status.TOO_LONG),
    _Rule((402,), r"", Status.OUT_OF_CREDIT, _ADD_CREDIT),
    _Rule((403,), r"flagged_input|moderation", Status.REFUSED),
    _Rule((403,), r"'limit_source': '|key limit exceeded", Status.OUT_OF_CREDIT, _ADD_CREDIT),
    _Rule(
        (400, 403, 429),
        r"insufficient_quota|credit_balance_exhausted|usage_limit_exceeded|spend_limit_(exceeded|reached)"
        r"|billing_hard_limit|credits are depleted|spending cap|reached your specified|credit balance is too low"
        r"|no credits remaining",
        Status.OUT_OF_CREDIT,
        _ADD_CREDIT,
    ),
    _Rule(
        (429,), r"limit: 0\b(?!\.\d)", Status.OUT_OF_CREDIT, "Your plan has no quota for this model. Enable billing."
    ),
    _Rule((429,), r"request too large", Status.TOO_LONG),
    _Rule((429,), r"PerDay|per[ -]day", Status.DAILY_QUOTA),
    _Rule((429,), r"", Status.RATE_LIMITED),
    _Rule((413,), r"", Status.TOO_LONG),
    _Rule(_BAD_REQUEST, r"could not finish the message because max_tokens", Status.CUT_OFF),
    _Rule(
        (*_BAD_REQUEST, 500),
        r"context.(length|size|window|limit)|(prompt|input) is too long|maximum model length|string_above_max_length"
        r"|exceeds the maximum number of tokens|payload size exceeds|sequence length is greater"
        r"|max_model_len|`inputs` tokens \+",
        Status.TOO_LONG,
    ),
    _Rule(
        _BAD_REQUEST,
        r"content.filter|(content|cyber|bio)_policy|invalid_prompt|content exists risk|PROHIBITED_CONTENT",
        Status.REFUSED,
    ),
    _Rule((400,), r"API.key.(not.valid|invalid|expired)", Status.MISCONFIGURED, CHECK_KEY),
    _Rule((400,), r"FAILED_PRECONDITION", Status.MISCONFIGURED, "Enable billing, or call from a supported region."),
    _Rule(
        _BAD_REQUEST,
        r"model_not_found|not a valid model|invalid model|model not exist|unexpected model name",
        Status.MISCONFIGURED,
        _CHECK_MODEL,
    ),
    _Rule(
        _BAD_REQUEST,
        r"(unsupported|unknown).(parameter|value)|unrecognized request argument|invalid.(json.)?schema|unknown name"
        r"|service.?tier|reasoning.effort|thinking.?level|response_format|output_config|anthropic-version",
        Status.MISCONFIGURED,
        _CHECK_SETTINGS,
    ),
    _Rule((404,), r"handle the requested parameters", Status.MISCONFIGURED, _CHECK_SETTINGS),
    # A firewall's page, unlike a provider's JSON, may be about the text of one query.
    _Rule((403,), r"^\{'page': ", Status.REJECTED),
    _Rule((401, 403), r"", Status.MISCONFIGURED, CHECK_KEY),
    _Rule((404, 405, 410), r"", Status.MISCONFIGURED, _CHECK_MODEL),
    _Rule((407,), r"", Status.MISCONFIGURED, "Put the proxy's user and password in HTTPS_PROXY or HTTP_PROXY."),
    _Rule(range(300, 400), r"", Status.MISCONFIGURED, "Redirects are not followed. Correct the base URL ({url})."),
    _Rule((408, 409, 424, 425, 499), r"", Status.SERVER_ERROR),
    _Rule(_CLIENT_ERRORS, r"", Status.REJECTED),
)
_OWN_QUOTA = re.compile(r"rate.?limit|slow_down|QuotaFailure|current quota|quota exceeded", re.IGNORECASE)


def error_inside(reply: Json) -> Json | None:
    """The error that a gateway put in a 200, as OpenRouter does once it has sent its headers."""
    if reply.get("error"):
        return reply
    choices = reply.get("choices")
    return choices[0] if choices and choices[0].get("error") else None


def classify(code: int, headers: Mapping[str, str], reply: Any, body: bytes, *, flex: bool) -> tuple[Attempt, str]:
    """The failed attempt, and a remedy in which {key} and {url} are still to be filled in."""
    error = _error_object(reply) or {"page": body[:_EXAMINED_CHARACTERS].decode(errors="replace")}
    if code == 200 and str(error.get("code")).isdecimal():
        code = int(error["code"])
    text = str(error)[:_EXAMINED_CHARACTERS]
    matches = (rule for rule in _RULES if code in rule.codes and re.search(rule.pattern, text, re.IGNORECASE))
    _, _, status, remedy = next(matches, _Rule((), "", Status.SERVER_ERROR))
    if status is Status.REJECTED and headers.get("x-should-retry") == "true":
        status = Status.SERVER_ERROR
    if flex and (code in (408, 503) or (status is Status.RATE_LIMITED and not _OWN_QUOTA.search(text))):
        status = Status.NO_CAPACITY

    message = str(error.get("message") or error.get("page", text)).strip() or "no message"
    attempt = Attempt(status, detail=f"HTTP {code}: {message}", retry_after=hints.retry_after(headers, error))
    if status is Status.DAILY_QUOTA and "PerDay" in text:  # Gemini's own hint is seconds even then
        attempt.retry_after = hints.until_pacific_midnight()
    elif status is Status.RATE_LIMITED and (attempt.retry_after or 0) > hints.LONGEST_WAIT_SECONDS:
        attempt.status = Status.DAILY_QUOTA
    elif status is Status.RATE_LIMITED:
        attempt.limits = hints.violated_limits(error)
        named = hints.named_dimension(f"{error.get('type')} {message}") or hints.exhausted_dimension(headers)
        attempt.exceeded = next(iter(attempt.limits)) if attempt.limits else named
    return attempt, remedy


def _error_object(reply: Any) -> Json | None:
    if isinstance(reply, list) and reply:  # Gemini's compatible endpoint
        reply = reply[0]
    if not isinstance(reply, dict):
        return None
    error = reply.get("error") or reply
    return error if isinstance(error, dict) else {"message": error}
