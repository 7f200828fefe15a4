"""How many calls a server should hold, and which of them it has lost. No clock and no I/O.

Latency cannot tell a slow server from a crowded one, but the order of replies can. A server starts its calls in the
order they came, so when it answers one, every earlier call that is still open is being served too. The window is a
small multiple of the most calls seen served at once. The rest wait in our own queue, where older queries go first.
"""

from asyncio import Task
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

_GAIN = 2
# For a server that was serving nearly the whole window, and so has shown no limit.
_GAIN_IF_UNCROWDED = 4
# Shares of the timeout: a queue that is not worth avoiding, and a latency up to which a server may be given more.
_HARMLESS_WAIT = 1 / 60
_AFFORDABLE_LATENCY = 1 / 10
_REPLIES_PER_REVIEW = 8
# Slow replies and lost calls time out at any load. More than this share of calls is taken for overload.
_MOST_TIMEOUTS = 0.25
_TIMEOUTS_TO_HOLD_A_CUT = 3


@dataclass(slots=True)
class Flight:
    """`since` is when it was sent, or when the server last answered a call just ahead of it."""

    number: int
    sent_at: float
    since: float
    task: Task[Any] | None = None
    overdue: bool = False


class Window:
    def __init__(self, start: int, most: int, timeout: float) -> None:
        self.size = min(start, most)
        self.timeout = timeout
        self.flights: list[Flight] = []
        self._numbers: list[int] = []
        self._sent = 0
        self._most = most
        self._fastest = inf
        self._replies: deque[float] = deque()
        self._served = self._served_before = 0
        self._reviewed_at = -inf
        self._load_at_review = 0
        self._unreviewed = 0
        self._answered = self._timeouts = 0.0
        self._cut_at = -inf

    def enter(self, now: float) -> Flight:
        self._sent += 1
        self._numbers.append(self._sent)
        self.flights.append(flight := Flight(self._sent, now, now))
        return flight

    def leave(self, flight: Flight) -> None:
        place = bisect_left(self._numbers, flight.number)
        del self._numbers[place], self.flights[place]
        if place < len(self.flights) and flight.since > self.flights[place].since:
            self.flights[place].since = flight.since

    def overdue(self, now: float) -> Iterator[Flight]:
        """A call is not lost while the server is still answering those sent before it."""
        for flight in self.flights:
            if now - flight.since < self.timeout:
                return
            yield flight

    def on_reply(self, flight: Flight, now: float) -> None:
        flight.since, seconds, replies = now, now - flight.sent_at, self._replies
        if seconds < self._fastest or self.size <= _GAIN:  # with next to no load, a slow reply is the server's pace
            self._fastest = seconds
        # Replies closer together than the fastest call were served at once too.
        span = max(self._fastest, self.timeout * _HARMLESS_WAIT)
        replies.append(now)
        while replies[0] < now - span:
            replies.popleft()
        served = bisect_left(self._numbers, flight.number) + len(replies)
        self._served = max(self._served, served)
        if served * _GAIN > self.size < self._most:
            self._grow(served, seconds, now)
        self._unreviewed += 1
        if self._unreviewed >= _REPLIES_PER_REVIEW and now - self._reviewed_at >= span:
            self._review(now)

    def on_timeout(self, now: float) -> None:
        """For servers that do not serve in order. After a cut is held, the window has one timeout to grow again."""
        self._timeouts += 1
        answered = self._answered + self._unreviewed
        overloaded = self._timeouts > _MOST_TIMEOUTS * (self._timeouts + answered)
        if overloaded and now - self._cut_at > (_TIMEOUTS_TO_HOLD_A_CUT + 1) * self.timeout:
            self._cut_at = now
            self.size = max(1, int(min(self.size, answered or len(self.flights)) / 2))

    def _grow(self, served: int, seconds: float, now: float) -> None:
        if now - self._cut_at > _TIMEOUTS_TO_HOLD_A_CUT * self.timeout:
            gain = _GAIN_IF_UNCROWDED if served >= 0.75 * self.size else _GAIN
            # A server that batches serves every call at once, and each more slowly.
            affordable = max(self.timeout * _AFFORDABLE_LATENCY, self._fastest * _GAIN_IF_UNCROWDED)
            wanted = served * (gain if seconds * gain <= affordable else affordable / seconds)
            self.size = min(self._most, max(self.size, int(wanted)))

    def _review(self, now: float) -> None:
        load, enough = len(self.flights), _GAIN * max(self._served, self._served_before)
        if enough < min(load, self._load_at_review):  # a window that is not in use has proved nothing
            self.size = min(self.size, enough)
        kept = 0.5 ** ((now - self._reviewed_at) / self.timeout * 1.5)
        self._answered, self._timeouts = self._answered * kept + self._unreviewed, self._timeouts * kept
        self._served, self._served_before = 0, self._served
        self._reviewed_at, self._load_at_review, self._unreviewed = now, load, 0
