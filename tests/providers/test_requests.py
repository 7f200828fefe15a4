"""Request bodies, checked against the official SDKs' own types."""

import json

import jsonschema
import pytest
from anthropic import transform_schema
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

from armor_async.models.providers import Sampling
from armor_async.models.providers.schema import schema_of
from tests.providers.support import GEMINI, HAIKU, LUNA, SERVER, Repair, body_for, call, endpoint, request_for

LONG = "word " * 1000
RICH = call(role="repair", reply=Repair, system=LONG, shared=(LONG, "", "response"), sample=2)
SAMPLING = Sampling("none", 0.5, 7)


def known_to(sdk_type, body):
    """Validation drops the keys that the SDK does not know, so the result equals the body only if it knows all."""
    adapter = TypeAdapter(sdk_type)

    def plain(value):  # the SDKs' iterables are validated only when they are read
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return [plain(item) for item in value] if hasattr(value, "__next__") or isinstance(value, list) else value

    return plain(adapter.validate_python(body)) == body


@pytest.mark.parametrize("spec", [LUNA, "openai:gpt-4.1-mini", "azure:gpt-6-luna", SERVER])
async def test_openai_body(spec):
    body = await body_for(spec, RICH, SAMPLING, flex=True)
    assert known_to(CompletionCreateParamsNonStreaming, body)
    assert not known_to(CompletionCreateParamsNonStreaming, body | {"unheard_of": 1})
    schema = body["response_format"]["json_schema"]
    assert (schema["name"], schema["schema"]["title"], body["seed"]) == ("repair", "repair", 9)
    assert body.get("service_tier") == {"openai": "flex", "azure": "default"}.get(spec.partition(":")[0])


@pytest.mark.parametrize("spec", [HAIKU, "anthropic:claude-haiku-4-5"])
async def test_anthropic_body(spec):
    body = await body_for(spec, RICH, SAMPLING, flex=True)
    assert known_to(MessageCreateParamsNonStreaming, body)
    assert body.keys() - {"thinking"} == {"model", "system", "messages", "max_tokens", "output_config"}
    schema = body["output_config"]["format"]["schema"]
    assert transform_schema(schema) == schema


async def test_gemini_body():
    request = await request_for(GEMINI, RICH, SAMPLING, flex=True)
    body = json.loads(request.content)
    assert genai.Content.model_validate(body.pop("contents")[0]).parts[0].text == f"{LONG}responsecriterion"
    config = genai.GenerateContentConfig.model_validate(body.pop("generationConfig") | body)
    assert config.thinking_config.thinking_level is genai.ThinkingLevel.MINIMAL
    assert config.service_tier is genai.ServiceTier.FLEX
    assert (config.seed, config.temperature, config.max_output_tokens) == (9, 0.5, 800)
    assert config.response_json_schema["title"] == "repair"
    assert request.headers["x-server-timeout"] == "30"


@pytest.mark.parametrize("dialect", ["openai", "gemini", "anthropic"])
def test_schema_is_strict_and_ordered(dialect):
    schema = schema_of(Repair, "repair", dialect)
    edit = {"action": "add", "number": None, "text": "x"}
    jsonschema.validate({"title": "edits", "first": edit, "edits": [edit, edit]}, schema)
    assert list(schema["properties"]) == schema["required"] == ["title", "first", "edits"]
    nested = schema["properties"]["first"]
    assert (nested["required"], nested["additionalProperties"]) == (["action", "number", "text"], False)
    assert not [word for word in ("$ref", "const", "minLength", "default") if word in json.dumps(schema)]


