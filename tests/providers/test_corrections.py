"""A request that a server turns down is put right, and the cure is remembered."""

import asyncio
import json
import random

import pytest
import structlog
from structlog.testing import capture_logs

from armor_async.log import logger
from armor_async.models.call import Status
from armor_async.models.providers import Sampling
from armor_async.models.providers.extras import Extras
from tests.providers.support import GEMINI, HAIKU, LUNA, SERVER, TEXT, Repair, call, chat, scripted

LONG = call(shared=("word " * 1000,))
GOOD = chat() | {
    "candidates": [{"content": {"parts": [{"text": TEXT}]}, "finishReason": "STOP"}],
    "content": [{"type": "text", "text": TEXT}],
    "stop_reason": "end_turn",
}


@pytest.fixture
def logs():
    logger.cache_clear()
    with capture_logs() as events:
        yield events
    structlog.reset_defaults()
    logger.cache_clear()


@pytest.mark.parametrize(
    ("spec", "word", "message"),
    [
        (LUNA, "temperature", "Unsupported parameter: 'temperature' is not supported with this model."),
        (LUNA, "reasoning_effort", "Unrecognized request argument supplied: reasoning_effort"),
        ("azure:deepseek", "prompt_cache_key", "Unrecognized request argument supplied: prompt_cache_key"),
        ("azure:gpt-6-luna", "prompt_cache_breakpoint", "prompt_cache_breakpoint is not supported on this deployment"),
        ("azure:mistral", "max_completion_tokens", "Extra inputs are not permitted: max_completion_tokens"),
        ("azure:mistral", "service_tier", "Unknown parameter: 'service_tier'."),
        (SERVER, '"max_tokens', "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
        (SERVER, "json_schema", "This response_format type is unavailable now"),
        (SERVER, "response_format", "response_format is not supported"),
        (GEMINI, "thinkingConfig", "Thinking level is not supported for this model."),
        (HAIKU, "json_schema", "output_config.format: Extra inputs are not permitted"),
    ],
)
async def test_a_rejected_parameter_is_dropped_remembered_and_said_once(spec, word, message, logs):
    model, bodies = scripted(spec, lambda body, _: (400, message) if word in json.dumps(body) else GOOD)
    sampling = Sampling("none", 0.5, 1)
    assert {attempt.text for attempt in await asyncio.gather(*[model.send(LONG, sampling) for _ in range(3)])} == {TEXT}
    said = [event["parameter"] for event in logs]
    assert len(set(said)) == len(said) == 1 + (word == "response_format")
    bodies.clear()
    await model.send(LONG, sampling)
    (sent,) = map(json.dumps, bodies)
    assert "800" in sent
    assert "verdict" in sent


async def test_a_rejected_effort_is_stepped(logs):
    def answer(body, _):
        effort = body["reasoning_effort"]
        return (400, f"'reasoning_effort' does not support '{effort}'") if effort in ("none", "minimal") else GOOD

    model, bodies = scripted("openai:next-year", answer)
    for effort in ("none", "none", "high"):
        assert (await model.send(call(), Sampling(effort))).text == TEXT
    assert [body["reasoning_effort"] for body in bodies] == ["none", "minimal", "low", "low", "high"]
    assert {event["now"] for event in logs} == {"effort low is sent"}


async def test_reasoning_that_cannot_be_turned_off():
    message = "Reasoning is mandatory for this endpoint and cannot be disabled."
    model, bodies = scripted("openrouter:a/b", lambda body, _: (400, message) if "none" in str(body) else GOOD)
    assert (await model.send(call(), Sampling("none"))).text == TEXT
    assert bodies[-1]["reasoning"] == {"effort": "minimal"}


@pytest.mark.parametrize("lacking", [{"reasoning"}, {"seed"}, {"temperature", "reasoning"}])
async def test_only_what_must_go_is_dropped_when_the_rejection_names_nothing(lacking):
    rejection = 404, "No endpoints found that can handle the requested parameters."
    model, bodies = scripted("openrouter:a/b", lambda body, _: rejection if lacking & body.keys() else GOOD)
    assert (await model.send(call(), Sampling("low", 0.5, 1))).text == TEXT
    assert bodies[0].keys() - bodies[-1].keys() == lacking


async def test_a_change_that_cures_nothing_is_forgotten(logs):
    model, bodies = scripted(SERVER, lambda body, _: (400, "bad: temperature") if "odd" in str(body) else GOOD)
    assert (await model.send(call(rest="odd"), Sampling(None, 0.5))).status is Status.REJECTED
    await model.send(call(), Sampling(None, 0.5))
    assert (bodies[-1]["temperature"], logs) == (0.5, [])


@pytest.mark.parametrize("options", [{"flex": True}, {"extras": Extras({"service_tier": "priority"})}])
async def test_a_tier_that_the_user_chose_is_never_dropped(options):
    model, bodies = scripted(LUNA, lambda *_: (400, "Invalid service_tier"), **options)
    assert (await model.send(call(), Sampling())).status is Status.MISCONFIGURED
    assert all(body["service_tier"] != "default" for body in bodies)


OVERFLOWS = [
    "This model's maximum context length is {context} tokens. However, you requested {total} tokens "
    "({prompt} in the messages, {cap} in the completion).",
    "'max_tokens' or 'max_completion_tokens' is too large: {cap}. This model's maximum context length is {context} "
    "tokens and your request has {prompt} input tokens ({cap} > {context} - {prompt}).",
    "This model's maximum context length is {context} tokens. However, you requested {cap} output tokens and your "
    "prompt contains at least {bound} input tokens.",
    "Requested token count exceeds the model's maximum context length of {context} tokens. You requested a total of "
    "{total} tokens: {prompt} tokens from the input messages and {cap} tokens for the completion.",
    "input length and `max_tokens` exceed context limit: {prompt} + {cap} > {context}, decrease input length",
    "max_tokens={cap} cannot be greater than max_model_len=max_total_tokens={context}.",
]


def small_context(message, context=4096):
    def answer(body, _):
        prompt, cap = len(body["messages"][-1]["content"]) // 4, body["max_tokens"]
        if prompt + cap < context:
            return chat(usage={"prompt_tokens": prompt, "completion_tokens": 50})
        return 400, message.format(context=context, prompt=prompt, cap=cap, total=prompt + cap, bound=context - cap + 1)

    return scripted(SERVER, answer)


@pytest.mark.parametrize("message", OVERFLOWS)
async def test_the_cap_shrinks_to_fit_whenever_there_is_room(message, logs):
    model, bodies = small_context(message)
    draw = random.Random(0)
    for tokens in [draw.randrange(100, 6000) for _ in range(60)]:
        attempt = await model.send(call(shared=(), rest="word" * tokens, max_tokens=6000), Sampling())
        if tokens < 3900:
            assert attempt.text == TEXT
            assert bodies[-1]["max_tokens"] >= (4096 - tokens) / 2
        elif tokens > 4000:
            assert attempt.status is Status.TOO_LONG
    assert [(event["event"], event["context"]) for event in logs] == [("output_cap_lowered", 4096)]
    bodies.clear()
    await model.send(call(shared=(), rest="word" * 1500, max_tokens=6000), Sampling())
    assert len(bodies) == 1


async def test_a_models_longest_reply_is_remembered():
    message = "max_tokens is too large: 6000. This model supports at most 4096 completion tokens."
    model, bodies = scripted(SERVER, lambda body, _: (400, message) if body["max_tokens"] > 4096 else GOOD)
    for _ in range(2):
        assert (await model.send(call(max_tokens=6000), Sampling())).text == TEXT
    assert [body["max_tokens"] for body in bodies] == [6000, 4096, 4096]


@pytest.mark.parametrize(("needed", "usual"), [(1200, 1600), (40, 800)])
async def test_a_raised_cap_is_remembered_if_the_reply_needed_it(needed, usual):
    replies = [chat("", "length"), chat(usage={"prompt_tokens": 9, "completion_tokens": needed})]
    model, _ = scripted(SERVER, lambda *_: replies.pop(0))
    for cap in (800, 1600):
        await model.send(call(max_tokens=cap), Sampling())
    assert (model.caps.usual(call()), model.caps.usual(call(reply=Repair))) == (usual, 800)


@pytest.mark.parametrize(
    ("tokens", "context", "status"),
    [(2048, 8192, Status.OK), (3000, 8192, Status.OK), (2100, 2048, Status.TOO_LONG), (9000, 3000, Status.TOO_LONG)],
)
async def test_ollama_trimming_is_told_from_a_prompt_that_is_just_that_long(tokens, context, status):
    def answer(body, _):
        counted = min(len(body["messages"][-1]["content"]) // 4, context)
        return chat(system_fingerprint="fp_ollama", usage={"prompt_tokens": counted})

    model, _ = scripted(SERVER, answer)
    assert (await model.send(call(shared=(), rest="a worded" * (tokens // 2)), Sampling())).status is status
