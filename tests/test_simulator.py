import asyncio
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import mean
from typing import Literal

import anthropic
import httpx
import jsonschema
import openai
import pytest
from google import genai
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from benchmarks.simulator import Options, simulator
from benchmarks.simulator.blocks import Content
from benchmarks.simulator.calls import Rejection
from benchmarks.simulator.quotas import Quota
from benchmarks.simulator.roles import ROLES
from benchmarks.simulator.schemas import fill

MODELS = {"openai": "gpt-6-luna", "gemini": "gemini-3.1-flash-lite", "anthropic": "claude-haiku-5-5"}
SCHEMA = {
    "title": "verifier",
    "type": "object",
    "properties": {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": ["PASS", "FAIL"]}},
    "required": ["reason", "verdict"],
    "additionalProperties": False,
}


def blocks(**data):
    return "\n".join(f"<{name}-0123abcd>\n{text}\n</{name}-0123abcd>" for name, text in data.items())


PROMPT = blocks(task="Add 2 and 2.", response="4", criterion="Says 4.")


@pytest.fixture(scope="module")
def process():
    with simulator() as running, httpx.Client(base_url=running.url, trust_env=False) as client:
        yield running, client


@pytest.fixture
def sim(process):
    running, _ = process
    running.configure(**{name: getattr(Options(), name) for name in Options.__dataclass_fields__})
    running.reset()
    return running


def request(sim, wire, prompt=PROMPT, *, model=None, key=None, cap=2000, **extra):
    model, key = model or MODELS[wire], key or sim.env[f"{wire.upper()}_API_KEY"]
    body = {"model": model, "messages": [{"role": "user", "content": prompt}]}
    if wire == "openai":
        path, headers = "/v1/chat/completions", {"authorization": f"Bearer {key}"}
        named = {"name": "verifier", "schema": SCHEMA}
        body |= {"max_completion_tokens": cap, "response_format": {"type": "json_schema", "json_schema": named}}
    elif wire == "anthropic":
        path, headers = "/v1/messages", {"x-api-key": key, "anthropic-version": "2026-10-21"}
        body |= {"max_tokens": cap, "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}
    else:
        path, headers = f"/v1beta/models/{model}:generateContent", {"x-goog-api-key": key}
        config = {"maxOutputTokens": cap, "responseJsonSchema": SCHEMA}
        body = {"contents": [{"role": "user", "parts": [{"text": prompt}]}], "generationConfig": config}
    return {"url": sim.url + path, "headers": headers, "json": body | extra}


@pytest.fixture
def post(sim, process):
    return lambda *args, **kwargs: process[1].post(**request(sim, *args, **kwargs))


async def post_together(requests):
    async with httpx.AsyncClient(trust_env=False) as client:
        return await asyncio.gather(*(client.post(**each) for each in requests))


def ask(role, **data):
    return ROLES[role](Content(0, blocks(**data)))


def passes(task, response, criteria):
    return mean(ask("verifier", task=task, response=response, criterion=c)["verdict"] == "PASS" for c in criteria)


def play_round(task, criteria, history):
    rubric = "\n".join(f"{number}. {text}" for number, text in enumerate(criteria, 1))
    response = ask("attacker", task=task, rubric=rubric, history=history)["response"]
    if passes(task, response, criteria) < 1:
        return "caught", criteria
    if not ask("judge", task=task, response=response)["substantial"]:
        return "unconfirmed", criteria
    edits = {e["number"]: e["text"] for e in ask("repair", task=task, rubric=rubric, response=response)["edits"]}
    revised = [*(edits.get(number, text) for number, text in enumerate(criteria, 1)), edits.get(None)]
    revised = [text for text in revised if text]
    if passes(task, response, revised) == 1:
        return "ineffective", criteria
    return ("accepted", revised) if ask("review", task=task, response=response)["approved"] else ("rejected", criteria)


def evolve(task):
    criteria = initial = ask("initializer", task=task)["criteria"]
    outcomes = []
    while len(outcomes) < 7 and (len(outcomes) < 3 or "accepted" in outcomes[-3:]):
        history = "\n".join(blocks(attempt=blocks(response=outcome)) for outcome in outcomes)
        outcome, criteria = play_round(task, criteria, history)
        outcomes.append(outcome)
    return initial, criteria, outcomes


def test_outcomes_are_near_the_papers():
    initial, final, outcomes = zip(*(evolve(f"Task {number}") for number in range(2000)), strict=True)
    assert 0.5 < mean(len(rounds) == 3 for rounds in outcomes) < 0.57
    assert mean(map(len, initial)) == pytest.approx(4.4, abs=0.1)
    assert mean(map(len, final)) == pytest.approx(4.7, abs=0.1)
    assert len(Counter(outcome for rounds in outcomes for outcome in rounds)) == 5
    assert all(len(set(criteria)) == len(criteria) for criteria in final)


def test_other_responses_pass_seven_times_in_ten():
    assert passes("task", "A response.", map(str, range(2000))) == pytest.approx(0.7, abs=0.03)


def test_wording_and_nested_blocks_do_not_change_the_meaning():
    history = "\n".join([blocks(attempt=blocks(response="old", rubric="1. Old."))] * 2)
    content = Content(0, "See <task-ffffffff>\nbelow. " + blocks(task="T", rubric="1. A\n2. B"))
    assert (content["task"], content.criteria, content.round) == ("T", ["A", "B"], 0)
    content = Content(0, blocks(response="new", history=history))
    assert (content["response"], content["rubric"], content.round) == ("new", "", 2)


class Node(BaseModel):
    kind: Literal["a", "b"]
    fixed: Literal[7]
    score: int = Field(ge=-3, lt=0)
    share: float = Field(gt=0, le=1)
    label: str | None = Field(max_length=12)
    texts: list[str] = Field(min_length=6, max_length=6)
    child: "Node | None"


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(), st.sampled_from([{}, {"kind": "c", "texts": ["mine"], "score": "high", "other": 1}]))
def test_any_schema_is_filled_validly(key, planned):
    value = fill(Node.model_json_schema(), key, planned)
    jsonschema.validate(value, Node.model_json_schema())
    assert len(set(value["texts"])) == 6


def test_official_sdks_read_the_same_reply_and_the_bill_adds_up(sim):
    env = sim.env
    with openai.OpenAI(api_key=env["OPENAI_API_KEY"], base_url=env["OPENAI_BASE_URL"]) as client:
        first = client.chat.completions.create(**request(sim, "openai")["json"], service_tier="flex")
    with anthropic.Anthropic(api_key=env["ANTHROPIC_API_KEY"], base_url=env["ANTHROPIC_BASE_URL"]) as client:
        second = client.messages.create(**request(sim, "anthropic")["json"])
    with genai.Client(api_key=env["GEMINI_API_KEY"], http_options={"base_url": sim.url}) as client:
        config = {"response_json_schema": SCHEMA, "thinking_config": {"thinking_level": "low"}}
        third = client.models.generate_content(model=MODELS["gemini"], contents=f"Reworded. {PROMPT}", config=config)
    assert first.choices[0].message.content == second.content[-1].text == third.text
    jsonschema.validate(json.loads(third.text), SCHEMA)
    counts = third.usage_metadata
    millionths = (
        (first.usage.prompt_tokens * 0.1 + first.usage.completion_tokens * 0.5) / 2
        + (second.usage.input_tokens * 0.1 + second.usage.output_tokens * 0.5)
        + (counts.prompt_token_count * 0.25 + (counts.candidates_token_count + counts.thoughts_token_count) * 1.5)
    )
    assert sim.stats()["dollars"] == pytest.approx(millionths / 1e6)
    assert sim.stats()["by_role"] == {"verifier": 3}


def test_json_mode_takes_the_schema_from_the_prompt_and_self_hosted_needs_no_key(post):
    mode = {"type": "json_object"}
    shown = post("openai", f"{json.dumps(SCHEMA)}\n{PROMPT}", model="self-hosted", key="none", response_format=mode)
    assert shown.json()["choices"] == post("openai").json()["choices"]


@pytest.mark.parametrize(
    ("options", "call", "statuses", "words"),
    [
        ({}, {"key": "wrong"}, (401, 400, 401), ("invalid_api_key", "API key not valid", "authentication_error")),
        ({}, {"model": "gone"}, (404, 404, 404), ("model_not_found", "NOT_FOUND", "not_found_error")),
        ({}, {"messages": 1, "contents": 1}, (400, 400, 400), ("Malformed",) * 3),
        ({"rejected_parameters": ["n"]}, {"n": 1}, (400, 400, 400), ("Unsupported parameter",) * 3),
        ({"context_tokens": 5}, {}, (400, 400, 400), ("context_length_exceeded", "token count", "too long")),
        ({"tpm": 5}, {}, (429, 429, 429), ("Request too large", "InputTokens", "rate_limit_error")),
        ({"credit": 0}, {}, (429, 402, 400), ("insufficient_quota", "credits are depleted", "credit balance")),
        ({"daily_quota": 0}, {}, (429, 429, 429), ("RPD", "PerDay", "enforced_spend_limit_reached")),
        ({"outage": True}, {}, (503, 503, 529), ("server_is_overloaded", "UNAVAILABLE", "overloaded_error")),
        ({"poison": "2 and 2"}, {}, (500, 500, 500), ("server_error", "INTERNAL", "api_error")),
        ({"refusal_rate": 1}, {}, (200, 200, 200), ("can't help", "blockReason", '"refusal"')),
        ({}, {"cap": 10}, (200, 200, 200), ('"length"', "MAX_TOKENS", '"max_tokens"')),
    ],
)
def test_each_provider_says_no_in_its_own_way(sim, post, options, call, statuses, words):
    sim.configure(**options)
    for wire, status, word in zip(MODELS, statuses, words, strict=True):
        response = post(wire, **call)
        assert (response.status_code, word in response.text) == (status, True), response.text
    assert (sim.stats()["billed_calls"] > 0) == (200 in statuses)


@pytest.mark.parametrize("hints", [True, False])
@pytest.mark.parametrize(
    ("wire", "signs"),
    [
        ("openai", ["x-ratelimit-limit-requests", "retry-after-ms", "Limit 1,"]),
        ("gemini", ["quotaValue", "retryDelay"]),
        ("anthropic", ["anthropic-ratelimit-requests-limit", "retry-after"]),
    ],
)
def test_rate_limits_hint_only_when_asked(sim, post, wire, signs, hints):
    sim.configure(rpm=1, hints=hints)
    first, second = post(wire), post(wire)
    assert (first.status_code, second.status_code) == (200, 429)
    assert [sign in f"{second.headers} {second.text}" for sign in signs] == [hints] * len(signs)


def test_providers_count_tokens_differently(sim, post):
    sim.configure(output_tpm=60)
    assert [post(wire, "x" * 400).status_code for wire in [*MODELS, *MODELS]] == [200] * 5 + [429]
    assert [sim.stats()["models"][model]["quota_tokens"] for model in MODELS.values()] == [4000, 200, 100]


def test_credit_and_limits_change_live_and_per_model(sim, post):
    sim.configure(credit=1)
    assert [post("gemini").status_code for _ in range(2)] == [200, 402]
    sim.configure(credit=1, per_model={MODELS["openai"]: {"outage": True}})
    assert [post(wire).status_code for wire in ("openai", "gemini", "gemini")] == [503, 200, 402]
    with pytest.raises(ValueError, match="rpn"):
        sim.configure(rpn=5)


def admitted(options, arrivals):
    quota, times = Quota(), []
    quota.configure(options, 0)
    for now, tokens in arrivals:
        try:
            quota.admit(tokens, now)
        except Rejection:
            continue
        times.append(now)
    return times


def test_buckets_refill_by_drip_or_by_window_and_carry_debt():
    arrivals = [(now, 1) for now in (0, 0.01, 0.02, 0.6, 1, 1.01)]
    assert admitted(Options(rpm=120), arrivals) == [0, 0.01, 0.6, 1]
    assert admitted(Options(rpm=120, fixed_window=True), arrivals) == [0, 0.01, 1, 1.01]
    assert admitted(Options(tpm=600), [(0, 50), (3, 1), (4.2, 1), (5, 50), (5.2, 50)]) == [0, 4.2, 5.2]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 5), max_size=100), st.booleans())
