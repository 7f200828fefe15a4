"""One model. A request that was turned down unbilled is put right, or given to another replica, and sent again."""

from asyncio import CancelledError
from collections import deque
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

import httpx

from armor_async.errors import ConfigError
from armor_async.log import logger
from armor_async.models.call import Attempt, Call, Dimension, Status
from armor_async.models.providers import ollama
from armor_async.models.providers.access import Access, on_this_machine
from armor_async.models.providers.anthropic import AnthropicWire
from armor_async.models.providers.caps import Caps
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.models.providers.extras import Extras
from armor_async.models.providers.gemini import GeminiWire
from armor_async.models.providers.local import LocalTransport
from armor_async.models.providers.openai import OpenAIWire
from armor_async.models.providers.parameters import Without, change_for, suspects
from armor_async.models.providers.replicas import Replicas
from armor_async.models.providers.server import Outcome, Server
from armor_async.models.providers.spec import ModelSpec, Sampling
from armor_async.models.providers.traits import traits_of
from armor_async.models.providers.transport import FastTransport
from armor_async.models.providers.wire import Wire

_WIRES: dict[str, type[Wire]] = {"openai": OpenAIWire, "gemini": GeminiWire, "anthropic": AnthropicWire}
_MOST_CORRECTIONS = 32
_ACCEPTED = frozenset({Status.OK, Status.CUT_OFF, Status.UNREADABLE, Status.REFUSED})
# Any replica would say the same of this call.
_ABOUT_THE_CALL = _ACCEPTED | {Status.TOO_LONG, Status.REJECTED}
_MAYBE_BILLED = frozenset({Status.DROPPED, Status.TIMEOUT})


