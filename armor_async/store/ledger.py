"""Tokens, dollars and time, for one attempt and summed over many."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from operator import attrgetter
from typing import NamedTuple

UNANSWERED = "unanswered"


class Entry(NamedTuple):
    """One attempt, and one row of the journal's `calls` table. Its `subject` is a query, or an answer being scored.

    An unconfirmed attempt may have been billed, and `cost` is the most it could be. `cost` is None without a price.
    `reply` is set where the attempt is replayed. `waited` is the time in the queue before `sent_at`.
    """

    subject: int
    round: int
    role: str
    model: str
    status: str
    confirmed: bool
    cost: float | None
    sent_at: float
    waited: float
    seconds: float = 0.0
    input: int = 0
    cached: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
    key: bytes | None = None
    reply: str | None = None


@dataclass(slots=True)
class Spend:
    """Dollars are None once any part of the sum has no known price."""

    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = 0.0
    unconfirmed_calls: int = 0
    unconfirmed_usd: float | None = 0.0

    def add(self, entry: Entry, calls: int = 1) -> None:
        """`calls` is for an entry that is already a sum."""
        if not entry.confirmed:
            self.unconfirmed_calls += calls
            self.unconfirmed_usd = _plus(self.unconfirmed_usd, entry.cost)
            return
        self.calls += calls
        self.input_tokens += entry.input
        self.cached_tokens += entry.cached
        self.cache_write_tokens += entry.cache_write
        self.output_tokens += entry.output
        self.reasoning_tokens += entry.reasoning
        self.cost_usd = _plus(self.cost_usd, entry.cost)


def _plus(total: float | None, cost: float | None) -> float | None:
    return None if total is None or cost is None else total + cost


@dataclass(slots=True)
class TimedSpend(Spend):
    """`seconds` is time with a call in flight, and `waited_seconds` time with calls only queued."""

    seconds: float = 0.0
    waited_seconds: float = 0.0

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "TimedSpend":
        spend = cls()
        for entry in entries:
            spend.add(entry)
        working = _covered((e.sent_at, e.sent_at + e.seconds) for e in entries)
        elapsed = _covered((e.sent_at - e.waited, e.sent_at + e.seconds) for e in entries)
        spend.seconds, spend.waited_seconds = round(working, 3), round(max(0.0, elapsed - working), 3)
        return spend

    @classmethod
    def sum(cls, parts: Sequence["TimedSpend"]) -> "TimedSpend":
        """Of parts that came one after another."""
        columns = zip(*map(attrgetter(*cls.__match_args__), parts), strict=True)
        return cls(*[None if None in column else round(sum(column), 12) for column in columns])  # type: ignore[arg-type]


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    """Calls of a fan-out overlap, and count once."""
    total, reached = 0.0, -inf
    for start, end in sorted(spans):
        if end > reached:
            total += end - max(start, reached)
            reached = end
    return total
