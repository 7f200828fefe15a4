"""The models that a job will ask, checked before anything is sent or written."""

from collections.abc import Hashable, Iterable, Mapping
from typing import get_args

from armor_async.errors import ConfigError
from armor_async.models.choice import DEFAULTS, choose_models, sampling_for
from armor_async.models.prices import price_of, required_price
from armor_async.models.providers import Endpoint, ModelSpec, Sampling
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.models.providers.endpoint import check_shared_headers
from armor_async.models.providers.extras import extras_for
from armor_async.settings import EVERY_MODEL, RoleKind, Settings, provider_environment

LONGEST_TIMEOUT_SECONDS = 900.0


class Roster:
    """Raises ConfigError. Roles that have one model at one address share an endpoint."""

    def __init__(self, settings: Settings, kinds: Iterable[RoleKind], env: Mapping[str, str] | None = None) -> None:
        env = provider_environment() if env is None else env
        wanted, every = set(kinds), get_args(RoleKind)
        if "verifier" in wanted and settings.fallback_verifier:
            wanted.add("fallback_verifier")
        choice = choose_models(settings, [kind for kind in every if kind in wanted], env)
        self.settings = settings
        self.notes = choice.notes
        self.by_kind: dict[RoleKind, Endpoint] = {}
        self.endpoints: dict[Hashable, Endpoint] = {}
        # A job may use only some of the configured models.
        texts = [text for kind in every if (text := settings.spec_for(kind))]
        specs = [*map(ModelSpec.parse, texts), *DEFAULTS]
        self._names = {name for spec in specs for name in (spec.name, spec.model)}
        opened = {spec: self._endpoint(spec, env) for spec in dict.fromkeys(choice.specs.values())}
        for kind, spec in choice.specs.items():
            self.by_kind[kind] = self.endpoints.setdefault(opened[spec].key, opened[spec])
        self.prices = {key: price_of(e.spec, settings.price) for key, e in self.endpoints.items()}
        self._check_settings()

    def sampling(self, kind: RoleKind) -> Sampling:
        return sampling_for(self.settings, kind, self_hosted=self.by_kind[kind].self_hosted)

    def describe(self, kind: RoleKind) -> dict[str, object]:
        """All that a role's replies depend on, prompts aside."""
        endpoint, sampling = self.by_kind[kind], self.sampling(kind)
        return {
            "model": endpoint.spec.name,
            "effort": sampling.effort,
            "temperature": sampling.temperature,
            "seed": sampling.seed,
            "extra_body": endpoint.extras.digest,
        }

    def _endpoint(self, spec: ModelSpec, env: Mapping[str, str]) -> Endpoint:
        """By default the lane decides when a call is lost, and the endpoint's deadline is only the last resort."""
        timeout = self.settings.timeout or LONGEST_TIMEOUT_SECONDS
        extras = extras_for(spec, self.settings, self._names)
        return Endpoint(spec, env=env, flex=self.settings.tier == "flex", timeout=timeout, extras=extras)

    def _check_settings(self) -> None:
        check_shared_headers(self.endpoints.values())
        for endpoint in self.endpoints.values():
            if self.settings.max_cost and not PROVIDERS[endpoint.spec.provider].states_cost:
                required_price(endpoint.spec, self.settings.price)
        if EVERY_MODEL in self.settings.price:
            raise ConfigError("--price needs the model's name: --price MODEL=IN,OUT")
        # A misspelt name would leave a limit unenforced.
        if unknown := (self.settings.rpm.keys() | self.settings.tpm.keys()) - self._names - {EVERY_MODEL}:
            raise ConfigError(f"--rpm or --tpm names {', '.join(sorted(unknown))}, which plays no role.")
