"""The state that all calls of a job share: what they have cost, and whether the job has stopped."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from armor_async.errors import Stop
from armor_async.models.budget import Budget
from armor_async.store.journal import Journal
from armor_async.store.ledger import Entry, Spend


class Urgency(IntEnum):
    """Calls go in this order. Only usual work shows what one more item of a job would cost."""

    AWAITED = 0
    USUAL = 1
    BACKGROUND = 2


@dataclass(slots=True)
class Account:
    """The attempts made for one subject, in earlier runs too. `saved` has those that can be replayed, by key."""

    subject: int
    urgency: Urgency
    arrival: int
    entries: list[Entry] = field(default_factory=list)
    saved: dict[bytes, Entry] = field(default_factory=dict)
    group: int | None = None  # calls of one group share a prefix, and so a replica


class JobState:
    def __init__(
        self, journal: Journal | None, cap: float | None, spend: Spend | None = None, lasting: bool = False
    ) -> None:
        self.journal = journal
        self.spend = journal.spend() if journal else spend or Spend()
        unconfirmed = self.spend.unconfirmed_usd or 0.0
        if journal:
            self.budget = Budget(cap, journal.known_cost(), unconfirmed)
        else:
            self.budget = Budget(cap, (self.spend.cost_usd or 0.0) + unconfirmed)
        self.under_way: set[asyncio.Task[Any]] = set()
        self.attempts: Counter[str] = Counter()
        self.sent: Counter[Urgency] = Counter()
        self.replayed = 0
        self.finishing = False
        self.lasting = lasting
        self.stopped: Stop | None = None
        self.on_stop: list[Callable[[Stop], None]] = []
        self._stopping = asyncio.Event()

    def post(self, account: Account, ticket: int, entry: Entry | None) -> None:
        if self.journal:
            self.journal.landed(ticket, entry)
        if entry is not None:
            self.spend.add(entry)
            self.sent[account.urgency] += 1
            account.entries.append(entry)
            if entry.key:
                account.saved[entry.key] = entry

    def stop(self, stop: Stop) -> Stop:
        """No call is sent after this. The first reason stands, and is returned to be raised."""
        if self.stopped is None:
            self.stopped = stop
            self._stopping.set()
            for notify in self.on_stop:
                notify(stop)
        return self.stopped.again()

    def give_up(self, stop: Stop) -> Stop:
        """For a lane that cannot go on. In a `lasting` job only the call at hand fails, and the next tries afresh."""
        return stop if self.lasting else self.stop(stop)

    async def sleep(self, seconds: float) -> None:
        """Raises as soon as the job stops."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopping.wait()
        if self.stopped:
            raise self.stopped.again()