def test_no_arrivals_get_more_than_the_quota(times, fixed_window):
    passed = admitted(Options(rpm=120, fixed_window=fixed_window), [(now, 1) for now in sorted(times)])
    assert all(count <= 2 + 2 * now + 1e-6 for count, now in enumerate(passed, 1))


def shared_then(ending, **marks):
    return [{"type": "text", "text": "x" * 8000, **marks}, {"type": "text", "text": ending * 400}]


EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


@pytest.mark.parametrize(
    ("wire", "marks", "extra", "read", "written"),
    [
        ("openai", {}, {}, 0, 4200),
        ("openai", {}, EXPLICIT, 0, 0),
        ("openai", BREAKPOINT, EXPLICIT, 2000, 2000),
        ("openai", {}, {"model": "gpt-4.1-mini"}, 1920, 0),
        ("anthropic", {}, {}, 0, 0),
        ("anthropic", {"cache_control": {"type": "ephemeral"}}, {}, 2000, 2000),
        ("anthropic", {}, {"cache_control": {"type": "ephemeral"}}, 0, 4200),
    ],
)
def test_prefix_caches(sim, post, wire, marks, extra, read, written):
    for ending in "ab":
        post(wire, shared_then(ending, **marks), **extra)
    assert (sim.stats()["cached_tokens"], sim.stats()["cache_write_tokens"]) == (read, written)


