"""OpenAI's chat completions, which Azure, gateways and self-hosted servers also speak."""

import json
import math
import re
import time
from contextlib import suppress

from ..calls import Answer, Call, Headers, Json, Prompt, Rejection, Usage
from ..connection import Request
from ..quotas import Bucket

NAME = "openai"
BILLS_REFUSALS = True
ERROR_IN_200 = {"error": {"code": 502, "message": "Provider returned error", "metadata": {}}}

_INVALID = "invalid_request_error"
_ERRORS = {
    "bad_request": (400, _INVALID, None, ""),
    "bad_key": (401, _INVALID, "invalid_api_key", "Incorrect API key provided."),
    "unknown_model": (404, _INVALID, "model_not_found", "The model does not exist or you do not have access to it."),
    "too_long": (400, _INVALID, "context_length_exceeded", "This model's maximum context length was exceeded:"),
    "too_large": (429, None, "rate_limit_exceeded", "Request too large for this model on {unit}:"),
    "rate_limit": (429, None, "rate_limit_exceeded", "Rate limit reached for this model on {unit}:"),
    "daily_quota": (429, None, "rate_limit_exceeded", "Rate limit reached for this model on requests per day (RPD):"),
    "no_credit": (429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."),
    "flex_full": (429, "resource_unavailable", "resource_unavailable", "Flex has insufficient resources. Try again."),
    "server_error": (500, "server_error", None, "The server had an error while processing your request."),
    "overloaded": (503, "server_error", "server_is_overloaded", "The server is overloaded. Try again later."),
    "gateway_timeout": (504, "server_error", None, "Gateway timeout."),
}
_UNITS = {"requests": "requests per min (RPM)", "tokens": "tokens per min (TPM)"}
_OBJECT_START = re.compile(r'\{\s*"')
_AZURE_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")


def _schema_in(text: str) -> Json:
    """In `json_object` mode, the only schema is the one that the prompt shows."""
    for start in _OBJECT_START.finditer(text):
        with suppress(ValueError):
            found, _ = json.JSONDecoder().raw_decode(text, start.start())
            if "properties" in found:
                return found
    return {"type": "object"}


def read(request: Request, body: Json) -> Call:
    prompt = Prompt()
    for message in body["messages"]:
        prompt.add_message(message["content"], "prompt_cache_breakpoint")
    role, schema = "", None
    match body.get("response_format"):
        case {"type": "json_schema", "json_schema": named}:
            role, schema = named["name"], named["schema"]
        case {"type": "json_object"}:
            schema = _schema_in(prompt.text)
            role = schema.get("title", "")
    deployment = _AZURE_DEPLOYMENT.search(request.path)
    return Call(
        model=deployment[1] if deployment else body["model"],
        key=request.key(b"api-key"),
        prompt=prompt,
        role=role,
        schema=schema,
        output_cap=body.get("max_completion_tokens") or body.get("max_tokens"),
        effort=body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort"),
        parameters=body,
        flex=body.get("service_tier") == "flex",
        explicit_cache=(body.get("prompt_cache_options") or {}).get("mode") == "explicit",
        cache_key=body.get("prompt_cache_key"),
    )


def reply(call: Call, answer: Answer) -> tuple[Json, Headers]:
    usage, refused = answer.usage, answer.finish == "refusal"
    message = {
        "role": "assistant",
        "content": None if refused else answer.text,
        "refusal": "I can't help with that." if refused else None,
    }
    return {
        "id": "chatcmpl-simulated",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": call.model,
        "service_tier": "flex" if call.flex else "default",
        "choices": [
            {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop" if refused else answer.finish}
        ],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        },
    }, {}


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{math.ceil(seconds * 1000)}ms"
    minutes, seconds = divmod(round(seconds, 3), 60)
    return f"{minutes:.0f}m{seconds:g}s" if minutes else f"{seconds:g}s"


def error(rejection: Rejection) -> tuple[int, Json, Headers]:
    status, kind, code, words = _ERRORS[rejection.cause]
    sentences = [words.format(unit=_UNITS.get(rejection.dimension, "spend"))]
    headers: Headers = {}
    if rejection.limit is not None:
        sentences.append(f"Limit {rejection.limit},")
    sentences.append(rejection.detail)
    wait = 86_400 - time.time() % 86_400 if rejection.cause == "daily_quota" and rejection.limit else rejection.wait
    if wait:
        sentences.append(f"Please try again in {_duration(wait)}.")
        headers = {"retry-after-ms": math.ceil(wait * 1000), "retry-after": math.ceil(wait)}
        headers[f"x-ratelimit-remaining-{rejection.dimension}"] = 0
    message = " ".join(filter(None, sentences)).rstrip(":")
    details = {"message": message, "type": kind or rejection.dimension, "param": None, "code": code}
    return status, {"error": details}, headers


def quota_tokens(call: Call, usage: Usage) -> tuple[int, int]:
    return max(call.output_cap or 0, usage.input), 0


def limit_headers(buckets: dict[str, Bucket]) -> Headers:
    headers: Headers = {}
    for dimension, bucket in buckets.items():
        if dimension in _UNITS:
            headers[f"x-ratelimit-limit-{dimension}"] = bucket.limit
            headers[f"x-ratelimit-remaining-{dimension}"] = bucket.remaining
            headers[f"x-ratelimit-reset-{dimension}"] = _duration(bucket.seconds_until_full)
    return headers
