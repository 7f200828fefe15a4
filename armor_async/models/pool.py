"""The models of one job: a lane for each, one budget and one journal."""

import asyncio
import itertools
import resource
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from armor_async.errors import ConfigError, Interrupted, Stop
from armor_async.models.call import Dimension
from armor_async.models.caller import Caller, Route
from armor_async.models.choice import DEFAULTS, choose_models, sampling_for
from armor_async.models.lanes.lane import Lane
from armor_async.models.lanes.window import Window
from armor_async.models.prices import price_for_cap, price_of, required_price
from armor_async.models.providers import Endpoint, ModelSpec
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.models.providers.endpoint import check_shared_headers
from armor_async.models.providers.extras import extras_for
from armor_async.models.retries import Retrier
from armor_async.models.sender import Sender
from armor_async.models.state import Account, JobState
from armor_async.settings import EVERY_MODEL, ROLE_KINDS, RoleKind, Settings, provider_environment
from armor_async.store.journal import Journal
from armor_async.usage import Usage

DEFAULT_CONCURRENCY = 5000
_FIRST_WINDOW = 512
_FIRST_WINDOW_SELF_HOSTED = 16
_TIMEOUT_SECONDS = 120.0
_LONGEST_TIMEOUT_SECONDS = 900.0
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
    """Construction checks the configuration and sends nothing. Calls are made inside `async with`."""

    def __init__(self, settings: Settings, kinds: Iterable[RoleKind], env: Mapping[str, str] | None = None) -> None:
        env = provider_environment() if env is None else env
        wanted = set(kinds)
        choice = choose_models(settings, [kind for kind in ROLE_KINDS if kind in wanted], env)
        self.settings = settings
        self.notes = choice.notes
        self.journal: Journal | None = None
        self._by_kind: dict[RoleKind, Endpoint] = {}
        self._endpoints: dict[Hashable, Endpoint] = {}
        # A job may use only some of the configured models.
        texts = [text for kind in ROLE_KINDS if (text := settings.spec_for(kind))]
        specs = [*map(ModelSpec.parse, texts), *DEFAULTS]
        self._names = {name for spec in specs for name in (spec.name, spec.model)}
        opened = {spec: self._endpoint(spec, env) for spec in dict.fromkeys(choice.specs.values())}
        for kind, spec in choice.specs.items():
            self._by_kind[kind] = self._endpoints.setdefault(opened[spec].key, opened[spec])
        self._prices = {key: price_of(e.spec, settings.price) for key, e in self._endpoints.items()}
        self._check_settings()
        self._arrivals = itertools.count()
        self._retriers: dict[Hashable, Retrier] = {}
        self.routes: dict[RoleKind, Route] = {}

    def describe(self, kind: RoleKind) -> dict[str, object]:
        """All that a role's replies depend on, prompts aside."""
        endpoint = self._by_kind[kind]
        sampling = sampling_for(self.settings, kind, self_hosted=endpoint.self_hosted)
        return {
            "model": endpoint.spec.name,
            "effort": sampling.effort,
            "temperature": sampling.temperature,
            "seed": sampling.seed,
            "extra_body": endpoint.extras.digest,
        }

    async def __aenter__(self) -> Self:
        """Set `journal` first, for calls to be saved and replayed."""
        settings = self.settings
        for key, endpoint in self._endpoints.items():
            await endpoint.start()
            if settings.max_cost:
                self._prices[key] = await price_for_cap(endpoint, settings.price)
        self.state = JobState(self.journal, settings.max_cost and settings.max_cost / settings.shard_count)
        if settings.max_cost:
            self.state.budget.count_earlier(self._cost_of_unpriced_calls())
        sockets = max(1, _socket_allowance() // len(self._endpoints))
        self._retriers = {key: self._retrier(endpoint, sockets) for key, endpoint in self._endpoints.items()}
        for kind, endpoint in self._by_kind.items():
            sampling = sampling_for(settings, kind, self_hosted=endpoint.self_hosted)
            self.routes[kind] = Route(self._retriers[endpoint.key], sampling, settings.max_tokens or 0)
        self.lanes = [retrier.sender.lane for retrier in self._retriers.values()]
        self.state.on_stop += [lane.stop for lane in self.lanes]
        self._watcher = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *error: object) -> None:
        self._watcher.cancel()
        self.stop(Interrupted("The job has ended."))
        for retrier in self._retriers.values():
            await retrier.aclose()
            await retrier.sender.endpoint.aclose()

    def caller(self, query_id: str, digest: str, *, urgency: int = 1) -> Caller:
        """A lower `urgency`, down to 0, goes ahead of all higher ones. The id must always have the same digest."""
        number, known = self.journal.register(query_id, digest) if self.journal else (0, False)
        entries = self.journal.entries(number) if self.journal and known else []
        return Caller(self.routes, self.state, Account(number, urgency, next(self._arrivals), entries))

    def stop(self, stop: Stop) -> None:
        self.state.stop(stop)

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
        prices = {endpoint.spec.name: self._prices[key] for key, endpoint in self._endpoints.items()}
        total = 0.0
        for entry, _ in self.journal.sums() if self.journal and self.state.spend.cost_usd is None else ():
            if entry.cost is None and (price := prices.get(entry.model)):
                total += price.cost(Usage(entry.input, entry.cached, entry.cache_write, entry.output), False)
        return total

    def _timeout(self, spec: ModelSpec) -> float:
        on_flex = self.settings.tier == "flex" and PROVIDERS[spec.provider].flex
        return self.settings.timeout or (_LONGEST_TIMEOUT_SECONDS if on_flex else _TIMEOUT_SECONDS)

    def _endpoint(self, spec: ModelSpec, env: Mapping[str, str]) -> Endpoint:
        """By default the lane decides when a call is lost, and the endpoint's deadline is only the last resort."""
        timeout = self.settings.timeout or _LONGEST_TIMEOUT_SECONDS
        extras = extras_for(spec, self.settings, self._names)
        return Endpoint(spec, env=env, flex=self.settings.tier == "flex", timeout=timeout, extras=extras)

    def _check_settings(self) -> None:
        check_shared_headers(self._endpoints.values())
        for endpoint in self._endpoints.values():
            if self.settings.max_cost and not PROVIDERS[endpoint.spec.provider].states_cost:
                required_price(endpoint.spec, self.settings.price)
        if EVERY_MODEL in self.settings.price:
            raise ConfigError("--price needs the model's name: --price MODEL=IN,OUT")
        # A misspelt name would leave a limit unenforced.
        if unknown := (self.settings.rpm.keys() | self.settings.tpm.keys()) - self._names - {EVERY_MODEL}:
            raise ConfigError(f"--rpm or --tpm names {', '.join(sorted(unknown))}, which plays no role.")

    def _retrier(self, endpoint: Endpoint, sockets: int) -> Retrier:
        settings, timeout = self.settings, self._timeout(endpoint.spec)
        chosen = settings.concurrency and max(1, settings.concurrency // settings.shard_count)
        most = min(chosen or DEFAULT_CONCURRENCY, endpoint.max_concurrency or sockets, sockets)
        # Scoring has no older queries to put first, so a queue at the server costs it nothing but the risk of timeouts.
        at_once = self._by_kind.keys() == {"verifier"} and not settings.timeout
        start = most if at_once else _FIRST_WINDOW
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
        return Retrier(Sender(endpoint, lane, self._prices[endpoint.key], self.state), self.state, settings)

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
