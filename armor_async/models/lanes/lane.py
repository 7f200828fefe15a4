"""The queue in front of one model at one endpoint."""

import asyncio
import heapq
import itertools
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from armor_async.errors import Stop
from armor_async.models.budget import Budget
from armor_async.models.call import Attempt, Dimension, Status
from armor_async.models.lanes.pacer import Pacer
from armor_async.models.lanes.rate import Mark
from armor_async.models.lanes.window import Flight, Window

Rank = tuple[int, ...]
Use = Mapping[Dimension, float]

PROBE_RANK: Rank = (-1,)
_FIRST_REQUESTS_PER_SECOND = 200
# A call in flight is held in memory about three times: as text, as JSON and in the transport.
_MOST_BYTES_IN_FLIGHT = 64 * 2**20


class Slot(NamedTuple):
    """Leave to send one call, with its quota and money reserved."""

    use: Use
    ceiling: float
    size: int
    marks: dict[Dimension, Mark]
    flight: Flight


class _Waiter(NamedTuple):
    rank: Rank
    arrival: int
    use: Use
    ceiling: float
    size: int
    granted: asyncio.Future[Slot]


class Lane:
    """Calls go in order of rank, lowest first, when the window, the budget and every quota allow."""

    def __init__(
        self, window: Window, budget: Budget, limits: Mapping[Dimension, float | None], *, trusts_limits: bool = True
    ) -> None:
        """Without `trusts_limits`, a stated limit may be for a second and not a minute, and is only where to start."""
        self.now = asyncio.get_running_loop().time
        self.window = window
        self.pacers = {
            dimension: Pacer(_FIRST_REQUESTS_PER_SECOND if dimension == "requests" else inf, limit)
            for dimension, limit in limits.items()
        }
        self.in_flight = 0
        self.held_by: str | None = None
        self.bytes_waiting = 0
        self._bytes_in_flight = 0
        self._trusts_limits = trusts_limits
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

    async def enter(self, rank: Rank, use: Use, ceiling: float, size: int) -> Slot:
        """`ceiling` is the most that the call can cost, and `size` its bytes."""
        if self._stop:
            raise self._stop.again()
        if self._is_open(use, ceiling):
            for dimension, amount in use.items():
                self.pacers[dimension].owe(amount)
            return self._slot(use, ceiling, size)
        granted: asyncio.Future[Slot] = self._dispatcher.get_loop().create_future()
        heapq.heappush(self._queue, _Waiter(rank, next(self._arrivals), use, ceiling, size, granted))
        self._changed.set()
        self.bytes_waiting += size
        try:
            return await granted
        except asyncio.CancelledError:
            if granted.done() and not granted.cancelled() and not granted.exception():
                self.leave(granted.result(), 0.0)
            raise
        finally:
            self.bytes_waiting -= size

    def leave(self, slot: Slot, cost: float, *, confirmed: bool = True) -> None:
        self.in_flight -= 1
        self._bytes_in_flight -= slot.size
        self.window.leave(slot.flight)
        self._budget.release(slot.ceiling, cost, confirmed=confirmed)
        if self._queue:
            self._changed.set()

    def learn(self, slot: Slot, attempt: Attempt, used: Use | None, *, outsize: bool = False) -> None:
        """`used` is what the provider counted against its token quotas, if it said.

        An `outsize` call may be refused for its size alone, which says nothing of the rate.
        """
        if attempt.status is Status.RATE_LIMITED:
            exceeded = None if outsize else attempt.exceeded if attempt.exceeded in self.pacers else "requests"
            for dimension, amount in slot.use.items():
                pacer = self.pacers[dimension]
                if dimension == exceeded:
                    pacer.finder.on_refused(slot.marks[dimension], amount, self.now())
                elif dimension != "requests":
                    pacer.settle(-amount)
        elif attempt.status is Status.TIMEOUT:
            self.window.on_timeout(self.now())
        elif used is not None:
            for dimension, amount in used.items():
                self.pacers[dimension].settle(amount - slot.use[dimension])
        if attempt.status is Status.OK:
            self.window.on_reply(slot.flight, self.now())
        if attempt.limits and attempt.limits != self._stated:
            self._stated = attempt.limits
            for dimension, per_minute in attempt.limits.items():
                if dimension in self.pacers and per_minute > 0:
                    finder = self.pacers[dimension].finder
                    (finder.on_stated if self._trusts_limits else finder.on_hinted)(per_minute / 60)

    def end_overdue(self) -> None:
        now = self.now()
        for flight in self.window.overdue(now):
            if flight.task and not flight.overdue:
                flight.overdue = True
                flight.task.cancel()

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
        if self._queue or self._granting or self._paused_for or not self._has_room():
            return False
        for dimension, amount in use.items():
            if not self.pacers[dimension].has_paid_for(amount):
                return False
        return self._budget.covers(ceiling)

    def _has_room(self) -> bool:
        return self.in_flight < self.window.size and self._bytes_in_flight < _MOST_BYTES_IN_FLIGHT

    def _slot(self, use: Use, ceiling: float, size: int) -> Slot:
        now = self.now()
        self.in_flight += 1
        self._bytes_in_flight += size
        self._budget.reserve(ceiling)
        marks = {dimension: self.pacers[dimension].finder.on_sent(amount, now) for dimension, amount in use.items()}
        return Slot(use, ceiling, size, marks, self.window.enter(now))

    async def _dispatch(self) -> None:
        queue = self._queue
        while True:
            if queue and self._has_room() and (not self._paused_for or queue[0].rank == PROBE_RANK):
                self._granting = True
                await self._grant(heapq.heappop(queue))
                self._granting = False
                continue
            if queue and not self._paused_for:
                self.held_by = "concurrency"
            self._changed.clear()
            await self._changed.wait()

    async def _grant(self, waiter: _Waiter) -> None:
        _, _, use, ceiling, size, granted = waiter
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
            granted.set_result(self._slot(use, ceiling, size))
