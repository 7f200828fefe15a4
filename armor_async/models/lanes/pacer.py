"""Spacing calls out to one quota's rate."""

import asyncio
from math import inf

from aiolimiter import AsyncLimiter

from armor_async.models.lanes.rate import RateFinder

# Providers enforce a minute's quota over windows as short as a second, so bursts stay well under that.
_BURST_SECONDS = 0.25
# Quota is drawn a step at a time, so most calls of a busy lane find theirs already paid for.
_STEP_SECONDS = 0.05
_SHORTEST_WINDOW_SECONDS = 1.0


class Pacer:
    """The limiter counts seconds of quota, so its rate can change and a call can be larger than its bucket."""

    def __init__(self, start: float, per_minute: float | None) -> None:
        self._per_minute = per_minute or inf
        self.finder = RateFinder(start, ceiling=self._per_minute / (60 + _BURST_SECONDS))
        self._limiter = AsyncLimiter(_BURST_SECONDS - _STEP_SECONDS, _BURST_SECONDS - _STEP_SECONDS)
        self._owed = 0.0

    @property
    def largest_call(self) -> float:
        return min(self._per_minute, (self.finder.stated or inf) * 60)

    def has_paid_for(self, amount: float) -> bool:
        return self._owed + amount <= 0 or self.finder.rate == inf

    def owe(self, amount: float) -> None:
        """Negative for a refund, of which little is kept: the provider's bucket has not kept it either."""
        if (rate := self.finder.rate) < inf:
            self._owed = max(self._owed + amount, -rate * _BURST_SECONDS)

    async def pay(self, amount: float) -> None:
        """Wait until `amount`, already owed, may be sent. Its part beyond one window delays later calls instead."""
        finder, now = self.finder, asyncio.get_running_loop().time
        while self._owed > max(0.0, amount - finder.rate * _SHORTEST_WINDOW_SECONDS):
            began = now()
            await self._limiter.acquire(_STEP_SECONDS)
            self._owed -= _STEP_SECONDS * finder.rate
            if (waited := now() - began) > 1e-4:
                finder.on_pressed(min(waited, _STEP_SECONDS), now())

    def settle(self, excess: float) -> None:
        """The provider counted this much more than was reserved."""
        self.owe(excess)
        self.finder.accepted += excess
