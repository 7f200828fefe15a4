"""What a reply says about quotas: their size, which one ran out, and when to come back."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from email.utils import mktime_tz, parsedate_tz
from math import isfinite
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from armor_async.models.call import Dimension
from armor_async.models.providers.wire import Json

LIMIT_HEADERS: dict[str, Dimension] = {
    "x-ratelimit-limit-requests": "requests",
    "x-ratelimit-limit-tokens": "tokens",
    "x-ratelimit-limit-project-tokens": "tokens",
    "anthropic-ratelimit-requests-limit": "requests",
    "anthropic-ratelimit-input-tokens-limit": "input_tokens",
    "anthropic-ratelimit-output-tokens-limit": "output_tokens",
}
_REMAINING_HEADERS = {name.replace("-limit", "-remaining"): dimension for name, dimension in LIMIT_HEADERS.items()}
_DIMENSION_WORDS: dict[str, Dimension] = {
    r"input.?tokens?": "input_tokens",
    r"output.?tokens?": "output_tokens",
    r"tokens.?per.?min|\bTPM\b|token rate limit|^tokens\b": "tokens",
    r"requests.?per.?min|\bRPM\b|call rate limit|^requests\b|_requests, limit": "requests",
}
# A provider that asks for a longer wait has run out of a quota of hours or days.
LONGEST_WAIT_SECONDS = 900.0
_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h)")
_WAIT_IN_MESSAGE = re.compile(rf"(?:try again|retry) (?:in|after) ((?:{_DURATION_PART.pattern})+)", re.IGNORECASE)


def header_limits(headers: Mapping[str, str]) -> dict[Dimension, float] | None:
    return _lowest([(dimension, headers.get(name)) for name, dimension in LIMIT_HEADERS.items()])


def tokens_drawn(headers: Mapping[str, str]) -> float | None:
    """How far below full the token quota was once this call had taken its part."""
    limit, left = (_number(headers.get(f"x-ratelimit-{name}-tokens")) for name in ("limit", "remaining"))
    return None if limit is None or left is None else limit - left


def violated_limits(error: Json) -> dict[Dimension, float] | None:
    """Gemini states a limit only in the body of the 429 that it causes."""
    violations = [violation for detail in _details(error) for violation in _objects(detail.get("violations"))]
    return _lowest(
        [
            (named_dimension(str(violation["quotaId"])), violation.get("quotaValue"))
            for violation in violations
            if "PerMinute" in str(violation.get("quotaId"))
        ]
    )


def named_dimension(text: str) -> Dimension | None:
    return next((name for words, name in _DIMENSION_WORDS.items() if re.search(words, text, re.IGNORECASE)), None)


def exhausted_dimension(headers: Mapping[str, str]) -> Dimension | None:
    """The quota with nothing remaining, if there is just one."""
    empty = {dimension for name, dimension in _REMAINING_HEADERS.items() if headers.get(name) == "0"}
    return empty.pop() if len(empty) == 1 else None


def retry_after(headers: Mapping[str, str], error: Json) -> float | None:
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    stated = headers.get("retry-after", "")
    if (seconds := _number(stated)) is not None:
        return seconds
    if (date := parsedate_tz(stated)) and date[0] < 10_000:
        return max(mktime_tz(date) - time.time(), 0.0)
    durations = [str(detail["retryDelay"]) for detail in _details(error) if "retryDelay" in detail]
    durations += [wait[1] for wait in _WAIT_IN_MESSAGE.finditer(str(error.get("message")))]
    if durations and (parts := _DURATION_PART.findall(durations[0])):
        return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    return None


def until_pacific_midnight(now: datetime | None = None) -> float:
    """Seconds until Gemini's daily quotas reset."""
    try:
        pacific: tzinfo = ZoneInfo("America/Los_Angeles")
    except ZoneInfoNotFoundError:  # slim images have no time zones; winter time is never early
        pacific = timezone(timedelta(hours=-8))
    now = (now or datetime.now(UTC)).astimezone(pacific)
    midnight = (now + timedelta(days=1)).replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight.timestamp() - now.timestamp()


def _lowest(stated: list[tuple[Dimension | None, object]]) -> dict[Dimension, float] | None:
    limits: dict[Dimension, float] = {}
    for dimension, text in stated:
        if dimension and (limit := _number(text)):
            limits[dimension] = min(limit, limits.get(dimension, limit))
    return limits or None


def _number(text: object) -> float | None:
    """None for junk, and for the -1 that Azure sends when it does not know."""
    try:
        number = float(str(text))
    except ValueError:
        return None
    return number if isfinite(number) and number >= 0 else None


def _details(error: Json) -> list[Json]:
    return _objects(error.get("details"))


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
