"""Gemini's native generateContent."""

from ..calls import Answer, Call, Headers, Json, Prompt, Rejection, Usage
from ..connection import Request
from ..quotas import Bucket

NAME = "gemini"
BILLS_REFUSALS = True
ERROR_IN_200 = {"candidates": [{"finishReason": "MALFORMED_RESPONSE", "index": 0}]}

# The same words for a minute's quota as for a day's: only the quotaId tells them apart.
_OVER_QUOTA = (
    429,
    "RESOURCE_EXHAUSTED",
    "You exceeded your current quota, please check your plan and billing details.",
)
_ERRORS = {
    "bad_request": (400, "INVALID_ARGUMENT", ""),
    "bad_key": (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    "unknown_model": (404, "NOT_FOUND", "The model is not found for API version v1beta."),
    "too_long": (400, "INVALID_ARGUMENT", "The input token count exceeds the maximum number of tokens allowed:"),
    "too_large": _OVER_QUOTA,
    "rate_limit": _OVER_QUOTA,
    "daily_quota": _OVER_QUOTA,
    "no_credit": (402, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
    "flex_full": (503, "UNAVAILABLE", "This model is currently experiencing high demand. Please try again later."),
    "server_error": (500, "INTERNAL", "An internal error has occurred."),
    "overloaded": (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
    "gateway_timeout": (504, "DEADLINE_EXCEEDED", "Deadline expired before operation could complete."),
}
_QUOTA_IDS = {
    "requests": "GenerateRequestsPerMinutePerProjectPerModel",
    "tokens": "GenerateContentInputTokensPerModelPerMinute",
    "day": "GenerateRequestsPerDayPerProjectPerModel",
}
_MISLEADING_DAILY_DELAY = 31.25


def read(request: Request, body: Json) -> Call:
    prompt = Prompt()
    for message in filter(None, [body.get("systemInstruction"), *body["contents"]]):
        prompt.add_message(message["parts"])
    config = body.get("generationConfig", {})
    schema = config.get("responseJsonSchema") or config.get("responseFormat", {}).get("text", {}).get("schema")
    thinking = config.get("thinkingConfig", {})
    return Call(
        model=request.path.rpartition("/")[2].removesuffix(":generateContent"),
        key=request.key(b"x-goog-api-key"),
        prompt=prompt,
        role=schema.get("title", "") if schema else "",
        schema=schema,
        output_cap=config.get("maxOutputTokens"),
        effort=thinking.get("thinkingLevel") or thinking.get("thinking_level"),
        parameters=body | config,
        flex=body.get("serviceTier") == "flex",
    )


def reply(call: Call, answer: Answer) -> tuple[Json, Headers]:
    usage = answer.usage
    counts = {
        "promptTokenCount": usage.input,
        "cachedContentTokenCount": usage.cached,
        "candidatesTokenCount": usage.output - usage.reasoning,
        "thoughtsTokenCount": usage.reasoning,
        "totalTokenCount": usage.input + usage.output,
    }
    body: Json = {"usageMetadata": {name: count for name, count in counts.items() if count}, "modelVersion": call.model}
    if answer.finish == "refusal":
        body["promptFeedback"] = {"blockReason": "PROHIBITED_CONTENT"}
    else:
        content = {"role": "model", "parts": [{"text": answer.text}]} if answer.text else {"role": "model"}
        finish = "STOP" if answer.finish == "stop" else "MAX_TOKENS"
        body["candidates"] = [{"content": content, "finishReason": finish, "index": 0}]
    return body, {"x-gemini-service-tier": "flex" if call.flex else "standard"}


def error(rejection: Rejection) -> tuple[int, Json, Headers]:
    status, name, words = _ERRORS[rejection.cause]
    details: Json = {"code": status, "status": name, "message": words}
    if status != 429 or rejection.dimension == "spend":
        details["message"] = f"{words} {rejection.detail}".strip()
        return status, {"error": details}, {}
    daily = rejection.cause == "daily_quota"
    violation = {"quotaId": _QUOTA_IDS["day" if daily else rejection.dimension]}
    details["details"] = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]}]
    if rejection.limit:
        violation["quotaValue"] = str(rejection.limit)
    if wait := _MISLEADING_DAILY_DELAY if daily and rejection.limit else rejection.wait:
        delay = f"{wait + 0.0005:.3f}s"
        details["details"].append({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay})
    return status, {"error": details}, {}


def quota_tokens(call: Call, usage: Usage) -> tuple[int, int]:
    return usage.input, 0


def limit_headers(buckets: dict[str, Bucket]) -> Headers:
    return {}
