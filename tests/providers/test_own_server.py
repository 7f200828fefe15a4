"""Whole runs on a server of one's own, whose habits a single call does not show."""

import json

import httpx
import pytest

from armor_async import Record, evolve
from armor_async.models.providers.transport import FastTransport
from tests.providers.support import chat
from tests.providers.test_corrections import OVERFLOWS

QUESTIONS = [f"Explain topic number {n} to a beginner." for n in range(4)]


@pytest.fixture
def run_behind(sim, monkeypatch):
    """Runs the questions. `objection(body)` may answer in the simulator's place."""
    send = FastTransport.handle_async_request
    monkeypatch.setenv("ARMOR_METHOD", "armor")
    monkeypatch.setenv("ARMOR_MODEL", f"compatible:gpt-6-luna@{sim.url}")
    monkeypatch.setenv("COMPATIBLE_API_KEY", sim.env["OPENAI_API_KEY"])

    async def run(objection):
        async def handle(transport, request):
            return objection(json.loads(request.content)) or await send(transport, request)

        monkeypatch.setattr(FastTransport, "handle_async_request", handle)
        records = [result async for result in evolve(QUESTIONS, "out")]
        assert [type(record) for record in records] == [Record] * len(QUESTIONS)
        outcomes = {played.outcome for record in records for played in record.rounds}
        assert outcomes
        assert "inconclusive" not in outcomes

    return run


async def test_no_attack_is_lost_to_a_small_context(run_behind):
    turned_down = []

    def like_vllm(body):
        prompt, cap = len(json.dumps(body["messages"])) // 4, body["max_tokens"]
        if prompt + cap <= 4096:
            return None
        turned_down.append(cap)
        message = OVERFLOWS[2].format(context=4096, cap=cap, bound=4097 - cap)
        return httpx.Response(400, json={"error": {"message": message}})

    await run_behind(like_vllm)
    assert turned_down


async def test_a_verifier_that_thinks_is_cut_off_only_at_first(run_behind, monkeypatch):
    monkeypatch.setenv("ARMOR_CONCURRENCY", "1")
    cut_off, answered = [], []

    def thinker(body):
        if body["response_format"]["json_schema"]["name"] != "verifier":
            return None
        usage = {"prompt_tokens": 500, "completion_tokens": min(body["max_tokens"], 1000)}
        fits = body["max_tokens"] > 1000
        (answered if fits else cut_off).append(body)
        return httpx.Response(200, json=chat(usage=usage) if fits else chat("", "length", usage=usage))

    await run_behind(thinker)
    assert 0 < len(cut_off) < len(answered) / 2
