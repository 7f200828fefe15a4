import time
from datetime import UTC, datetime
from email.utils import formatdate

import pytest

from armor_async.models.call import Status
from armor_async.models.providers.hints import until_pacific_midnight
from tests.providers.support import GEMINI, HAIKU, LUNA, answered, chat


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


def gemini_quota(*violations, message="You exceeded your current quota, please check your plan and billing details."):
    quotas = [{"quotaId": name, "quotaValue": value} for name, value in violations]
    details = [{"retryDelay": "31.25s"}, {"@type": "google.rpc.QuotaFailure", "violations": quotas}]
    return error(message, code=429, status="RESOURCE_EXHAUSTED", details=details)


PER_MINUTE = ("GenerateRequestsPerMinutePerProjectPerModel", "4000")
PER_DAY = ("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "500")
ERRORS = {
    Status.OUT_OF_CREDIT: [
        (429, error(type="insufficient_quota")),
        (429, error(code="credit_balance_exhausted")),
        (429, error(code="organization_usage_limit_exceeded")),
        (429, error(code="api_key_spend_limit_exceeded")),
        (402, error("Your prepayment credits are depleted.", status="RESOURCE_EXHAUSTED")),
        (429, error("Your project has exceeded its spending cap.")),
        (429, gemini_quota(PER_DAY, message="Quota exceeded for metric: requests, limit: 0, model: m")),
        (429, error(details={"error_code": "enforced_spend_limit_reached"})),
        (400, error("You have reached your specified API usage limits.")),
        (400, error("Your credit balance is too low.")),
        (403, error(metadata={"limit_source": "openrouter_key_limit"})),
    ],
    Status.DAILY_QUOTA: [
        (429, gemini_quota(PER_MINUTE, PER_DAY)),
        (429, error("Rate limit reached on requests per day (RPD). Please try again in 8.64s.")),
    ],
    Status.RATE_LIMITED: [
        (429, gemini_quota(PER_MINUTE)),
        (429, [gemini_quota(PER_MINUTE)]),
        (429, error(code="slow_down")),
        (429, b""),
        (402, error(metadata={"limit_source": "openrouter_in_flight_budget"})),
    ],
    Status.SERVER_ERROR: [(code, b"<html>") for code in (408, 409, 500, 502, 503, 504, 529)],
    Status.TOO_LONG: [
        (413, b""),
        (400, error(code="context_length_exceeded")),
        (400, error("prompt is too long: 210000 tokens > 200000 maximum")),
        (400, error("The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).")),
        (400, {"object": "error", "message": "This model's maximum context length is 4096 tokens."}),
        (400, error("the request exceeds the available context size", type="exceed_context_size_error")),
        (429, error("Request too large for gpt-6-luna on tokens per min (TPM)")),
        (402, error(metadata={"reason": "weight_exceeds_budget"})),
    ],
    Status.CUT_OFF: [(400, error("Could not finish the message because max_tokens was reached."))],
    Status.REFUSED: [
        (400, error(code="content_filter")),
        (400, error(code="invalid_prompt")),
        (400, error(code="cyber_policy")),
        (400, error(code="bio_policy")),
        (403, error(metadata={"reasons": ["violence"], "flagged_input": "spending cap"})),
    ],
    Status.MISCONFIGURED: [
        (401, error("Incorrect API key")),
        (403, error("No access")),
        (404, error(code="model_not_found")),
        (400, error("API key not valid. Please pass a valid API key.")),
        (400, error(status="FAILED_PRECONDITION")),
        (400, error("Unsupported parameter: 'temperature'")),
        (400, error("Invalid schema for response_format 'verifier'")),
        (400, error(param="service_tier")),
        (307, b""),
    ],
    Status.REJECTED: [(400, error("Something else")), (422, {"detail": [1]}), (403, b"<html>Blocked</html>")],
}


@pytest.mark.parametrize(("status", "code", "body"), [(status, *case) for status in ERRORS for case in ERRORS[status]])
async def test_classification(status, code, body):
    attempt = await answered(LUNA, body, code)
    assert (attempt.status, attempt.usage) == (status, None)


async def test_a_deeply_nested_error():
    body = b'{"error": {"a": ' + b"[" * 1010 + b"]" * 1010 + b"}}"
    assert (await answered(LUNA, body, 500)).status is Status.SERVER_ERROR


async def test_remedies():
    assert "Check ANTHROPIC_API_KEY" in (await answered(HAIKU, error("invalid x-api-key"), 401)).detail
    assert "Add credit" in (await answered(HAIKU, error(), 402)).detail


@pytest.mark.parametrize(
    ("code", "body", "status"),
    [
        (429, error("Resource Unavailable", code="resource_unavailable"), Status.NO_CAPACITY),
        (503, error(status="UNAVAILABLE"), Status.NO_CAPACITY),
        (429, error(code="rate_limit_exceeded"), Status.RATE_LIMITED),
        (429, gemini_quota(PER_MINUTE), Status.RATE_LIMITED),
        (429, error(code="insufficient_quota"), Status.OUT_OF_CREDIT),
    ],
)
async def test_a_full_flex_tier_is_not_our_quota(code, body, status):
    assert (await answered(LUNA, body, code, flex=True)).status is status


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, error(), 0.25),
        ({"retry-after": "1.5"}, error(), 1.5),
        ({"retry-after": "nan"}, error(), None),
        ({}, error("Please try again in 1m2.5s."), 62.5),
        ({}, error("Please try again in 20ms."), 0.02),
        ({}, gemini_quota(PER_MINUTE), 31.25),
    ],
)
async def test_retry_hints(headers, body, seconds):
    assert (await answered(LUNA, body, 429, headers)).retry_after == seconds


async def test_a_retry_hint_may_be_a_date():
    attempt = await answered(LUNA, error(), 503, {"retry-after": formatdate(time.time() + 3600, usegmt=True)})
    assert 3000 < attempt.retry_after <= 3600


async def test_a_daily_quota_resets_at_midnight_pacific():
    assert until_pacific_midnight(datetime(2027, 1, 2, 7, tzinfo=UTC)) == 3600
    attempt = await answered(GEMINI, gemini_quota(PER_DAY), 429)
    assert attempt.retry_after == pytest.approx(until_pacific_midnight(), abs=60)


async def test_stated_limits():
    stated = {"requests": "-1", "tokens": "2000000", "project-tokens": "500000"}
    headers = {f"x-ratelimit-limit-{name}": value for name, value in stated.items()}
    assert (await answered(LUNA, chat(), 200, headers)).limits == {"tokens": 500_000}
    attempt = await answered(GEMINI, gemini_quota(("GenerateContentInputTokensPerModelPerMinute", "250000")), 429)
    assert (attempt.limits, attempt.exceeded) == ({"input_tokens": 250_000}, "input_tokens")


@pytest.mark.parametrize(
    ("body", "dimension"),
    [
        (error(type="requests"), "requests"),
        (error("Rate limit reached on tokens per min (TPM)"), "tokens"),
        (error("This request would exceed the rate limit of 8,000 output tokens per minute."), "output_tokens"),
        (error("Too many requests"), None),
    ],
)
async def test_the_exceeded_dimension(body, dimension):
    assert (await answered(LUNA, body, 429)).exceeded == dimension
