"""The models of one job: a lane for each, one budget and one journal."""

import asyncio
import itertools
import resource
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from pydantic import BaseModel

from armor_async.errors import Interrupted, Stop
from armor_async.models.call import Attempt, Call, Dimension
from armor_async.models.caller import Caller, Route
from armor_async.models.lanes.lane import Lane
from armor_async.models.lanes.window import Window
from armor_async.models.prices import price_for_cap
from armor_async.models.providers import Endpoint, ModelSpec
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.models.retries import Retrier
from armor_async.models.roster import LONGEST_TIMEOUT_SECONDS, Roster
from armor_async.models.sender import Sender
from armor_async.models.state import Account, JobState, Urgency
from armor_async.settings import EVERY_MODEL, RoleKind, Settings
from armor_async.store.journal import Journal
from armor_async.store.ledger import Spend
from armor_async.usage import Usage

DEFAULT_CONCURRENCY = 5000
_FIRST_WINDOW = 512
_FIRST_WINDOW_SELF_HOSTED = 16
_TIMEOUT_SECONDS = 120.0
_WATCH_SECONDS = 0.25
_SPARE_FILES = 40


@dataclass(frozen=True, slots=True)
class LaneStatus:
    """`limits` are per minute: as configured, stated or measured, whichever is lowest."""

    model: str
    in_flight: int
    waiting: int
    waiting_for: str | None
    trouble: str | None
    answered: int
    limits: dict[Dimension, float]


