import asyncio

import pytest

from armor_async.errors import Interrupted
from armor_async.models.call import Attempt, Status
from armor_async.models.lanes.lane import PROBE_RANK
from tests.lanes.support import ONE_CALL, new_lane, now, on_virtual_clock


def waiting(lane, rank=(0,), size=1):
    return asyncio.create_task(lane.enter(rank, ONE_CALL, 0, size))


@on_virtual_clock
async def test_the_lowest_rank_goes_first_and_a_waiter_that_leaves_takes_no_slot():
    lane = new_lane(window=1, most=1)
    slot = await waiting(lane)
    late, gone, early = waiting(lane, (3,)), waiting(lane, (1,)), waiting(lane, (2,))
    await asyncio.sleep(1)
    gone.cancel()
    lane.leave(slot, 0)
    await asyncio.sleep(1)
    assert (early.done(), late.done(), lane.in_flight, lane.bytes_waiting) == (True, False, 1, 1)


@on_virtual_clock
async def test_long_calls_are_let_in_by_their_bytes():
    lane = new_lane()
    calls = [waiting(lane, size=16 * 2**20) for _ in range(10)]
    await asyncio.sleep(1)
    assert (sum(call.done() for call in calls), lane.bytes_waiting) == (4, 6 * 16 * 2**20)


@on_virtual_clock
async def test_a_paused_lane_sends_only_probes_and_a_stopped_one_nothing():
    lane = new_lane()
    lane.pause("outage")
    call, probe = waiting(lane), waiting(lane, PROBE_RANK)
    await asyncio.sleep(60)
    assert (call.done(), probe.done(), lane.waiting_for) == (False, True, "outage")
    lane.stop(Interrupted("enough"))
    with pytest.raises(Interrupted):
        await call


@on_virtual_clock
async def test_tokens_are_paced_by_what_the_provider_counted():
    lane = new_lane(tpm=60_000)
    for _ in range(100):
        slot = await lane.enter((0,), {"requests": 1, "tokens": 100}, 0, 1)
        lane.learn(slot, Attempt(Status.OK), {"tokens": 500})
        lane.leave(slot, 0)
    assert now() == pytest.approx(50, abs=1)
