"""One model at one address."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx

from armor_async.models.call import Attempt, Call, Dimension, Status
from armor_async.models.providers.access import Access
from armor_async.models.providers.anthropic import AnthropicWire
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.models.providers.failures import classify, error_inside
from armor_async.models.providers.gemini import TIER_HEADER, GeminiWire
from armor_async.models.providers.hints import ERROR_HEADERS, LIMIT_HEADERS, header_limits
from armor_async.models.providers.local import LocalTransport
from armor_async.models.providers.openai import OpenAIWire
from armor_async.models.providers.spec import ModelSpec, Sampling
from armor_async.models.providers.traits import traits_of
from armor_async.models.providers.transport import MAX_REPLY_BYTES, FastTransport, Post, WholeBody
from armor_async.models.providers.wire import Json, Wire, parse_json

_WIRES: dict[str, type[Wire]] = {"openai": OpenAIWire, "gemini": GeminiWire, "anthropic": AnthropicWire}
_DETAIL_CHARACTERS = 500
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_ODD_SHAPE = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
# Failures to connect that waiting does not cure.
_CONNECT_REMEDIES = {
    "certificate": "If a proxy or a private authority signs it, name that authority's PEM file in SSL_CERT_FILE.",
    "corrupt message": "The server does not speak TLS. Start its base URL with http://.",
    "proxy authorization": "Put the proxy's user and password in HTTPS_PROXY.",
}


class Endpoint:
    def __init__(
        self,
        spec: ModelSpec,
        *,
        env: Mapping[str, str],
        flex: bool,
        timeout: float,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        provider, traits = PROVIDERS[spec.provider], traits_of(spec.model)
        in_process = spec.provider == "local"
        self._access = Access(spec, env)
        self._quota = provider.quota
        self._timeout = timeout
        self.spec = spec
        self.key = (spec.name, self._access.address)
        self.flex = flex and provider.flex
        self.self_hosted = provider.self_hosted
        self.max_concurrency = 1 if in_process else traits.max_concurrency
        self.cache_minimum = traits.cache_minimum if provider.prefix_cache else None

        self._wire = _WIRES[provider.wire](provider, spec.model, traits, self.flex)
        self._url = self._access.url(self._wire.path)
        self._headers = httpx.Headers(self._access.headers | self._wire.headers(timeout))
        self._transport = transport or (
            LocalTransport(spec.model, timeout)
            if in_process
            else FastTransport(self._url, env, timeout, watched=(*LIMIT_HEADERS, TIER_HEADER), on_error=ERROR_HEADERS)
        )
        self._last_headers: httpx.Headers | None = None
        self._limits: Mapping[Dimension, float] | None = None

    async def start(self) -> None:
        if isinstance(self._transport, LocalTransport):
            await self._transport.load()

    async def aclose(self) -> None:
        await self._transport.aclose()

    def quota_use(
        self, input_tokens: int, cached_tokens: int, output_tokens: int, max_tokens: int
    ) -> dict[Dimension, int]:
        """What a call takes from each token quota, as the provider counts. A user's limit applies to the first."""
        return self._quota(input_tokens, cached_tokens, output_tokens, max_tokens)

    async def send(self, call: Call, sampling: Sampling) -> Attempt:
        """Make exactly one attempt. Nothing is raised but cancellation. The transport keeps the deadline."""
        try:
            request = Post(self._url, self._headers, self._wire.encode(call, sampling))
        except (TypeError, UnicodeError) as error:
            return self._explained(Attempt(Status.REJECTED, detail=f"the request cannot be written as JSON: {error}"))
        try:
            response = await self._transport.handle_async_request(request)
            body = response.stream.content if type(response.stream) is WholeBody else await response.aread()
        except Exception as error:  # the transport may be anyone's
            return self._unanswered(error)
        attempt = self._answered(call, response, body)
        if response.headers is not self._last_headers:
            self._last_headers, self._limits = response.headers, header_limits(response.headers)
        attempt.limits = attempt.limits or self._limits
        return attempt

    def _answered(self, call: Call, response: httpx.Response, body: bytes) -> Attempt:
        if len(body) >= MAX_REPLY_BYTES:
            return Attempt(Status.DROPPED, detail=f"the reply is larger than {MAX_REPLY_BYTES // 2**20} MiB")
        reply = parse_json(body)
        try:
            if response.status_code != 200:
                return self._failed(response, reply, body)
            attempt = self._read(call, response, reply, body)
        except _ODD_SHAPE:
            detail = f"HTTP {response.status_code} with an unexpected body: {body.decode(errors='replace')}"
            attempt = self._explained(Attempt(Status.SERVER_ERROR, detail=detail, garbled=response.status_code == 200))
        with suppress(*_ODD_SHAPE):  # a good answer is kept even if its bill cannot be read
            attempt.usage = self._wire.usage(reply)
            attempt.flex = self.flex and self._wire.billed_flex(reply, response.headers)
        return attempt

    def _read(self, call: Call, response: httpx.Response, reply: Json, body: bytes) -> Attempt:
        if error := error_inside(reply):
            return self._failed(response, error, body)
        attempt = self._wire.read(reply, call)
        return self._explained(attempt) if attempt.detail else attempt

    def _failed(self, response: httpx.Response, reply: Any, body: bytes) -> Attempt:
        attempt, remedy = classify(response.status_code, response.headers, reply, body, flex=self.flex)
        key = self._access.key_variable or " or ".join(self._wire.provider.key_variables)
        return self._explained(attempt, remedy.format(key=key, url=self._access.address))

    def _unanswered(self, error: Exception) -> Attempt:
        cause = str(error) or type(error).__name__
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout | httpx.ProxyError):
            remedy = next((remedy for sign, remedy in _CONNECT_REMEDIES.items() if sign in cause.lower()), "")
            status = Status.MISCONFIGURED if remedy else Status.UNREACHABLE
            return self._explained(Attempt(status, detail=f"cannot connect to {self._access.address}: {cause}"), remedy)
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            return Attempt(Status.TIMEOUT, detail=f"no whole reply in {self._timeout:g} s (--timeout)")
        return self._explained(Attempt(Status.DROPPED, detail=f"no whole reply from {self._access.address}: {cause}"))

    def _explained(self, attempt: Attempt, remedy: str = "") -> Attempt:
        """Make the detail one short line without secrets. Cutting comes last, or it could leave half a key."""
        detail = _UNPRINTABLE.sub(" ", self._access.scrub(attempt.detail)).strip()[:_DETAIL_CHARACTERS]
        attempt.detail = f"{detail.rstrip('.')}. {remedy}" if remedy else detail
        return attempt
