"""Finding one quota's rate from a provider's 429s. No clock and no I/O.

A provider's bucket is empty whenever it rejects a call, so what it accepted between two rejections, over the time
between them, is its refill rate. We run just under that and creep upward, slowly at first and then fast, which
follows a limit that changes or that another job shares.
"""

from math import inf
from typing import NamedTuple

# 429s come back in milliseconds and replies in seconds, so the first ramp goes by time and not by replies.
_DOUBLING_SECONDS = 0.1
_CREEP_SECONDS = 3.0  # to double again after a cut
_UNDER_MEASURED = 0.97
_UNDER_STATED = 0.995
_DEEPEST_CUT = 0.25
_SLOWEST_RATE = 0.1
# A measurement needs this much time, or this many rejections.
_ENOUGH_SECONDS = 0.5
_ENOUGH_REJECTIONS = 10
# Some providers reject a share of calls at any rate. Cutting for those would slow the lane to nothing.
_MOST_NOISE = 0.3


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
        self._cut_at = -inf
        self._pressed = 0.0
        self._falls = 0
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
        doublings = seconds / _DOUBLING_SECONDS
        if self.measured is not None:
            before, self._pressed = self._pressed, self._pressed + seconds
            doublings = min(doublings, (self._pressed**3 - before**3) / _CREEP_SECONDS**3)
        self.rate = min(self.rate * 2 ** min(doublings, 1), self._top)
        if self.rate == self._top and self._pressed > _CREEP_SECONDS:
            self.measured = None

    def on_rejected(self, mark: Mark, amount: float, now: float) -> None:
        if mark.at < self._since.at:
            return
        seconds, offered = mark.at - self._since.at, mark.sent - self._since.sent
        accepted = max(0.0, offered - self._rejected)
        self._rejected += amount
        if mark.at < self._cut_at:  # sent too fast, which has been dealt with
            return
        self._rejections += 1
        if self._cut_at == -inf:
            seconds = max(seconds, 1.0)  # the first burst drew on a full bucket
        elif seconds < _ENOUGH_SECONDS and self._rejections < _ENOUGH_REJECTIONS:
            return
        share = self._rejected / (offered + amount) if amount else 0.0
        if not self._noise or share > self._noise:
            self._cut(accepted / max(seconds, 1e-3), share, now)
        self._since, self._rejected, self._rejections = mark, amount, 0

    def _cut(self, measured: float, share: float, now: float) -> None:
        # A true limit measures the same each time. One that keeps falling as we slow down is noise.
        fell = self.measured is not None and measured < self.measured * _UNDER_MEASURED and share < _MOST_NOISE
        self._falls = self._falls + 1 if fell else 0
        self._noise = min(_MOST_NOISE, max(self._noise, share * 2)) if self._falls >= 3 else self._noise * 0.7
        floor = self.rate * _DEEPEST_CUT if self.rate < inf else 0.0
        self.measured = max(measured, floor, _SLOWEST_RATE)
        self.rate = min(self.rate, self.measured) * _UNDER_MEASURED
        self._cut_at, self._pressed = now, 0.0
