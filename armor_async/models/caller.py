"""The one way to ask a model. A call that is saved, or under way, is not paid for again."""

import asyncio
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

import orjson
from pydantic import BaseModel, ValidationError

from armor_async.errors import CallError, CallFailed, Interrupted, Refused, Stop
from armor_async.models.call import Call, Status
from armor_async.models.providers import Sampling
from armor_async.models.retries import Retrier
from armor_async.models.sender import PendingCall
from armor_async.models.state import Account, JobState, Urgency
from armor_async.settings import RoleKind
from armor_async.store import format1
from armor_async.store.ledger import Entry

_BYTES_PER_TOKEN = 4
_KEY_BYTES = 12

Outcome = BaseModel | CallError


class Route:
    """The model and sampling settings of one kind of role."""

    def __init__(self, retrier: Retrier, sampling: Sampling, least_max_tokens: int) -> None:
        self.retrier = retrier
        self.sampling = sampling
        self.model = retrier.sender.name
        self._least_max_tokens = least_max_tokens
        self._settings = sampling.effort, sampling.temperature, sampling.seed
        self._fingerprint = orjson.dumps([self.model, *self._settings])

    def key(self, call: Call) -> bytes:
        """It leaves out the schema, output cap, tier, timeout and URL, so that changing them costs nothing."""
        return sha256(self._fingerprint + call.identity).digest()[:_KEY_BYTES]

    def format1_key(self, call: Call, round: int) -> bytes:
        text = "".join((call.system, "\0", *call.shared, call.rest))
        return format1.call_key(call.role, self.model, self._settings, round, call.sample, text)

    def pending(self, call: Call, account: Account, round: int, key: bytes) -> PendingCall:
        call.max_tokens = max(call.max_tokens, self._least_max_tokens)
        size = 0
        for part in (call.system, *call.shared, call.rest):
            size += len(part) if part.isascii() else len(part.encode())
        return PendingCall(call, self.sampling, account, round, size, key)

    def caches(self, call: Call) -> bool:
        """Whether the text that this call shares with its siblings is long enough for the provider to cache."""
        minimum = self.retrier.sender.endpoint.cache_minimum
        if minimum is None or not call.shared:
            return False
        return len(call.system) + sum(map(len, call.shared)) >= minimum * _BYTES_PER_TOKEN


@dataclass(slots=True, eq=False)
class _Flight:
    pending: PendingCall
    task: asyncio.Task[Outcome | Stop]
    waiters: int = 0