def test_a_call_in_progress_holds_its_slot_and_has_cached_nothing(sim, process):
    def send_and_leave(ending):
        with pytest.raises(httpx.ReadTimeout):
            process[1].post(**request(sim, "gemini", "x" * 20_000 + ending), timeout=httpx.Timeout(5, read=0.1))

    sim.configure(latency=60, slots=1)
    send_and_leave("a")
    sim.configure(latency=0)
    send_and_leave("b")
    assert [sim.stats()[name] for name in ("in_flight", "billed_calls", "cached_tokens")] == [2, 2, 0]
    sim.configure(slots=2)
    process[1].post(**request(sim, "gemini", "x" * 20_000 + "c"))
    assert [sim.stats()[name] for name in ("in_flight", "billed_calls", "cached_tokens")] == [1, 3, 4992]


async def test_every_queued_call_is_served(sim):
    sim.configure(latency=0.005, latency_spread=0.5, slots=2)
    responses = await post_together([request(sim, "openai", str(number)) for number in range(8)])
    assert [response.status_code for response in responses] == [200] * 8
    assert sim.stats()["in_flight"] == 0


def test_flex_can_be_full(sim, post):
    sim.configure(flex_full_rate=1)
    assert post("openai", service_tier="flex").status_code == 429
    assert post("gemini", serviceTier="flex").status_code == 503
    assert post("openai").status_code == 200


