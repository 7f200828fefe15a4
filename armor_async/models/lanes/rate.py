"""Finding one quota's rate from a provider's 429s. No clock and no I/O.

A provider's bucket is empty whenever it rejects a call, so what it accepted between two rejections, over the time
between them, is its refill rate. We run just under that and creep upward, slowly at first and then fast, which
follows a limit that changes or that another job shares.
"""

from math import inf
from typing import NamedTuple

# 429s come back in milliseconds and replies in seconds, so a ramp goes by time and not by replies.
_DOUBLING_SECONDS = 0.1
# The time to double again after a cut. Each creep ends in a 429, so a slow lane takes a number of calls over it.
_CREEP_SECONDS = (3.0, 60.0)
_CREEP_CALLS = 100
_UNDER_MEASURED = 0.97
_UNDER_STATED = 0.995
_DEEPEST_CUT = 0.25
_SLOWEST_RATE = 0.1
_ENOUGH_SECONDS = 0.5
_ENOUGH_CALLS = 20
_BUSY_CALL_RATE = 40
_FIRST_REJECTIONS = 3
_BURST_OF_REJECTIONS = 5
# Some providers reject a share of calls at any rate. Cutting for those would slow the lane to nothing.
_MOST_NOISE = 0.6
_NOISE_KEPT = 0.98


class Mark(NamedTuple):
    """When a call was sent, and the amount sent before it."""

    at: float
    sent: float


class RateFinder:
    """Rates are per second."""

    def __init__(self, now: float, start: float, ceiling: float = inf) -> None:
        self.rate = min(start, ceiling)
        self.sent = 0.0
        self.stated: float | None = None
        self.measured: float | None = None
        self._ceiling = self._top = ceiling
        self._since = Mark(now, 0.0)
        self._rejected = 0.0
        self._rejections = 0
        self._last_rejected = 0.0
        self._cut_at = -inf
        self._crept = 0.0
        self._creep_seconds = _CREEP_SECONDS[0]
        self._best_call_rate = 0.0
        self._falls = 0
        self._fell_from = 0.0
        self._noise = 0.0

    @property
    def limit(self) -> float | None:
        """The best estimate of what we may use."""
        return min((x for x in (self.stated, self.measured, self._ceiling) if x is not None and x < inf), default=None)

    def on_stated(self, rate: float) -> None:
        if rate != self.stated:
            self.stated, self.measured = rate, None
            self.rate = self._top = min(rate * _UNDER_STATED, self._ceiling)

    def on_pressed(self, seconds: float) -> None:
        """Calls waited this long for the rate. A rate that is not in full use does not grow."""
        goal = self._top
        if self.measured is not None:
            self._crept += seconds
            doublings = min((self._crept / self._creep_seconds) ** 3, 64)
            goal = min(goal, self.measured * _UNDER_MEASURED * 2**doublings)
            if self.rate == self._top and doublings > 1:
                self.measured = None
        self.rate = min(self.rate * 2 ** min(seconds / _DOUBLING_SECONDS, 1), goal)

    def on_rejected(self, mark: Mark, amount: float, now: float) -> None:
        if mark.at < self._since.at or not amount:
            return
        seconds, offered = mark.at - self._since.at, mark.sent - self._since.sent
        accepted = max(0.0, offered - self._rejected)
        self._rejected += amount
        if mark.at < self._cut_at:  # sent too fast, which has been dealt with
            return
        self._rejections += 1
        gap, self._last_rejected = mark.sent - self._last_rejected, mark.sent
        alone, first = gap > _ENOUGH_CALLS * amount, self._cut_at == -inf
        if first and alone:
            self._rejections = 1
        # At a true limit, another rejection follows at once.
        if (first and self._rejections < _FIRST_REJECTIONS) or (alone and self._best_call_rate > _BUSY_CALL_RATE):
            return
        burst = self._rejections >= _BURST_OF_REJECTIONS
        if first:
            self._best_call_rate = accepted / amount / max(seconds, 1.0)  # the first burst drew on a full bucket
            self._cut(max(self._best_call_rate, 1.0) * amount, 0.0, now)
        elif seconds >= _ENOUGH_SECONDS and (burst or offered >= _ENOUGH_CALLS * amount):
            share = (self._rejected - amount) / offered if offered else 1.0
            if share >= self._noise:
                self._cut(accepted / seconds, share, now)
            else:
                self._noise *= _NOISE_KEPT
            self._best_call_rate = max(self._best_call_rate * 0.9, accepted / amount / seconds)
            quickest, slowest = _CREEP_SECONDS
            self._creep_seconds = max(_CREEP_CALLS / max(self._best_call_rate, _CREEP_CALLS / slowest), quickest)
        else:
            if burst and self._rejected > offered * self._noise:
                # Too short to measure, and may be just the end of a fixed window: dip, and ramp back.
                self.rate, self._cut_at, self._rejections = max(self.rate / 2, _SLOWEST_RATE), now, 0
            return
        self._since, self._rejected, self._rejections = mark, amount, 0

    def _cut(self, measured: float, share: float, now: float) -> None:
        # A true limit measures the same each time. One that keeps falling as we slow down is noise.
        fell = self.measured is not None and measured < self.measured * _UNDER_MEASURED and share < _MOST_NOISE
        self._falls = self._falls + 1 if fell else 0
        if not fell:
            self._fell_from = measured
        noisy = self._falls >= 3 and measured < self._fell_from * 0.8
        self._noise = min(_MOST_NOISE, max(self._noise, share * 1.5)) if noisy else self._noise * 0.7
        self.measured = max(measured, (self.measured or 0.0) * _DEEPEST_CUT, _SLOWEST_RATE)
        self.rate = min(self.rate, self.measured * _UNDER_MEASURED)
        self._cut_at, self._crept = now, 0.0
