"""Anthropic's messages."""

import math
import re
import time
from urllib.parse import unquote

from ..calls import Answer, Call, Headers, Json, Prompt, Rejection, Usage
from ..connection import Request
from ..quotas import Bucket

NAME = "anthropic"
BILLS_REFUSALS = False
ERROR_IN_200 = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}

_INVALID = "invalid_request_error"
_OVER_LIMIT = (429, "rate_limit_error", "This request would exceed your organization's rate limit.")
_ERRORS = {
    "bad_request": (400, _INVALID, ""),
    "bad_key": (401, "authentication_error", "invalid x-api-key"),
    "unknown_model": (404, "not_found_error", ""),
    "too_long": (400, _INVALID, "prompt is too long:"),
    "too_large": _OVER_LIMIT,
    "rate_limit": _OVER_LIMIT,
    "daily_quota": (429, "rate_limit_error", "Your organization has reached its spend limit."),
    "no_credit": (400, _INVALID, "Your credit balance is too low to access the Anthropic API."),
    "server_error": (500, "api_error", "Internal server error"),
    "overloaded": (529, "overloaded_error", "Overloaded"),
    "gateway_timeout": (504, "timeout_error", "Request timed out"),
}
_MODEL_IN_PATH = re.compile(r"(claude[\w-]+)(?::rawPredict|/invoke)$")
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}
_HEADER_NAMES = {"requests": "requests", "tokens": "input-tokens", "output": "output-tokens"}


def read(request: Request, body: Json) -> Call:
    sampling = sorted(body.keys() & {"temperature", "top_p", "top_k"})
    # Vertex and Bedrock take the model in the path, and the version in the body.
    on_a_cloud = _MODEL_IN_PATH.search(unquote(request.path))
    version = body["anthropic_version"] if on_a_cloud else request.headers[b"anthropic-version"].decode()
    if version >= "2026-10-21" and sampling:
        raise Rejection("bad_request", f"{sampling[0]}: Extra inputs are not permitted")
    prompt = Prompt()
    for content in [body.get("system", []), *(message["content"] for message in body["messages"])]:
        prompt.add_message(content, "cache_control")
    if body.get("cache_control"):
        prompt.breakpoints.append(len(prompt.text))
    config = body.get("output_config", {})
    schema = config.get("format", {}).get("schema")
    return Call(
        model=on_a_cloud[1] if on_a_cloud else body["model"],
        key=request.key(b"x-api-key"),
        prompt=prompt,
        role=schema.get("title", "") if schema else "",
        schema=schema,
        output_cap=body["max_tokens"],
        effort="none" if body.get("thinking", {}).get("type") == "disabled" else config.get("effort"),
        parameters=body,
        explicit_cache=True,
    )


def reply(call: Call, answer: Answer) -> tuple[Json, Headers]:
    usage = answer.usage
    content = [{"type": "thinking", "thinking": "", "signature": "simulated"}] if usage.reasoning else []
    if answer.text:
        content.append({"type": "text", "text": answer.text})
    return {
        "id": "msg_simulated",
        "type": "message",
        "role": "assistant",
        "model": call.model,
        "content": content,
        "stop_reason": _STOP_REASONS[answer.finish],
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input - usage.cached - usage.cache_write,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
            "output_tokens_details": {"thinking_tokens": usage.reasoning},
        },
    }, {}


def error(rejection: Rejection) -> tuple[int, Json, Headers]:
    status, kind, words = _ERRORS[rejection.cause]
    details: Json = {"type": kind, "message": f"{words} {rejection.detail}".strip()}
    headers: Headers = {}
    if rejection.cause == "daily_quota":  # There is no daily quota here; the spend limit is the nearest thing.
        details["details"] = {"error_code": "enforced_spend_limit_reached"}
    if rejection.wait:
        headers["retry-after"] = math.ceil(rejection.wait)
        headers[f"anthropic-ratelimit-{_HEADER_NAMES[rejection.dimension]}-remaining"] = 0
    return status, {"type": "error", "error": details, "request_id": "req_simulated"}, headers


def quota_tokens(call: Call, usage: Usage) -> tuple[int, int]:
    return usage.input - usage.cached, usage.output


def limit_headers(buckets: dict[str, Bucket]) -> Headers:
    headers: Headers = {}
    for dimension, bucket in buckets.items():
        prefix = f"anthropic-ratelimit-{_HEADER_NAMES[dimension]}"
        full_at = time.gmtime(math.ceil(time.time() + bucket.seconds_until_full))
        headers[f"{prefix}-limit"] = bucket.limit
        headers[f"{prefix}-remaining"] = bucket.remaining if dimension == "requests" else round(bucket.remaining, -3)
        headers[f"{prefix}-reset"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", full_at)
    return headers