class Caller:
    """Asks about one subject: a query, or an answer being scored. Use it as a context manager around that work.

    Unless it is `shared` by several pieces of work, only the calls of a fan-out can be joined while under way.
    """

    def __init__(
        self, routes: Mapping[RoleKind, Route], state: JobState, account: Account, shared: bool = True
    ) -> None:
        self._shared = shared
        self._routes = routes
        self._state = state
        self._account = account
        self._flights: dict[bytes, _Flight] = {}
        self._used: set[bytes] | None = None
        self._unreplayed = set(account.saved)
        self._has_format1 = any(len(key) == format1.KEY_BYTES for key in account.saved)
        self._settled = len(account.entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.settle()

    def settle(self) -> float | None:
        """Ends a piece of work, and gives the dollars paid since the last one ended. None without a price."""
        entries = self._account.entries
        costs, self._settled = [entry.cost for entry in entries[self._settled :]], len(entries)
        paid = sum(filter(None, costs), 0.0)
        self._state.budget.on_finished(paid, typical=self._account.urgency is Urgency.USUAL)
        return None if None in costs else paid

    def fork(self) -> Self:
        """Shares every reply, and has as its `entries` only those that it used, whoever paid for them."""
        forked = copy(self)
        forked._used = set()
        return forked

    def entries(self) -> list[Entry]:
        return [entry for entry in self._account.entries if self._used is None or entry.key in self._used]

    def has(self, kind: RoleKind) -> bool:
        return kind in self._routes

    def saved(self, call: Call, kind: RoleKind, round: int) -> Outcome | None:
        route = self._routes[kind]
        return self._recall(route, call, round, route.key(call))

    async def ask(self, call: Call, kind: RoleKind, round: int) -> BaseModel:
        """Raises Refused, CallFailed or Stop."""
        route = self._routes[kind]
        outcome: Outcome | None
        if self._shared:
            (outcome,) = await self._ask_together([call], route, round)
        elif (outcome := self._recall(route, call, round, key := route.key(call))) is None:
            return await route.retrier.obtain(route.pending(call, self._account, round, key))  # with no task to make
        if isinstance(outcome, CallError):
            raise outcome.again()
        return outcome

    async def ask_all(self, calls: Sequence[Call], kind: RoleKind, round: int) -> list[Outcome]:
        """In order. Raises only Stop, and only when every call has ended."""
        route = self._routes[kind]
        if len(calls) < 2 or not route.caches(calls[0]):
            return await self._ask_together(calls, route, round)
        # A cache entry exists only once a first reply has come.
        first = next((n for n, call in enumerate(calls) if self.saved(call, kind, round) is None), 0)
        (lead,) = await self._ask_together([calls[first]], route, round)
        if isinstance(lead, CallFailed):
            return [self.saved(call, kind, round) or lead for call in calls]
        rest = await self._ask_together([*calls[:first], *calls[first + 1 :]], route, round)
        return [*rest[:first], lead, *rest[first:]]

    async def _ask_together(self, calls: Sequence[Call], route: Route, round: int) -> list[Outcome]:
        found: list[Outcome | _Flight] = []
        flights = []
        for call in calls:
            key = route.key(call)
            if (one := self._recall(route, call, round, key)) is None:
                flights.append(self._join(route, call, round, key))
            found.append(flights[-1] if one is None else one)
        try:
            if flights and self._account.urgency is Urgency.AWAITED:  # only this is cancelled while its job goes on
                await asyncio.wait([flight.task for flight in flights])
            for flight in flights:
                if not flight.task.done():
                    await flight.task
        finally:
            for flight in flights:
                flight.waiters -= 1
                if not flight.waiters and not flight.task.done():
                    self._abandon(flight)
        return [_outcome_of(one.task) if isinstance(one, _Flight) else one for one in found]

    def _recall(self, route: Route, call: Call, round: int, key: bytes) -> Outcome | None:
        saved = self._account.saved
        if self._has_format1 and key not in saved:
            # It filed a verdict under the round that first asked for it.
            rounds = range(round, -1, -1) if call.role in format1.JUDGING_ROLES else (round,)
            key = next((old for n in rounds if (old := route.format1_key(call, n)) in saved), key)
        if self._used is not None:
            self._used.add(key)
        if (entry := saved.get(key)) is None:
            return None
        if key in self._unreplayed:
            self._unreplayed.remove(key)
            self._state.replayed += 1
        if entry.status == Status.REFUSED:
            return Refused(entry.status, f"{call.role} on {route.model}: {entry.reply or entry.status}")
        try:
            return call.reply.model_validate_json(entry.reply or "")
        except ValidationError:  # a later release asks the role for more
            return None

    def _join(self, route: Route, call: Call, round: int, key: bytes) -> _Flight:
        if (flight := self._flights.get(key)) is None:
            pending = route.pending(call, self._account, round, key)
            flight = self._flights[key] = _Flight(pending, asyncio.create_task(self._obtain(route, pending, key)))
            self._state.under_way.add(flight.task)
        flight.waiters += 1
        flight.pending.abandoned = False
        return flight

    async def _obtain(self, route: Route, pending: PendingCall, key: bytes) -> Outcome | Stop:
        try:
            return await route.retrier.obtain(pending)
        except (CallError, Stop) as error:
            return error.again()  # a copy, as the traceback would keep the prompt alive
        finally:
            if (flight := self._flights.get(key)) and flight.pending is pending:
                self._forget(flight)

    def _abandon(self, flight: _Flight) -> None:
        """A call that was sent goes on, so that its reply is kept. One that is only queued is never paid for."""
        flight.pending.abandoned = True
        if not flight.pending.in_flight:
            self._forget(flight)
            flight.task.cancel()

    def _forget(self, flight: _Flight) -> None:
        self._flights.pop(flight.pending.key or b"", None)
        self._state.under_way.discard(flight.task)


def _outcome_of(task: asyncio.Task[Outcome | Stop]) -> Outcome:
    outcome = Interrupted("The job has ended.") if task.cancelled() else task.result()
    if isinstance(outcome, Stop):
        raise outcome.again()
    return outcome
