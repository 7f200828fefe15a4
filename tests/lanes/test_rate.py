"""A lane with endless work, against models of a provider's limit."""

import asyncio
import random
from collections import Counter, deque

import pytest

from armor_async.models.call import Attempt, Status
from armor_async.models.lanes.refusals import Refusals
from benchmarks.simulator.quotas import Bucket
from tests.lanes.support import ONE_CALL, for_seconds, new_lane, now, on_virtual_clock


def bucket(rate_at, seconds=1, fixed=False):
    held = Bucket(rate_at(0) * 60, seconds, fixed, 0)

    def admits():
        held.rate, held.capacity = rate_at(now()), rate_at(now()) * seconds
        held.refill(now())
        held.level -= (admitted := held.level >= 1)
        return admitted

    return admits


def rolling(calls, seconds):
    recent = deque()

    def admits():
        while recent and recent[0] < now() - seconds:
            recent.popleft()
        if len(recent) < calls:
            recent.append(now())
            return True
        return False

    return admits


async def drive(admits, seconds, *, noise=0.0, clients=1, delay=0.02, stated=None, **options):
    """Returns when each call was accepted, and the share of calls that the limit refused."""
    chance, accepted, counts = random.Random(0), [], Counter()

    def end(lane, slot, status):
        lane.learn(slot, Attempt(status, limits=stated), None)
        lane.leave(slot, 0)

    async def client(lane):
        while True:
            slot = await lane.enter((0,), ONE_CALL, 0, 1)
            counts["sent"] += 1
            if (by_chance := chance.random() < noise) or not admits():
                counts["refused"] += not by_chance
                late = delay * chance.uniform(0.5, 1.5)
                asyncio.get_running_loop().call_later(late, end, lane, slot, Status.RATE_LIMITED)
            else:
                accepted.append(now())
                end(lane, slot, Status.OK)

    await for_seconds(seconds, *[client(new_lane(**options)) for _ in range(clients)])
    return accepted, counts["refused"] / counts["sent"]


@pytest.mark.parametrize(
    ("rate_at", "seconds", "shape", "options", "most_refused"),
    [
        pytest.param(lambda _: 250, 40, {}, {}, 0.03, id="steady"),
        pytest.param(lambda _: 8, 600, {}, {}, 0.04, id="low"),
        pytest.param(lambda _: 10, 900, {"seconds": 60}, {}, 0.06, id="a-minute's-bucket"),
        pytest.param(lambda _: 10, 900, {"seconds": 60, "fixed": True}, {}, 0.08, id="a-minute's-window"),
        pytest.param(lambda _: 250, 40, {"fixed": True}, {}, 0.03, id="a-second's-window"),
        pytest.param(lambda at: 250 if at < 30 else 50, 60, {}, {}, 0.03, id="falls"),
        pytest.param(lambda at: 100 if at < 20 else 400, 70, {}, {}, 0.03, id="rises"),
        pytest.param(lambda _: 250, 40, {}, {"clients": 3}, 0.06, id="shared"),
        pytest.param(lambda _: 250, 40, {}, {"noise": 0.1}, 0.03, id="10%-by-chance"),
        pytest.param(lambda _: 250, 40, {}, {"noise": 0.3}, 0.03, id="30%-by-chance"),
        pytest.param(lambda _: 250, 40, {}, {"noise": 0.1, "delay": 0.2}, 0.08, id="late-and-out-of-order"),
    ],
)
@on_virtual_clock
async def test_an_unstated_limit_is_found_and_followed(rate_at, seconds, shape, options, most_refused):
    accepted, refused = await drive(bucket(rate_at, **shape), seconds, **options)
    assert len(accepted) > 0.9 * sum(map(rate_at, range(seconds)))
    assert refused < most_refused


@on_virtual_clock
async def test_a_rolling_window_is_spent_evenly_once_it_is_known():
    accepted, _ = await drive(rolling(1200, 600), 2400)
    by_five_minutes = Counter(int(at // 300) for at in accepted)
    assert all(450 < by_five_minutes[n] < 750 for n in range(2, 8))


@on_virtual_clock
async def test_the_rate_returns_after_a_spell_of_nothing_but_429s():
    limit = bucket(lambda _: 100)
    accepted, _ = await drive(lambda: not 20 < now() < 40 and limit(), 100)
    assert sum(at > 80 for at in accepted) > 0.9 * 2000


@on_virtual_clock
async def test_the_users_ceiling_holds_whatever_is_stated():
    accepted, _ = await drive(lambda: True, 60, rpm=6000, stated={"requests": 10**6})
    assert 5900 < len(accepted) <= 6000


@pytest.mark.parametrize(("trusted", "least", "most"), [(True, 0, 200), (False, 1500, 3100)])
@on_virtual_clock
async def test_a_limit_stated_by_an_unknown_host_may_be_for_a_second(trusted, least, most):
    accepted, _ = await drive(bucket(lambda _: 100), 30, stated={"requests": 100}, trusts_limits=trusted)
    assert least < len(accepted) < most


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_chance_is_no_rise_in_any_order_and_a_run_of_refusals_is(share):
    chance, refusals = random.Random(1), Refusals()
    numbers = [number for number in range(3000) if chance.random() < share]
    assert not any(map(refusals.rose, sorted(numbers, key=lambda number: number + chance.uniform(0, 100))))
    assert any(map(refusals.rose, range(3000, 3008)))
