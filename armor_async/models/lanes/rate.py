"""Finding one quota's rate from a provider's 429s. No clock and no I/O.

When refusals rise, we brake until a call gets through. The provider's allowance is then just used up, whether it is a
bucket, a fixed window or a rolling one. So what was accepted from one such moment to the next, over the time between
them, is its rate. We run just under that and creep upward, slowly at first and then fast, which follows a limit that
changes or that another job shares.
"""

from math import inf
from typing import NamedTuple

from armor_async.models.lanes.refusals import Refusals

# 429s come back in milliseconds and replies in seconds, so a ramp goes by time and not by replies.
_DOUBLING_SECONDS = 0.2
# The time to double again after a cut. Each creep ends in 429s, so it lasts a number of calls for each of them.
_CREEP_SECONDS = (3.0, 60.0)
_CALLS_PER_REFUSAL, _MOST_REFUSALS = 80, 30
_UNDER_MEASURED = 0.97
_UNDER_STATED = 0.995
_BRAKE = 0.7
_DEEPEST_CUT = 0.25
_SLOWEST_CALL_RATE = 0.1
_ENOUGH_SECONDS = 0.5
_ENOUGH_CALLS = 10
# Providers allow a burst of at least this long, and a longer pause earns no more.
_BURST_SECONDS = 1.0


class Mark(NamedTuple):
    """A call's number and the time when it was sent."""

    number: int
    at: float


class _Reading(NamedTuple):
    """Totals so far. `seconds` leaves out the time with nothing to send."""

    seconds: float
    accepted: float
    calls: int

    def rate_until(self, later: "_Reading", at_least: float) -> float:
        return (later.accepted - self.accepted) / max(later.seconds - self.seconds, at_least)


class RateFinder:
    """Rates are per second."""

    def __init__(self, start: float, ceiling: float = inf) -> None:
        self.rate = min(start, ceiling)
        self.accepted = 0.0
        self.stated: float | None = None
        self.measured: float | None = None
        self._ceiling = self._top = ceiling
        self._refusals = Refusals()
        self._calls = 0
        self._call_size = 1.0
        self._sent_at = 0.0
        self._seconds = 0.0
        self._since = self._lately = self._just_now = _Reading(0.0, 0.0, 0)
        self._braked_at: float | None = None
        self._trial: tuple[Mark, _Reading] | None = None
        self._refusal_seconds = 0.0
        self._refused = 0
        self._longest_closed = 0.0
        self._goal = inf
        self._crept = 0.0
        self._creep_seconds = _CREEP_SECONDS[0]
        self._best_call_rate = 0.0

    @property
    def limit(self) -> float | None:
        """The best estimate of what we may use."""
        return min((x for x in (self.stated, self.measured, self._ceiling) if x is not None and x < inf), default=None)

    def on_stated(self, rate: float) -> None:
        if rate != self.stated:
            self.stated, self.measured, self._braked_at = rate, None, None
            self.rate = self._top = min(rate * _UNDER_STATED, self._ceiling)
            self._refusals.restart(self._calls + 1)

    def on_hinted(self, rate: float) -> None:
        """The limit is this or more."""
        if self.measured is None:
            self._run_at(rate)

    def on_sent(self, amount: float, now: float) -> Mark:
        if self._braked_at is not None:
            self._end_trial(now)
        pause = now - self._sent_at if self._calls else 0.0
        if self._braked_at is None:
            self._seconds += min(pause, _BURST_SECONDS + self._call_size / self.rate)
            if self._seconds - self._just_now.seconds > 1 and self._calls - self._just_now.calls > 2 * _ENOUGH_CALLS:
                self._lately, self._just_now = self._just_now, self._reading()
        else:
            self._seconds += pause
        self._calls += 1
        mark = Mark(self._calls, now)
        if self._braked_at is not None and self._trial is None:
            self._trial = mark, self._reading()
        self._sent_at = now
        self.accepted += amount
        self._call_size += (amount - self._call_size) / min(self._calls, 20)
        return mark

    def on_pressed(self, seconds: float, now: float) -> None:
        """Calls waited this long for the rate. A rate that is not in full use does not grow."""
        if self._braked_at is not None:
            return self._end_trial(now)
        goal = self._top
        if self.measured is not None:
            self._crept += seconds
            doublings = min((self._crept / self._creep_seconds) ** 3, 64)
            goal = min(goal, self._goal * 2**doublings)
            if self.rate == self._top and doublings > 1:
                self.measured = None
        self.rate = min(self.rate * 2 ** min(seconds / _DOUBLING_SECONDS, 1), goal)
        return None

    def on_refused(self, mark: Mark, amount: float, now: float) -> None:
        self.accepted -= amount
        self._refusal_seconds = max(now - mark.at, self._refusal_seconds * 0.9)
        rose = self._refusals.rose(mark.number)
        if self._braked_at is not None:
            if self._trial and self._trial[0] == mark:
                return self._brake(self.rate)
            self._refused = min(self._refused + 1, _MOST_REFUSALS)
            if self._trial and mark < self._trial[0]:
                trial, reading = self._trial
                self._trial = trial, reading._replace(accepted=reading.accepted - amount)
        elif rose:
            self._braked_at, self._refused = self._seconds, 3
            self._brake(min(self.rate, self._lately.rate_until(self._reading(), _ENOUGH_SECONDS)))
        return None

    def _reading(self) -> _Reading:
        return _Reading(self._seconds, self.accepted, self._calls)

    def _brake(self, rate: float) -> None:
        self.rate, self._trial = min(self.rate, max(rate * _BRAKE, self._slowest)), None

    @property
    def _slowest(self) -> float:
        return _SLOWEST_CALL_RATE * max(self._call_size, 1.0)

    def _end_trial(self, now: float) -> None:
        """The trial call got through if its refusal would have come back by now."""
        if self._braked_at is None or self._trial is None or now - self._trial[0].at < 2 * self._refusal_seconds + 0.02:
            return
        reading, first = self._trial[1], self.measured is None
        closed_for, self._braked_at, self._trial = reading.seconds - self._braked_at, None, None
        self._refusals.restart(self._calls + 1)
        at_least = _BURST_SECONDS if first else 1e-3
        # The whole stretch understates the limit if there was too little to send in most of it.
        found = max(self._since.rate_until(reading, at_least), self._lately.rate_until(reading, at_least) / 2)
        self._run_at(max(found, (self.measured or 0.0) * _DEEPEST_CUT, self._slowest))
        enough = reading.seconds - self._since.seconds >= _ENOUGH_SECONDS
        if first or (enough and reading.accepted - self._since.accepted >= _ENOUGH_CALLS * self._call_size):
            self._since = reading
        self._lately = self._just_now = self._since
        self._best_call_rate = max(self._best_call_rate / 2, found / max(self._call_size, 1.0), _SLOWEST_CALL_RATE)
        quickest, slowest = _CREEP_SECONDS
        calls = 0 if first else _CALLS_PER_REFUSAL * self._refused
        # To burst again would shut a long window for as long again. But one spell of 429s shows no window.
        window = closed_for if first else min(closed_for, self._longest_closed)
        self._longest_closed = max(self._longest_closed, closed_for)
        self._creep_seconds = max(min(calls / self._best_call_rate, slowest), quickest, window)

    def _run_at(self, rate: float) -> None:
        self.measured, self._crept = rate, 0.0
        self._goal = rate * _UNDER_MEASURED / (1 - self._refusals.by_chance)
        self.rate = min(self._goal, self._top)
