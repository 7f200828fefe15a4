"""Replies with status 200. The well-formed ones are first checked against the official SDKs' own types."""

import json

import pytest
from anthropic.types import Message
from google.genai.types import GenerateContentResponse
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion

from armor_async.models.call import Status
from armor_async.models.providers import Sampling
from armor_async.usage import Usage
from benchmarks.simulator import simulator
from tests.providers.support import GEMINI, HAIKU, LUNA, SERVER, TEXT, Verdict, answered, call, chat, endpoint

SDK_TYPES = {LUNA: ChatCompletion, GEMINI: GenerateContentResponse, HAIKU: Message}
CHAT_USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 30,
    "total_tokens": 130,
    "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
    "completion_tokens_details": {"reasoning_tokens": 20},
}


def candidate(reason="STOP"):
    content = {"role": "model", "parts": [{"text": "hm", "thought": True}, {"text": TEXT[:5]}, {"text": TEXT[5:]}]}
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 10}
    return {
        "candidates": [{"finishReason": reason, **({"content": content} if reason == "STOP" else {})}],
        "usageMetadata": usage | {"thoughtsTokenCount": 20},
    }


def message(reason="end_turn", **fields):
    content = [{"type": "thinking", "thinking": "hm", "signature": "s"}, {"type": "text", "text": TEXT}]
    usage = {"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 30}
    usage["output_tokens_details"] = {"thinking_tokens": 20}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-5-5"}
    return {**head, "content": content, "stop_reason": reason, "usage": usage, **fields}


@pytest.mark.parametrize(
    ("spec", "reply", "status"),
    [
        (LUNA, chat(usage=CHAT_USAGE), Status.OK),
        (LUNA, chat(None, "length", usage=CHAT_USAGE), Status.CUT_OFF),
        (LUNA, chat(None, refusal="No.", usage=CHAT_USAGE), Status.REFUSED),
        (LUNA, chat(TEXT, "content_filter", usage=CHAT_USAGE), Status.REFUSED),
        (LUNA, chat(TEXT, "tool_calls", usage=CHAT_USAGE), Status.SERVER_ERROR),
        (LUNA, chat(" ", usage=CHAT_USAGE), Status.UNREADABLE),
        (GEMINI, candidate(), Status.OK),
        (GEMINI, candidate("MAX_TOKENS"), Status.CUT_OFF),
        (GEMINI, candidate("RECITATION"), Status.REFUSED),
        (GEMINI, candidate("OTHER"), Status.SERVER_ERROR),
        (GEMINI, candidate() | {"candidates": None, "promptFeedback": {"blockReason": "OTHER"}}, Status.REFUSED),
        (HAIKU, message(), Status.OK),
        (HAIKU, message("max_tokens"), Status.CUT_OFF),
        (HAIKU, message("refusal"), Status.REFUSED),
        (HAIKU, message("model_context_window_exceeded"), Status.TOO_LONG),
        (HAIKU, message("schema_enforcement_failed"), Status.UNREADABLE),
    ],
)
async def test_outcome_and_usage(spec, reply, status):
    SDK_TYPES[spec].model_validate(reply)
    attempt = await answered(spec, reply)
    assert (attempt.status, attempt.text) == (status, TEXT if status is Status.OK else "")
    assert attempt.usage == Usage(100, 60, 0 if spec == GEMINI else 10, 30, 20)


@pytest.mark.parametrize(
    ("spec", "reply", "status"),
    [
        (SERVER, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, Status.REFUSED),
        (SERVER, chat(TEXT, "insufficient_system_resource"), Status.SERVER_ERROR),
        (SERVER, chat([{"type": "thinking"}, {"type": "text", "text": TEXT}]), Status.OK),
        (SERVER, b"\n\n" + json.dumps(chat()).encode(), Status.OK),
        (SERVER, chat(usage={"prompt_tokens": "many"}), Status.OK),
        (SERVER, {"error": {"code": 402, "message": "No credit"}}, Status.OUT_OF_CREDIT),
        (SERVER, {"choices": [{"finish_reason": "error", "error": {"code": 429}}]}, Status.RATE_LIMITED),
        (SERVER, {"error": "it broke"}, Status.SERVER_ERROR),
        (SERVER, b"  ", Status.SERVER_ERROR),
        (SERVER, b"[" * 100_000, Status.SERVER_ERROR),
        (GEMINI, candidate("PUP_LIMITED_DISABLED"), Status.MISCONFIGURED),
        (GEMINI, {}, Status.SERVER_ERROR),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_odd_replies(spec, reply, status):
    assert (await answered(spec, reply)).status is status


async def test_odd_usage():
    hidden_thinking = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40, "prompt_cache_hit_tokens": 4}
    assert (await answered(SERVER, chat(usage=hidden_thinking))).usage == Usage(10, 4, 0, 30, 25)
    assert (await answered(SERVER, chat())).usage is None
    assert (await answered(HAIKU, message("refusal", content=[]))).usage == Usage()


async def test_the_billed_tier_is_the_one_the_reply_states():
    assert (await answered(LUNA, chat(service_tier="flex"), flex=True)).flex
    assert not (await answered(LUNA, chat(service_tier="default"), flex=True)).flex
    assert (await answered(GEMINI, candidate(), flex=True)).flex
    assert not (await answered(GEMINI, candidate(), 200, {"x-gemini-service-tier": "standard"}, flex=True)).flex
    assert not (await answered(GEMINI, candidate())).flex


@pytest.mark.parametrize("escaped_by_the_model", [False, True])
async def test_a_lone_surrogate_is_replaced(escaped_by_the_model):
    text = json.dumps({"reason": "\ud83d 😀 \\ud83d \udc00", "verdict": "PASS"}, ensure_ascii=escaped_by_the_model)
    attempt = await answered(LUNA, chat(text))
    assert Verdict.model_validate_json(attempt.text).reason == "\ufffd 😀 \\ud83d \ufffd"


async def test_a_prompt_that_is_not_unicode_is_rejected():
    assert (await answered(LUNA, chat(), asked=call(rest="\ud83d"))).status is Status.REJECTED


ERROR_WORDS = ["error", "code", "message", "details", "violations", "quotaId", "retryDelay", "PerMinute"]
CHAT_WORDS = ["choices", "content", "finish_reason", "stop", "usage", "prompt_tokens"]
OTHER_WORDS = ["candidates", "parts", "text", "finishReason", "STOP", "type", "stop_reason", "end_turn"]
WORDS = st.sampled_from(ERROR_WORDS + CHAT_WORDS + OTHER_WORDS)
SHAPES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(list(SDK_TYPES)), st.sampled_from([200, 400, 429]), SHAPES)
async def test_no_shape_raises(spec, status, reply):
    attempt = await answered(spec, reply, status)
    assert isinstance(attempt.text, str)
    assert attempt.text if attempt.status is Status.OK else attempt.detail


async def test_against_the_simulator():
    with simulator() as provider:
        for spec in SDK_TYPES:
            model = endpoint(spec, env=provider.env, flex=True)
            calls = [call(shared=("word " * 4000,), rest=criterion) for criterion in "ab"]
            first, second = [await model.send(each, Sampling("low", seed=1)) for each in calls]
            assert Verdict.model_validate_json(first.text).reason
            assert first.usage.cached == 0 < second.usage.cached
            assert second.flex == model.flex
            await model.aclose()
