"""Retries, admission and what a lane learns, at default settings, against the simulator on a virtual clock."""

import asyncio
import random
from contextlib import asynccontextmanager, suppress

import pytest
from pydantic import BaseModel

from armor_async.errors import CallFailed, Interrupted, OutOfBudget
from armor_async.models.admission import Admission
from armor_async.models.call import Call, Status
from armor_async.models.pool import Models
from armor_async.models.providers.failures import classify
from armor_async.settings import Settings
from benchmarks.speed.in_process import connected
from tests.lanes.support import for_seconds, now, on_virtual_clock

GEMINI = "gemini:gemini-3.1-flash-lite"


class Reply(BaseModel):
    word: str


@asynccontextmanager
async def running(model="openai:gpt-6-luna", settings=None, **options):
    with connected(**options) as sim:
        async with Models(Settings(model=model, **settings or {}), ["attacker"]) as models:
            yield sim, models


async def ask(models, text="Hello"):
    with models.caller() as caller:
        return await caller.ask(Call("test", Reply, "", (), text, 2000), "attacker", 1)


async def keep_asking(models, name):
    for number in range(10**9):
        await ask(models, f"{name} {number} " + "word " * 200)


@on_virtual_clock
async def test_a_call_that_always_fails_gets_six_attempts_with_doubling_waits():
    async with running(poison="bad") as (sim, models):
        with pytest.raises(CallFailed, match=r"server_error.*6 attempts"):
            await ask(models, "bad")
        assert (sim.stats()["requests"], sim.stats()["billed_calls"]) == (7, 1)
        assert 15.5 / 2 < now() < 15.6


@pytest.mark.parametrize("count", [1, 20])
@on_virtual_clock
async def test_an_outage_uses_up_no_attempts_and_sends_few_calls(count):
    async with running(outage=True) as (sim, models):
        calls = asyncio.gather(*[ask(models, str(number)) for number in range(count)])
        await asyncio.sleep(1200)
        assert sim.stats()["requests"] < 120
        sim.configure(outage=False)
        assert len(await calls) == count
        assert now() < 1200 + 61


@pytest.mark.parametrize("trouble", [{"outage": True}, {"fault_rate": 1, "fault_kinds": ["rate_limit"]}])
@on_virtual_clock
async def test_half_an_hour_without_an_answer_stops_the_job(trouble):
    async with running(**trouble) as (_, models):
        with pytest.raises(Interrupted, match="has not answered for 1800 s"):
            await ask(models)
        assert now() == pytest.approx(1800, abs=1)


@pytest.mark.parametrize(("settings", "seconds"), [({}, 120), ({"timeout": 7}, 7)])
@on_virtual_clock
async def test_a_call_that_hangs_is_asked_again_and_stays_unconfirmed(settings, seconds):
    async with running(settings=settings, fault_rate=1, fault_kinds=["hang"]) as (sim, models):
        call = asyncio.create_task(ask(models))
        await asyncio.sleep(1)
        sim.configure(fault_rate=0)
        await call
        assert now() == pytest.approx(seconds, abs=1)
        assert (models.spend.unconfirmed_calls, sim.stats()["in_flight"]) == (1, 0)


@on_virtual_clock
async def test_a_daily_quota_stops_the_job_at_once():
    async with running(daily_quota=0) as (sim, models):
        with pytest.raises(OutOfBudget, match="--wait-for-quota"):
            await ask(models)
        assert sim.stats()["requests"] == 1


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("Rate limit reached. Please try again in 36h54m.", Status.DAILY_QUOTA),
        ("Rate limit reached. Please try again in 2m.", Status.RATE_LIMITED),
        ("You have no credits remaining.", Status.OUT_OF_CREDIT),
        ("You exceeded your spend-based rate limit.", Status.RATE_LIMITED),
    ],
)
def test_a_429_that_waiting_will_not_cure_is_no_rate_limit(message, status):
    assert classify(429, {}, {"error": {"message": message, "code": None}}, b"", flex=False)[0].status is status


@pytest.mark.parametrize("busy", [False, True])
@on_virtual_clock
async def test_a_call_larger_than_an_unstated_quota_fails_by_name_and_slows_no_other(busy):
    async with running(GEMINI, tpm=30_000, hints=False, latency=1) as (sim, models):
        others = asyncio.create_task(keep_asking(models, "small") if busy else asyncio.sleep(0))
        with pytest.raises(CallFailed, match=r"over_quota: a call of 150,000 bytes"):
            await ask(models, "word " * 30_000)
        others.cancel()
        assert now() < (1800 if busy else 300)
        assert not busy or sim.stats()["billed_calls"] > 0.9 * now()


@on_virtual_clock
async def test_a_large_call_outwaits_a_spend_limit():
    async with running(GEMINI, spend_limit=0.01, hints=False) as (sim, models):
        while sim.stats()["dollars"] < 0.01:
            await ask(models)
        await ask(models, "word " * 30_000)
        assert now() > 600


@pytest.mark.parametrize("seed", range(5))
@on_virtual_clock
async def test_a_large_call_ends_even_if_its_probes_take_all_the_quota(seed):
    random.seed(seed)
    async with running(GEMINI, spend_limit=1e-6, hints=False) as (_, models):
        await ask(models)
        with suppress(CallFailed):
            await asyncio.wait_for(ask(models, "word " * 30_000), 3600)
        assert 600 < now() < 1900


@pytest.mark.parametrize("counts_cap", [True, False])
@on_virtual_clock
async def test_headers_show_whether_the_output_cap_counts_against_the_quota(counts_cap):
    async with running(tpm=1.2e6, counts_cap=counts_cap, latency=0.05) as (sim, models):
        await for_seconds(20, *[keep_asking(models, name) for name in range(10)])
        assert sim.stats()["quota_tokens"] > 0.9 * 400_000
        assert sim.stats()["rate_limited"] < 5


@on_virtual_clock
async def test_work_is_admitted_by_bytes_as_well_as_by_count():
    async with running(latency=600) as (_, models):
        gate, calls = Admission(models, 30), []
        while gate.admits(len(calls)):
            calls.append(asyncio.create_task(ask(models, f"{len(calls)} " + "w" * 700_000)))
            await asyncio.sleep(0.1)
        assert 64 * 2**20 < len(calls) * 700_000 < 100 * 2**20
        for call in calls:
            call.cancel()