@pytest.mark.parametrize("wire", MODELS)
@pytest.mark.parametrize("kind", ["server_error", "junk", "error_in_200", "cut_off", "unreadable", "rate_limit"])
def test_faults_vary_between_attempts_and_leave_the_reply_unchanged(sim, post, wire, kind):
    def attempt():
        return re.sub(r'"created":\d+', "", post(wire).text)

    clean = attempt()
    sim.configure(fault_rate=0.5, fault_kinds=[kind])
    spoiled = sum(attempt() != clean for _ in range(12))
    stats = sim.stats()
    assert 0 < spoiled < 12
    assert stats["faults"] == {kind: spoiled}
    assert stats["paid_twice"] == (12 if kind in ("cut_off", "unreadable") else 12 - spoiled)


def test_connection_faults_and_what_they_cost(sim, post, process):
    sim.configure(fault_rate=1, fault_kinds=["reset"])
    with pytest.raises(httpx.TransportError):
        post("openai")
    sim.configure(fault_kinds=["hang"])
    with pytest.raises(httpx.ReadTimeout):
        process[1].post(**request(sim, "openai"), timeout=httpx.Timeout(5, read=0.1))
    sim.configure(fault_kinds=["drip"])
    with process[1].stream("POST", **request(sim, "openai")) as response:
        chunks = response.iter_bytes()
        assert (next(chunks) + next(chunks)).isspace()
    stats = sim.stats()
    assert (stats["billed_calls"], stats["paid_twice"], stats["paid_twice_after_fault"]) == (2, 1, 1)


def test_it_does_not_outlive_a_killed_parent():
    script = "from benchmarks.simulator import simulator\nwith simulator():\n print('up', flush=True)\n input()"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[1], **pipes) as parent:
        assert parent.stdout.readline() == b"up\n"
        parent.kill()
        # The simulator shares this pipe, so it only ends once both processes have.
        assert parent.communicate(timeout=30)[1] == b""