class Endpoint:
    def __init__(
        self,
        spec: ModelSpec,
        *,
        env: Mapping[str, str],
        flex: bool,
        timeout: float,
        extras: Extras | None = None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        provider, traits = PROVIDERS[spec.provider].serving(spec.model), traits_of(spec.model)
        in_process = spec.provider == "local"
        self.spec = spec
        self.extras = extras or Extras()
        self.access = Access(spec, provider, env, self.extras.headers)
        self.flex = flex and provider.flex
        self.self_hosted = provider.self_hosted
        self.max_concurrency = 1 if in_process else traits.max_concurrency
        self.cache_minimum = traits.cache_minimum if provider.prefix_cache else None
        self.caps = Caps()
        tier = self.extras.body.get("service_tier", self.extras.body.get("serviceTier", "default"))
        self.may_bill_priority = not provider.self_hosted and str(tier).lower() not in ("default", "standard", "flex")
        self._quota = provider.quota
        self._wire = _WIRES[provider.wire](provider, spec.model, traits, self.flex, self.extras.body)
        self._without: Without = frozenset()
        self._said: set[str] = set()

        transport = transport or (LocalTransport(spec.model, timeout) if in_process else None)
        self._servers = [
            Server(base, self.access, self._wire, transport or FastTransport(base, env, timeout), timeout)
            for base in self.access.bases
        ]
        self.replicas = len(self._servers)
        self._replicas = Replicas(self.replicas)
        self.key = (spec.name, ",".join(server.address for server in self._servers))

    async def start(self) -> None:
        server, credential = self._servers[0], self.access.credential
        if isinstance(server.transport, LocalTransport):
            await server.transport.load()
        await credential.keep_fresh()
        if credential.trouble:
            raise ConfigError(f"{self.spec.name} {server.without_credential().detail}{credential.or_else}")

    async def aclose(self) -> None:
        for server in self._servers:
            await server.transport.aclose()

    async def get(self, path: str) -> Any:
        return await self._servers[0].get(path)

    def quota_use(
        self, input_tokens: int, cached_tokens: int, output_tokens: int, max_tokens: int
    ) -> dict[Dimension, int]:
        """What a call takes from each token quota, as the provider counts. A user's limit applies to the first."""
        return self._quota(input_tokens, cached_tokens, output_tokens, max_tokens)

    async def send(self, call: Call, sampling: Sampling, group: Hashable = None) -> Attempt:
        """At most one request is billed. A `group`'s calls stay on one replica. Nothing is raised but cancellation."""
        without, cap = self._without, self.caps.fitted(call)
        try:
            body = self._encode(call, sampling, without, cap)
        except (TypeError, UnicodeError) as error:
            detail = f"the request cannot be written as JSON: {error}"
            return self._servers[0].explained(Attempt(Status.REJECTED, detail=detail))
        attempt, complaint = await self._deliver(call, body, group)
        if complaint:
            attempt, cap = await self._corrected(call, sampling, group, without, cap, (attempt, complaint))
        self.caps.learn(call, cap, attempt)
        self.may_bill_priority |= attempt.priority
        if attempt.status is Status.OK and any(server.is_ollama for server in self._servers):
            return await ollama.checked(call, attempt, lambda longer: self._count(longer, sampling, group))
        return attempt

    def _encode(self, call: Call, sampling: Sampling, without: Without, cap: int) -> bytes:
        return self._wire.encode(call if cap == call.max_tokens else replace(call, max_tokens=cap), sampling, without)

    async def _count(self, call: Call, sampling: Sampling, group: Hashable) -> Attempt:
        return (await self._deliver(call, self._wire.encode(call, sampling, self._without), group))[0]

    async def _corrected(
        self, call: Call, sampling: Sampling, group: Hashable, without: Without, cap: int, outcome: Outcome
    ) -> tuple[Attempt, int]:
        """Tries the smallest changes first. One is remembered only once it has cured the request."""
        attempt, complaint = outcome
        untried: deque[Without] = deque()
        tried = {hash(self._encode(call, sampling, without, call.max_tokens))}
        for _ in range(_MOST_CORRECTIONS):
            if smaller := self.caps.smaller(call, cap, complaint):
                cap = smaller
                self._say_cap()
            elif attempt.status is Status.TOO_LONG:
                break
            else:
                effort = self._wire.traits.accepted(sampling, without).effort
                # Another call may have found the cure meanwhile.
                for changed in (self._without | without, *(without | {name} for name in suspects(complaint, effort))):
                    if (request := hash(self._encode(call, sampling, changed, call.max_tokens))) not in tried:
                        tried.add(request)
                        untried.append(changed)
                if not untried:
                    break
                without = untried.popleft()
            attempt, complaint = await self._deliver(call, self._encode(call, sampling, without, cap), group)
            if attempt.status in _ACCEPTED:
                self._remember(without, sampling)
            if not complaint:
                break
        return attempt, cap

    def _remember(self, without: Without, sampling: Sampling) -> None:
        effort = self._wire.traits.accepted(sampling, without).effort
        for name in sorted(without - self._without):
            logger().warning("parameter_rejected", model=self.spec.name, parameter=name, now=change_for(name, effort))
        self._without |= without

    def _say_cap(self) -> None:
        for name, tokens in (("context", self.caps.context), ("most_output", self.caps.most)):
            if tokens and name not in self._said:
                self._said.add(name)
                logger().warning("output_cap_lowered", model=self.spec.name, **{name: tokens})

    async def _deliver(self, call: Call, body: bytes, group: Hashable) -> Outcome:
        if self.replicas == 1:
            return await self._servers[0].send(call, body)
        tried: dict[int, Outcome] = {}
        while (index := self._replicas.take(group, tried, monotonic())) is not None:
            try:
                attempt, complaint = tried[index] = await self._servers[index].send(call, body)
            except CancelledError:  # how a deadline ends a call to a replica that hangs
                self._note_health(index, Attempt(Status.TIMEOUT, detail="no reply in time"))
                raise
            finally:
                self._replicas.give_back(index)
            attempt.limits = None  # one replica's are not the model's
            self._note_health(index, attempt)
            if attempt.status in _ABOUT_THE_CALL or attempt.status in _MAYBE_BILLED or attempt.usage or attempt.garbled:
                return attempt, complaint
        # One replica that is set up wrongly must not stop a job that the others will serve again.
        return min(tried.values(), key=lambda outcome: outcome[0].status is Status.MISCONFIGURED)

    def _note_health(self, index: int, attempt: Attempt) -> None:
        address = self._servers[index].address
        if attempt.status in _ACCEPTED:
            if self._replicas.answered(index):
                logger().info("replica_back", model=self.spec.name, address=address)
        elif attempt.status not in _ABOUT_THE_CALL and self._replicas.failed(index, monotonic()):
            logger().warning("replica_down", model=self.spec.name, address=address, detail=attempt.detail)


def check_shared_headers(endpoints: Collection[Endpoint]) -> None:
    """A header may be a key, so one that names no model needs all the models to be in one place."""
    places = {
        frozenset("localhost" if on_this_machine(url) else url.host for url in endpoint.access.bases)
        for endpoint in endpoints
        if endpoint.spec.provider != "local"
    }
    if len(places) > 1 and any(endpoint.extras.shares_headers for endpoint in endpoints):
        hosts = ", ".join(sorted(frozenset().union(*places)))
        raise ConfigError(f"A --header would go to each of {hosts}. Name its model: --header MODEL=NAME=VALUE.")