class Models:
    """Calls are made inside `async with`, and with a `journal` they are saved and replayed.

    Without one, `spend` is what was paid before. It counts against the cap, and is added to. When a model cannot go
    on, `lasting` models fail only the calls at hand, and the next ones try afresh.
    """

    def __init__(
        self,
        settings: Settings,
        kinds: Iterable[RoleKind],
        env: Mapping[str, str] | None = None,
        *,
        journal: Journal | None = None,
        spend: Spend | None = None,
        lasting: bool = False,
    ) -> None:
        self.settings = settings
        self.roster = Roster(settings, kinds, env)
        self.journal = journal
        self.state = JobState(journal, settings.own_max_cost, spend, lasting)
        self._arrivals = itertools.count()
        self._retriers: dict[Hashable, Retrier] = {}
        self._routes: dict[RoleKind, Route] = {}

    async def __aenter__(self) -> Self:
        settings, roster = self.settings, self.roster
        for key, endpoint in roster.endpoints.items():
            await endpoint.start()
            if settings.max_cost:
                roster.prices[key] = await price_for_cap(endpoint, settings.price)
        if settings.max_cost:
            self.state.budget.count_earlier(self._cost_of_unpriced_calls())
        sockets = max(1, _socket_allowance() // len(roster.endpoints))
        self._retriers = {key: self._retrier(endpoint, sockets) for key, endpoint in roster.endpoints.items()}
        for kind, endpoint in roster.by_kind.items():
            self._routes[kind] = Route(self._retriers[endpoint.key], roster.sampling(kind), settings.max_tokens or 0)
        self.lanes = [retrier.sender.lane for retrier in self._retriers.values()]
        self.state.on_stop += [lane.stop for lane in self.lanes]
        self._watcher = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *error: object) -> None:
        self._watcher.cancel()
        await self.end_calls()
        for retrier in self._retriers.values():
            await retrier.sender.endpoint.aclose()

    async def end_calls(self) -> None:
        """Those still under way are cut off. Afterwards the ledger is complete."""
        self.stop(Interrupted("The job has ended."))
        tasks = list(self.state.under_way)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for retrier in self._retriers.values():
            await retrier.aclose()

    def caller(self, subject: int = 0, *, urgency: Urgency = Urgency.USUAL, shared: bool = True) -> Caller:
        """`subject` is the journal's number for a query or an answer."""
        entries = self.journal.entries(subject) if self.journal else []
        saved = {entry.key: entry for entry in entries if entry.key}
        return Caller(self._routes, self.state, Account(subject, urgency, next(self._arrivals), entries, saved), shared)

    async def try_once(self, call: Call, kind: RoleKind) -> tuple[Attempt, BaseModel | None]:
        """Goes round the retries, which would wait out an outage."""
        route, account = self._routes[kind], Account(0, Urgency.USUAL, 0)
        return await route.retrier.sender.attempt(route.pending(call, account, 0, route.key(call)))

    def stop(self, stop: Stop) -> Stop:
        """No call is sent after this. The first reason stands, and is returned to be raised."""
        return self.state.stop(stop)

    @property
    def stopped(self) -> Stop | None:
        return self.state.stopped

    async def sleep(self, seconds: float) -> None:
        """Raises as soon as the job stops."""
        await self.state.sleep(seconds)

    @property
    def spend(self) -> Spend:
        return replace(self.state.spend)

    @property
    def spent(self) -> float:
        """The dollars that count against the cap."""
        return self.state.budget.spent

    @property
    def attempts(self) -> Counter[str]:
        """Since these models opened, by status."""
        return self.state.attempts.copy()

    @property
    def sent(self) -> Counter[Urgency]:
        """The attempts that may have been billed since these models opened."""
        return self.state.sent.copy()

    @property
    def replayed(self) -> int:
        return self.state.replayed

    def hindrance(self, kind: RoleKind) -> str:
        """What a call that is late is waiting for."""
        if (route := self._routes.get(kind)) is None:
            return f"the {kind} is still loading"
        return f"{route.model}: {route.retrier.watch() or route.retrier.sender.lane.waiting_for or 'no reply yet'}"

    def status(self) -> list[LaneStatus]:
        found = []
        for retrier in self._retriers.values():
            sender, lane = retrier.sender, retrier.sender.lane
            limits = {name: round(p.finder.limit * 60, 1) for name, p in lane.pacers.items() if p.finder.limit}
            load = lane.in_flight, lane.waiting, lane.waiting_for, retrier.watch(), sender.answered
            found.append(LaneStatus(sender.name, *load, limits))
        return found

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            for retrier in self._retriers.values():
                retrier.watch()
                retrier.sender.lane.end_overdue()

    def _cost_of_unpriced_calls(self) -> float:
        """Earlier runs may have had no price for a model. Their tokens still count against a cap."""
        prices = {endpoint.spec.name: self.roster.prices[key] for key, endpoint in self.roster.endpoints.items()}
        total = 0.0
        for entry, _ in self.journal.sums() if self.journal and self.state.spend.cost_usd is None else ():
            if entry.cost is None and (price := prices.get(entry.model)):
                total += price.cost(Usage(entry.input, entry.cached, entry.cache_write, entry.output), False)
        return total

    def _timeout(self, spec: ModelSpec) -> float:
        on_flex = self.settings.tier == "flex" and PROVIDERS[spec.provider].flex
        return self.settings.timeout or (LONGEST_TIMEOUT_SECONDS if on_flex else _TIMEOUT_SECONDS)

    def _retrier(self, endpoint: Endpoint, sockets: int) -> Retrier:
        settings, timeout = self.settings, self._timeout(endpoint.spec)
        chosen = settings.concurrency and max(1, settings.concurrency // settings.shard_count)
        most = min(chosen or DEFAULT_CONCURRENCY, endpoint.max_concurrency or sockets, sockets)
        # Scoring has no older queries to put first, so a queue at the server costs it nothing but the risk of timeouts.
        kinds = self.roster.by_kind
        scores = kinds.get("verifier") is endpoint if self.state.lasting else all(k.endswith("verifier") for k in kinds)
        start = most if scores and not settings.timeout else _FIRST_WINDOW
        if endpoint.self_hosted:
            start = _FIRST_WINDOW_SELF_HOSTED * endpoint.replicas
        window = Window(chosen or start, most, timeout)
        first, *others = endpoint.quota_use(0, 0, 0, 0)
        limits: dict[Dimension, float | None] = {
            "requests": self._share(settings.rpm, endpoint.spec),
            first: self._share(settings.tpm, endpoint.spec),
            **dict.fromkeys(others),
        }
        lane = Lane(window, self.state.budget, limits, trusts_limits=not endpoint.self_hosted)
        return Retrier(Sender(endpoint, lane, self.roster.prices[endpoint.key], self.state), self.state, settings)

    def _share(self, limits: Mapping[str, float], spec: ModelSpec) -> float | None:
        limit = limits.get(spec.name) or limits.get(spec.model) or limits.get(EVERY_MODEL)
        return limit and limit / self.settings.shard_count


def _socket_allowance() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (65_536, 10_240):  # macOS allows only the second
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed := min(wanted, hard) if hard > 0 else wanted, hard))
                soft = allowed
    # A pool may open a connection while another is coming free.
    return (soft - _SPARE_FILES) * 3 // 4 if soft > 0 else 2**20
