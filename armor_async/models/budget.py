"""The cost cap: a call reserves the most that it can cost before it is sent."""

import asyncio
from math import inf

from armor_async.errors import OutOfBudget

# Short queries finish first, so the mean of the finished ones is low.
_MARGIN = 1.35
_ENOUGH_FINISHED = 20
# A kill leaves the reservations in flight on the ledger. Each may take a part of what is left of a quarter of the cap,
# which comes to 10%, 6%, 3.6%, 2.2% and 2% for five in a row.
_SHARE_FOR_KILLS, _PART_FOR_ONE_KILL, _LEAST_SHARE_IN_FLIGHT = 0.25, 0.4, 0.02


class Budget:
    """`spent` includes earlier runs, and the `unconfirmed` calls at the most that they can have cost."""

    def __init__(self, cap: float | None, spent: float, unconfirmed: float | None = None) -> None:
        """`unconfirmed` is None without a journal, where a kill leaves nothing behind."""
        self.cap = inf if cap is None else cap
        self.spent = spent
        self.unconfirmed = unconfirmed or 0.0
        self._most_reserved = inf
        if unconfirmed is not None:
            for_this_run = (self.cap * _SHARE_FOR_KILLS - unconfirmed) * _PART_FOR_ONE_KILL
            self._most_reserved = max(for_this_run, self.cap * _LEAST_SHARE_IN_FLIGHT)
        self._reserved = 0.0
        self._holders = 0
        self._released = asyncio.Event()
        self._spent_before = spent
        self._calls = 0
        self._last_ceiling = 0.0
        self._active_cost = 0.0
        self._finished_cost = 0.0
        self._finished = 0

    def count_earlier(self, cost: float) -> None:
        self.spent += cost
        self._spent_before += cost

    def covers(self, ceiling: float) -> bool:
        reserved = self._reserved + ceiling
        return self.spent + reserved <= self.cap and (reserved <= self._most_reserved or not self._holders)

    async def until_covered(self, ceiling: float) -> None:
        while not self.covers(ceiling):
            if not self._holders:
                used = f"${self.spent - self.unconfirmed:.4f} of ${self.cap:.4f} is spent"
                if self.unconfirmed:
                    used += f", ${self.unconfirmed:.4f} is reserved for unanswered calls that may have been billed"
                raise OutOfBudget(
                    f"Stopped at the cost cap: {used}, and the next call could "
                    f"cost ${ceiling:.4f}. Run again with a higher --max-cost to go on."
                )
            self._released.clear()
            await self._released.wait()

    def reserve(self, ceiling: float) -> None:
        self._holders += 1
        self._reserved += ceiling
        self._last_ceiling = ceiling

    def release(self, ceiling: float, cost: float = 0.0, *, confirmed: bool = True) -> None:
        self._holders -= 1
        self._reserved = self._reserved - ceiling if self._holders else 0.0
        if cost:
            self.spent += cost
            self._active_cost += cost
            self._calls += 1
            self.unconfirmed += 0.0 if confirmed else cost
        self._released.set()

    def on_finished(self, cost: float, *, typical: bool = True) -> None:
        """One item of work has ended, having cost this much in this run. Only a `typical` one is learnt from."""
        self._active_cost -= cost
        if cost and typical:
            self._finished_cost += cost
            self._finished += 1

    def affords_another(self, active: int, calls_each: int) -> bool:
        """Whether the money would see one more item to its end, so that the cap leaves few half-paid ones."""
        if self.cap == inf or not active:
            return True
        if self._finished >= _ENOUGH_FINISHED:
            each = _MARGIN * self._finished_cost / self._finished
        elif self._calls:
            each = _MARGIN * calls_each * (self.spent - self._spent_before) / self._calls
        elif self._last_ceiling:
            each = calls_each * self._last_ceiling
        else:
            return not self._holders and active < 2  # nothing is known yet, unless calls are free
        to_come = max(active * each - self._active_cost, active * each / 4)
        return self.spent + to_come + each <= self.cap