@pytest.mark.parametrize(
    ("spec", "effort", "sent"),
    [
        (LUNA, None, {}),
        (LUNA, "minimal", {"reasoning_effort": "low"}),
        (LUNA, "max", {"reasoning_effort": "xhigh"}),
        (LUNA, "none", {"reasoning_effort": "none", "temperature": 0.5}),
        ("openai:gpt-4.1-mini", "low", {"temperature": 0.5}),
        ("openrouter:openai/gpt-6-luna", "low", {"reasoning": {"effort": "low"}}),
        ("deepseek:deepseek-flash", "none", {"thinking": {"type": "disabled"}, "temperature": 0.5}),
        (
            "deepseek:deepseek-pro",
            "low",
            {"thinking": {"type": "enabled"}, "reasoning_effort": "low", "temperature": 0.5},
        ),
        ("openai:gpt-6.2-sol", "none", {"reasoning_effort": "low"}),
        ("openai:gpt-6-astra", "none", {"reasoning_effort": "low"}),
        (SERVER, None, {"temperature": 0.5}),
        (SERVER, "high", {"reasoning_effort": "high", "temperature": 0.5}),
    ],
)
async def test_sampling_is_translated(spec, effort, sent):
    body = await body_for(spec, sampling=Sampling(effort, 0.5))
    names = {"reasoning_effort", "reasoning", "thinking", "temperature", "seed"}
    assert {name: body[name] for name in names & body.keys()} == sent


async def test_effort_on_other_wires():
    none = Sampling("none")
    haiku = await body_for(HAIKU, sampling=none)
    assert (haiku["thinking"], haiku["output_config"].keys()) == ({"type": "disabled"}, {"format"})
    assert (await body_for("anthropic:claude-sonnet-5-5", sampling=none))["output_config"]["effort"] == "low"
    gemma = await body_for("gemini:gemma-4-31b-it", sampling=Sampling("low"))
    assert gemma["generationConfig"]["thinkingConfig"] == {"thinkingLevel": "MINIMAL"}
    assert "effort" not in (await body_for("anthropic:claude-haiku-4-5", sampling=none))["output_config"]
    for model, config in [("3.8-flash", {"thinkingLevel": "LOW"}), ("2.5-flash", {"thinkingBudget": 0})]:
        body = await body_for(f"gemini:gemini-{model}", sampling=none)
        assert body["generationConfig"]["thinkingConfig"] == config


async def test_a_self_hosted_verifier_does_not_think_unasked():
    qwen = "compatible:Qwen/Qwen3-8B@http://127.0.0.1:8000"
    assert (await body_for(qwen))["chat_template_kwargs"] == {"enable_thinking": False}
    for body in (body_for(qwen, sampling=Sampling("low")), body_for(qwen, call(role="attacker")), body_for(SERVER)):
        assert "chat_template_kwargs" not in await body


async def test_openai_is_told_the_tier_and_who_is_asking():
    body = await body_for(LUNA)
    assert (body["service_tier"], body["safety_identifier"]) == ("default", "armor-async")


async def test_the_schema_is_shown_where_a_server_may_not_show_it():
    deepseek = await body_for("deepseek:deepseek-flash")
    assert deepseek["response_format"] == {"type": "json_object"}
    for body in (deepseek, await body_for(SERVER)):
        assert '"verdict"' in body["messages"][0]["content"]
        assert body["max_tokens"] == 800


async def test_a_short_prompt_is_never_written_to_a_cache():
    luna = await body_for(LUNA)
    assert luna["prompt_cache_options"] == {"mode": "explicit"}
    assert "breakpoint" not in json.dumps(luna)
    assert "cache" not in json.dumps(await body_for(HAIKU))


@pytest.mark.parametrize(("spec", "marker"), [(LUNA, "prompt_cache_breakpoint"), (HAIKU, "cache_control")])
async def test_breakpoints_follow_long_prefixes(spec, marker):
    body = await body_for(spec, call(shared=("task", LONG, "response")))
    assert [marker in part for part in body["messages"][-1]["content"]] == [False, True, True, False]
    assert json.dumps(await body_for(spec, call(system=LONG, shared=("a",) * 6))).count(marker) == 4


@pytest.mark.parametrize(("model", "tokens"), [("sonnet-4-6", 1024), ("sonnet-5-5", 512), ("opus-5-5", 512)])
def test_claudes_cache_minimums(model, tokens):
    assert endpoint(f"anthropic:claude-{model}").cache_minimum == tokens


async def test_a_fan_out_shares_its_cache_key():
    calls = [call(shared=(LONG,), rest="a"), call(shared=(LONG,), rest="b"), call(shared=(LONG + "!",))]
    first, second, other = [(await body_for(LUNA, each))["prompt_cache_key"] for each in calls]
    assert first == second != other
