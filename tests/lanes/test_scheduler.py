import asyncio
import gc

import pytest

from armor_async.scheduler import GC_THRESHOLD, GRACE_SECONDS, MAX_ACTIVE, run_each
from tests.lanes.support import now, on_virtual_clock


class Gate:
    def __init__(self, most=10**9):
        self.most, self.finishing_with, self.aborted = most, set(), None

    def admits(self, active):
        return active < self.most

    def finishing(self, active):
        self.finishing_with.add(active)

    def abort(self, error):
        self.aborted = error


async def stream(items):
    for item in items:
        yield item


@pytest.mark.parametrize(("allowed", "most"), [(3, 3), (10**9, MAX_ACTIVE)])
@on_virtual_clock
async def test_no_more_items_run_at_once_than_the_gate_and_the_bound_allow(allowed, most):
    began, gate = [], Gate(allowed)

    async def work(_):
        began.append(now())
        await asyncio.sleep(10)

    await run_each(stream(range(most + 2)), work, gate)
    assert (sum(at < 10 for at in began), len(began), min(gate.finishing_with - {0, 1})) == (most, most + 2, 2)


@on_virtual_clock
async def test_after_an_error_nothing_starts_and_the_rest_ends_first():
    ended = []

    async def work(seconds):
        await asyncio.sleep(seconds)
        if seconds == 1:
            raise ValueError("first")
        ended.append(seconds)

    with pytest.raises(ValueError, match="first"):
        await run_each(stream([1, 50, 2]), work, Gate(2))
    assert ended == [50]


@on_virtual_clock
async def test_cancelled_work_gets_a_grace_and_no_more():
    ended, gate = [], Gate()

    async def work(seconds):
        await asyncio.sleep(seconds)
        ended.append(seconds)

    job = asyncio.create_task(run_each(stream([3, 600]), work, gate))
    await asyncio.sleep(1)
    job.cancel()
    with pytest.raises(asyncio.CancelledError):
        await job
    assert (ended, round(now()), type(gate.aborted)) == ([3], 1 + GRACE_SECONDS, asyncio.CancelledError)


@pytest.mark.parametrize(("own", "meanwhile"), [(700, GC_THRESHOLD), (0, 0), (10**6, 10**6)])
@on_virtual_clock
async def test_garbage_is_collected_rarely_during_jobs_and_as_before_after_them(own, meanwhile, request):
    usual, seen = gc.get_threshold(), []
    request.addfinalizer(lambda: gc.set_threshold(*usual))
    gc.set_threshold(own)

    async def work(seconds):
        seen.append(gc.get_threshold()[0])
        await asyncio.sleep(seconds)

    await asyncio.gather(*[run_each(stream([seconds]), work, Gate()) for seconds in (1, 2)])
    assert (seen, gc.get_threshold()) == ([meanwhile] * 2, (own, *usual[1:]))
