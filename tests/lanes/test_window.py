"""The window against models of a server, with endless work. The timeout is 120 s."""

import asyncio
import random
from contextlib import nullcontext
from statistics import mean

import pytest

from armor_async.models.call import Attempt, Status
from armor_async.models.lanes.window import Window
from tests.lanes.support import ONE_CALL, for_seconds, new_lane, now, on_virtual_clock


async def drive(seconds, latency, *, spread=0.5, slots=None, hard_timeout=120, **options):
    """`latency` is a function of the calls in flight. Returns each reply's time and length, and the share timed out."""
    chance, lane, replies, timeouts = random.Random(0), new_lane(**options), [], []
    server = asyncio.Semaphore(slots) if slots else nullcontext()

    async def serve():
        async with server:
            await asyncio.sleep(latency(lane.in_flight) * chance.lognormvariate(-(spread**2) / 2, spread))

    async def call(slot):
        try:
            slot.flight.task = asyncio.current_task()
            async with asyncio.timeout(hard_timeout):
                await serve()
            replies.append((now(), now() - slot.flight.sent_at))
            lane.learn(slot, Attempt(Status.OK), None)
        except (TimeoutError, asyncio.CancelledError) as error:
            if not (slot.flight.overdue or isinstance(error, TimeoutError)):
                raise
            timeouts.append(now())
            lane.learn(slot, Attempt(Status.TIMEOUT), None)
        lane.leave(slot, 0)

    async def client():
        async with asyncio.TaskGroup() as calls:
            while True:
                calls.create_task(call(await lane.enter((0,), ONE_CALL, 0, 1)))

    async def watch():
        while True:
            await asyncio.sleep(1)
            lane.end_overdue()

    await for_seconds(seconds, client(), watch())
    return replies, len(timeouts) / (len(timeouts) + len(replies))


@pytest.mark.parametrize("spread", [0, 0.5])
@on_virtual_clock
async def test_a_slow_server_gets_every_call_though_some_time_out(spread):
    replies, timed_out = await drive(600, lambda _: 50, spread=spread, window=16, most=500)
    assert sum(at > 300 for at, _ in replies) > 0.9 * 500 * 300 / 50
    assert bool(timed_out) == bool(spread)


@on_virtual_clock
async def test_a_server_that_slows_down_keeps_its_calls():
    replies, _ = await drive(500, lambda _: 2 if now() < 20 else 40, most=500)
    assert sum(at > 100 for at, _ in replies) > 0.9 * 500 * 400 / 40


@pytest.mark.parametrize(("slots", "window", "spread"), [(100, 512, 0.5), (100, 512, 0), (100, 16, 1), (2, 16, 0.5)])
@on_virtual_clock
async def test_a_crowded_server_is_kept_full_with_a_short_queue(slots, window, spread):
    replies, timed_out = await drive(600, lambda _: 8, slots=slots, window=window, spread=spread)
    later = [seconds for at, seconds in replies if at > 200]
    assert len(later) > 0.9 * slots * 400 / 8
    assert mean(later) < 4 * 8
    assert timed_out < 0.005


@on_virtual_clock
async def test_a_server_that_batches_is_not_slowed_into_timeouts():
    replies, timed_out = await drive(1500, lambda load: 2 + load / 5, window=16)
    assert len(replies) > 0.85 * 5 * 1500
    assert timed_out < 0.03


@on_virtual_clock
async def test_a_window_that_starts_far_too_large_is_cut_by_its_timeouts():
    replies, _ = await drive(900, lambda load: 2 + load, spread=0.2)
    assert sum(at > 500 for at, _ in replies) > 0.7 * 400


@on_virtual_clock
async def test_calls_in_a_queue_that_moves_are_not_given_up():
    _, timed_out = await drive(600, lambda _: 8, slots=10, hard_timeout=900)
    assert timed_out == 0


def test_a_call_is_overdue_a_timeout_after_the_last_reply_to_one_before_it():
    window = Window(16, 16, timeout=120)
    first, lost, later = window.enter(0), window.enter(0), window.enter(0)
    for flight, at in ((first, 30), (later, 100)):
        window.on_reply(flight, at)
        window.leave(flight)
    assert (list(window.overdue(149)), list(window.overdue(151))) == ([], [lost])


def test_a_window_that_is_not_in_use_keeps_its_size():
    window = Window(512, 5000, timeout=120)
    for second in range(0, 1000, 10):
        window.on_reply(flight := window.enter(second), second + 5)
        window.leave(flight)
    assert window.size == 512
