"""The rate finder against a model of a provider, in made-up time."""

import random

import pytest

from armor_async.models.lanes.rate import Mark, RateFinder
from armor_async.models.lanes.window import Window


def drive(limit_at, seconds=120, noise=0.0, clients=1, ceiling=float("inf"), bucket_seconds=1, stepwise=False):
    """Clients with endless work share a bucket. Returns the shares of the quota used and of calls rejected."""
    chance = random.Random(0)
    finders = [RateFinder(0, 200, ceiling) for _ in range(clients)]
    due = [0.0] * clients
    level, now, quota, accepted, rejected = limit_at(0) * bucket_seconds, 0.0, 0.0, 0, 0
    while now < seconds:
        client = due.index(min(due))
        finder, refill = finders[client], (due[client] - now) * limit_at(now)
        quota += refill
        if stepwise:
            refill = float("inf") if due[client] // bucket_seconds > now // bucket_seconds else 0
        now = due[client]
        level = min(level + refill, limit_at(now) * bucket_seconds)
        mark = Mark(now, finder.sent)
        finder.sent += 1
        if level >= 1 and chance.random() >= noise:
            level, accepted = level - 1, accepted + 1
        else:
            rejected += 1
            finder.on_rejected(mark, 1, now)
        due[client] = now + 1 / finder.rate
        finder.on_pressed(1 / finder.rate)
    return accepted / quota, rejected / (accepted + rejected)


@pytest.mark.parametrize(
    "scenario",
    [
        {"limit_at": lambda now: 250},
        {"limit_at": lambda now: 8, "seconds": 1200},
        {"limit_at": lambda now: 60, "bucket_seconds": 60, "seconds": 600},
        {"limit_at": lambda now: 60, "bucket_seconds": 60, "seconds": 600, "stepwise": True},
        {"limit_at": lambda now: 250 if now < 60 else 50},
        {"limit_at": lambda now: 50 if now < 60 else 500},
        {"limit_at": lambda now: 250, "clients": 3},
    ],
    ids=["steady", "low", "minute", "minute-window", "falls", "rises", "shared"],
)
def test_an_unstated_limit_is_found_and_followed(scenario):
    used, rejected = drive(**scenario)
    assert used > 0.9
    assert rejected < 0.03


def test_windows_of_one_second_are_mostly_filled():
    used, rejected = drive(lambda now: 250, stepwise=True)
    assert used > 0.8
    assert rejected < 0.05


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_random_rejections_do_not_starve_the_lane(noise):
    assert drive(lambda now: 250, noise=noise)[0] > 0.7


def test_the_users_ceiling_holds_whatever_is_stated():
    assert drive(lambda now: 250, ceiling=100)[0] == pytest.approx(0.4, abs=0.001)
    finder = RateFinder(0, 200, ceiling=100)
    finder.on_stated(5000)
    finder.on_pressed(60)
    assert finder.rate == 100


def test_the_window_grows_to_what_the_server_can_serve_in_time():
    window = Window(16, 5000, timeout=120)
    for n in range(1, 200):
        window.on_reply(0, n / 10)
    assert window.size == pytest.approx(10 * 40, rel=0.01)


def test_timeouts_that_come_together_shrink_the_window_once():
    window = Window(16, 5000, timeout=120)
    for _ in range(16):
        window.on_timeout(0, 120, in_flight=16)
    assert window.size == 8
