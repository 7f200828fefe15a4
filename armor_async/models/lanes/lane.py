"""The queue in front of one model at one endpoint."""

import asyncio
import heapq
import itertools
from collections.abc import Mapping
from math import inf
from time import monotonic
from typing import NamedTuple

from armor_async.errors import Stop
from armor_async.models.budget import Budget
from armor_async.models.call import Attempt, Dimension, Status
from armor_async.models.lanes.pacer import Pacer
from armor_async.models.lanes.rate import Mark
from armor_async.models.lanes.window import Window

Rank = tuple[int, ...]
Use = Mapping[Dimension, float]

PROBE_RANK: Rank = (-1,)
_FIRST_REQUESTS_PER_SECOND = 200


class Slot(NamedTuple):
    """Leave to send one call, with its quota and money reserved."""

    use: Use
    ceiling: float
    marks: dict[Dimension, Mark]
    granted_at: float


class _Waiter(NamedTuple):
    rank: Rank
    arrival: int
    use: Use
    ceiling: float
    granted: asyncio.Future[Slot]


class Lane:
    """Calls go in order of rank, lowest first, when the window, the budget and every quota allow."""

    def __init__(self, window: Window, budget: Budget, limits: Mapping[Dimension, float | None]) -> None:
        self.window = window
        self.pacers = {
            dimension: Pacer(_FIRST_REQUESTS_PER_SECOND if dimension == "requests" else inf, limit)
            for dimension, limit in limits.items()
        }
        self.in_flight = 0
        self.held_by: str | None = None
        self._paused_for: str | None = None
        self._granting = False
        self._budget = budget
        self._queue: list[_Waiter] = []
        self._arrivals = itertools.count()
        self._changed = asyncio.Event()
        self._stated: Use | None = None
        self._stop: Stop | None = None
        self._dispatcher = asyncio.create_task(self._dispatch())

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @property
    def waiting_for(self) -> str | None:
        return self._paused_for or (self.held_by if self._queue else None)

    def too_large(self, use: Use) -> str | None:
        for dimension, amount in use.items():
            if dimension != "requests" and amount > (most := self.pacers[dimension].largest_call):
                return f"the call needs about {amount:,.0f} {dimension}, and the quota is {most:,.0f} a minute"
        return None

    async def enter(self, rank: Rank, use: Use, ceiling: float) -> Slot:
        if self._stop:
            raise self._stop.again()
        if self._is_open(use, ceiling):
            for dimension, amount in use.items():
                self.pacers[dimension].owe(amount)
            return self._slot(use, ceiling)
        granted: asyncio.Future[Slot] = self._dispatcher.get_loop().create_future()
        heapq.heappush(self._queue, _Waiter(rank, next(self._arrivals), use, ceiling, granted))
        self._changed.set()
        try:
            return await granted
        except asyncio.CancelledError:
            if granted.done() and not granted.cancelled() and not granted.exception():
                self.leave(granted.result(), 0.0)
            raise

    def leave(self, slot: Slot, cost: float) -> None:
        self.in_flight -= 1
        self._budget.release(slot.ceiling, cost)
        if self._queue:
            self._changed.set()

    def learn(self, slot: Slot, attempt: Attempt, used: Use | None, now: float) -> None:
        """`used` is what the provider counted against its token quotas, if it said."""
        if attempt.status is Status.RATE_LIMITED:
            dimension = attempt.exceeded if attempt.exceeded in self.pacers else "requests"
            self.pacers[dimension].finder.on_rejected(slot.marks[dimension], slot.use[dimension], now)
        elif attempt.status is Status.TIMEOUT:
            self.window.on_timeout(slot.granted_at, now, self.in_flight)
        elif used is not None:
            for dimension, amount in used.items():
                self.pacers[dimension].settle(amount - slot.use[dimension])
        if attempt.status is Status.OK:
            self.window.on_reply(slot.granted_at, now)
        if attempt.limits and attempt.limits is not self._stated:
            self._stated = attempt.limits
            for dimension, per_minute in attempt.limits.items():
                if dimension in self.pacers and per_minute > 0:
                    self.pacers[dimension].finder.on_stated(per_minute / 60)

    def pause(self, reason: str | None) -> None:
        """While there is a reason, only probes go."""
        self._paused_for = reason
        self._changed.set()

    def stop(self, stop: Stop) -> None:
        """Send nothing more. Calls in flight are left to end."""
        self._stop = stop
        self._dispatcher.cancel()
        for waiter in self._queue:
            if not waiter.granted.done():
                waiter.granted.set_exception(stop.again())
        self._queue.clear()

    def _is_open(self, use: Use, ceiling: float) -> bool:
        """Whether a call has nothing to wait for, and can be spared the queue."""
        if self._queue or self._granting or self._paused_for or self.in_flight >= self.window.size:
            return False
        for dimension, amount in use.items():
            if not self.pacers[dimension].has_paid_for(amount):
                return False
        return self._budget.covers(ceiling)

    def _slot(self, use: Use, ceiling: float) -> Slot:
        now = monotonic()
        self.in_flight += 1
        self._budget.reserve(ceiling)
        return Slot(use, ceiling, {d: self.pacers[d].mark(amount, now) for d, amount in use.items()}, now)

    async def _dispatch(self) -> None:
        queue = self._queue
        while True:
            if queue and self.in_flight < self.window.size and (not self._paused_for or queue[0].rank == PROBE_RANK):
                self._granting = True
                await self._grant(heapq.heappop(queue))
                self._granting = False
                continue
            if queue and not self._paused_for:
                self.held_by = "concurrency"
            self._changed.clear()
            await self._changed.wait()

    async def _grant(self, waiter: _Waiter) -> None:
        _, _, use, ceiling, granted = waiter
        if granted.done():
            return
        try:
            for dimension, amount in use.items():
                self.pacers[dimension].owe(amount)
            for dimension, amount in use.items():
                self.held_by = dimension
                await self.pacers[dimension].pay(amount)
            self.held_by = "cost cap"
            await self._budget.until_covered(ceiling)
        except (Stop, asyncio.CancelledError) as error:
            if not granted.done():
                granted.set_exception(self._stop.again() if self._stop else error)
            if isinstance(error, Stop):
                return
            raise
        if not granted.done():
            granted.set_result(self._slot(use, ceiling))
