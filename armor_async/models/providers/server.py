"""One address of a model: a request goes out, and whatever comes back becomes an attempt."""

import re
from collections.abc import Mapping
from contextlib import suppress
from time import time
from typing import Any

import httpx

from armor_async.models.call import Attempt, Call, Dimension, Status
from armor_async.models.providers import ollama
from armor_async.models.providers.access import Access, address_of
from armor_async.models.providers.failures import CHECK_KEY, classify, error_inside
from armor_async.models.providers.hints import header_limits, tokens_drawn
from armor_async.models.providers.transport import Post, Target, WholeBody
from armor_async.models.providers.wire import Json, Wire, parse_json

# Limits seldom change, and a 429 tells when they do.
_FIRST_REPLIES, _LIMITS_READ_EVERY = 200, 32
_LOOK_UP_SECONDS = 20
_DETAIL_CHARACTERS = 500
_COMPLAINT_CHARACTERS = 8000
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_ODD_SHAPE = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
_FAULTS_OF_THE_REQUEST = (Status.MISCONFIGURED, Status.REJECTED, Status.TOO_LONG)
# Failures to connect that waiting does not cure.
_CONNECT_REMEDIES = {
    "certificate": "If a proxy or a private authority signs it, name that authority's PEM file in SSL_CERT_FILE.",
    "corrupt message": "The server does not speak TLS. Start its base URL with http://.",
    "proxy authorization": "Put the proxy's user and password in HTTPS_PROXY.",
}

# An attempt, and the server's own words if it turned the request down unbilled. They may hold secrets.
Outcome = tuple[Attempt, str]


class _BadCredential(str):
    """A complaint that is about who is asking."""


class Server:
    def __init__(
        self, base: httpx.URL, access: Access, wire: Wire, transport: httpx.AsyncBaseTransport, timeout: float
    ) -> None:
        self.address = address_of(base)
        self.transport = transport
        self.is_ollama = False
        self._base = base
        self._access = access
        self._wire = wire
        self._timeout = timeout
        self._version = -1
        self._replies = 0
        self._limits: Mapping[Dimension, float] | None = None

    async def send(self, call: Call, body: bytes) -> Outcome:
        """Nothing is raised but cancellation. The transport keeps the deadline."""
        credential, renewed = self._access.credential, False
        if time() >= credential.renew_at:
            await credential.keep_fresh()
            if not credential.version:
                return self.without_credential(), ""
        while True:
            version = credential.version
            try:
                response = await self.transport.handle_async_request(self._request(body))
                content = response.stream.content if type(response.stream) is WholeBody else await response.aread()
            except Exception as error:  # the transport may be anyone's
                return self._unanswered(error), ""
            attempt, complaint = self._answered(call, response, content)
            if type(complaint) is not _BadCredential:
                return attempt, complaint
            if renewed or not await credential.replace(version):
                # A token service that is down is an outage, and is waited out like any other.
                return self.without_credential() if credential.trouble else attempt, ""
            renewed = True

    async def get(self, path: str) -> Any:
        """None if the reply is not JSON, or none came."""
        request = httpx.Request("GET", self._access.url(self._base, path), headers=self._access.headers(self._base))
        request.extensions["timeout"] = {"read": _LOOK_UP_SECONDS}
        with suppress(httpx.HTTPError):
            return parse_json(await (await self.transport.handle_async_request(request)).aread())
        return None

    def without_credential(self) -> Attempt:
        credential = self._access.credential
        return self.explained(Attempt(Status.UNREACHABLE, detail=f"cannot get {credential.name}: {credential.trouble}"))

    def _request(self, body: bytes) -> Post:
        access, wire, credential = self._access, self._wire, self._access.credential
        if self._version != credential.version:
            headers = httpx.Headers(wire.headers(self._timeout) | access.headers(self._base))
            self._target = Target(access.url(self._base, wire.provider.path or wire.path), headers)
            self._version = credential.version
        target = self._target
        if credential.signs:
            target = Target(target.url, httpx.Headers({**credential.signature(target.url, body), **target.headers}))
        return Post(target, body)

    def _answered(self, call: Call, response: httpx.Response, body: bytes) -> Outcome:
        reply, complaint = parse_json(body), ""
        try:
            if response.status_code != 200:
                attempt, complaint = self._failed(response, reply, body)
            elif error := error_inside(reply):
                attempt, complaint = self._failed(response, error, body)
            else:
                attempt = self._read(call, reply)
        except _ODD_SHAPE:
            detail = f"HTTP {response.status_code} with an unexpected body: {body.decode(errors='replace')}"
            attempt = self.explained(Attempt(Status.SERVER_ERROR, detail=detail, garbled=response.status_code == 200))
        if response.status_code == 200:
            with suppress(*_ODD_SHAPE):  # a good answer is kept even if its bill cannot be read
                self._wire.bill(attempt, reply, response.headers)
        self._replies += 1
        if self._replies <= _FIRST_REPLIES or self._replies % _LIMITS_READ_EVERY == 0 or response.status_code != 200:
            self._limits = header_limits(response.headers)
            if self._limits and "tokens" in self._limits:
                attempt.tokens_drawn = tokens_drawn(response.headers)
        attempt.limits = attempt.limits or self._limits
        return attempt, "" if attempt.usage else complaint

    def _read(self, call: Call, reply: Json) -> Attempt:
        self.is_ollama = reply.get("system_fingerprint") == ollama.FINGERPRINT
        attempt = self._wire.read(reply, call)
        return self.explained(attempt) if attempt.detail else attempt

    def _failed(self, response: httpx.Response, reply: Any, body: bytes) -> Outcome:
        attempt, remedy = classify(response.status_code, response.headers, reply, body, flex=self._wire.flex)
        self.explained(attempt, remedy.format(key=self._access.credential.name, url=self.address))
        complaint = body[:_COMPLAINT_CHARACTERS].decode(errors="replace").replace("\\u003e", ">")
        if remedy == CHECK_KEY:
            return attempt, _BadCredential(complaint)
        return attempt, complaint if attempt.status in _FAULTS_OF_THE_REQUEST else ""

    def _unanswered(self, error: Exception) -> Attempt:
        cause = str(error) or type(error).__name__
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout | httpx.ProxyError):
            remedy = next((remedy for sign, remedy in _CONNECT_REMEDIES.items() if sign in cause.lower()), "")
            status = Status.MISCONFIGURED if remedy else Status.UNREACHABLE
            return self.explained(Attempt(status, detail=f"cannot connect to {self.address}: {cause}"), remedy)
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            return Attempt(Status.TIMEOUT, detail=f"no whole reply in {self._timeout:g} s (--timeout)")
        return self.explained(Attempt(Status.DROPPED, detail=f"no whole reply from {self.address}: {cause}"))

    def explained(self, attempt: Attempt, remedy: str = "") -> Attempt:
        """Make the detail one short line without secrets. Cutting comes last, or it could leave half a key."""
        detail = _UNPRINTABLE.sub(" ", self._access.scrub(attempt.detail)).strip()[:_DETAIL_CHARACTERS]
        attempt.detail = f"{detail.rstrip('.')}. {remedy}" if remedy else detail
        return attempt
