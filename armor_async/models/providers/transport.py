"""An httpx transport over pyreqwest. httpx's own pool slows to a crawl with a thousand connections."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import httpx
from pyreqwest import exceptions
from pyreqwest.client import ClientBuilder
from pyreqwest.http import HeaderMap, Url
from pyreqwest.proxy import ProxyBuilder

from armor_async.errors import ConfigError

MAX_REPLY_BYTES = 8 * 2**20

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_CONNECT_SECONDS = 20
# Below the idle limits of NAT gateways, which would silently drop a flex call that waits for minutes.
_KEEPALIVE = timedelta(seconds=30)
_NEVER_SENT = re.compile(r"\(Connect\)|connect error|dns error|tunnel error|too many open files", re.IGNORECASE)

_runtime_owners: dict[bool, int] = {}


class WholeBody(httpx.ByteStream):
    """A body that is already in memory, and can be taken without iterating."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self.content = content


class Target:
    """A URL and headers that many requests share, converted once. httpx would parse and copy them each time."""

    def __init__(self, url: httpx.URL, headers: httpx.Headers) -> None:
        self.url, self.headers = url, headers
        self.native = Url(str(url)), HeaderMap(headers.multi_items())


class Post(httpx.Request):
    def __init__(self, target: Target, body: bytes) -> None:
        self.method, self.url, self.headers, self.extensions = "POST", target.url, target.headers, {}
        self.target, self.stream, self._content = target, WholeBody(body), body


class _ReplyHeaders(httpx.Headers):
    """Copied out of pyreqwest only when more than a look-up is asked of them, since most are never read."""

    def __init__(self, native: HeaderMap) -> None:
        self._native: HeaderMap | None = native

    def get(self, key: str, default: Any = None) -> Any:
        if self._native is None:
            return super().get(key, default)
        return ", ".join(values) if (values := _values(self._native, key)) else default

    def __getattr__(self, name: str) -> Any:
        if (native := self.__dict__.get("_native")) is None:
            raise AttributeError(name)
        self._native = None
        super().__init__([(key, value) for key in dict.fromkeys(native) for value in _values(native, key)])
        return getattr(self, name)


def _values(headers: HeaderMap, name: str) -> list[str]:
    try:
        return headers.getall(name)
    except ValueError:  # pyreqwest gives out no value that is not ASCII
        return []


class FastTransport(httpx.AsyncBaseTransport):
    """Speaks HTTP/1.1, with the proxy and authorities that `env` gives for `url`, and reads each reply whole.

    `timeout` is for a whole exchange. A request's own read timeout takes its place.
    """

    def __init__(self, url: httpx.URL, env: Mapping[str, str], timeout: float) -> None:
        builder = (
            ClientBuilder()
            .runtime_multithreaded(_own_runtime())
            .http1_only()
            .follow_redirects(False)
            .tcp_keepalive(_KEEPALIVE)
            .connect_timeout(timedelta(seconds=min(_CONNECT_SECONDS, timeout / 2)))
            # For the whole exchange, so that a reply which drips whitespace ends too.
            .timeout(timedelta(seconds=timeout))
        )
        try:
            builder = _with_proxy(builder, url, env)
            self._client = (_with_authorities(builder, env) if url.scheme == "https" else builder).build()
        except ValueError as error:
            raise ConfigError(f"Cannot set up TLS. Check {', '.join(_CA_VARIABLES)}: {error}") from error

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if type(request) is Post:
            (url, headers), content = request.target.native, request.content
        else:
            (url, headers), content = Target(request.url, request.headers).native, await request.aread()
            headers.pop("transfer-encoding", None)  # the body is whole by now
        builder = self._client.request(request.method, url).headers(headers)
        if content:
            builder = builder.body_bytes(content)
        if request.extensions and (seconds := request.extensions.get("timeout", {}).get("read")):
            builder = builder.timeout(timedelta(seconds=seconds))
        try:
            # pyreqwest fills its buffer before it wakes this thread, so a reply takes one hop and has a bound.
            async with builder.streamed_read_buffer_limit(MAX_REPLY_BYTES).build_streamed() as reply:
                body = bytes(await reply.body_reader.read(MAX_REPLY_BYTES) or b"")
                response = httpx.Response(reply.status, stream=WholeBody(body))
                response.headers = _ReplyHeaders(reply.headers)
        except exceptions.PyreqwestError as error:
            raise _translated(error) from error
        if len(body) >= MAX_REPLY_BYTES:
            raise httpx.ReadError(f"the reply is larger than {MAX_REPLY_BYTES // 2**20} MiB")
        return response

    async def aclose(self) -> None:
        await self._client.close()


def _translated(error: exceptions.PyreqwestError) -> httpx.TransportError:
    causes = [cause["message"] for cause in getattr(error, "details", {}).get("causes") or ()]
    # The first cause only repeats the URL.
    message = ": ".join(causes[1:] or causes or [error.message])
    if _NEVER_SENT.search(message):
        return httpx.ConnectError(message)
    if isinstance(error, exceptions.RequestTimeoutError):
        return httpx.ReadTimeout(message)
    return httpx.ReadError(message)


def _with_proxy(builder: ClientBuilder, url: httpx.URL, env: Mapping[str, str]) -> ClientBuilder:
    names = (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    variable = next((name for name in names if env.get(name)), None)
    exempt = env.get("no_proxy") or env.get("NO_PROXY") or ""
    if variable is None or exempt.strip() == "*":
        return builder.no_proxy()
    address = env[variable] if "://" in env[variable] else f"http://{env[variable]}"
    try:
        return builder.proxy(ProxyBuilder.all(address).no_proxy(exempt))
    except ValueError:
        raise ConfigError(f"{variable} is not a proxy's URL. Write it as http://[USER:PASSWORD@]HOST:PORT.") from None


def _with_authorities(builder: ClientBuilder, env: Mapping[str, str]) -> ClientBuilder:
    """Trust the user's certificate authorities beside the system's."""
    for path, variable in {env[name]: name for name in _CA_VARIABLES if env.get(name)}.items():
        try:
            certificates = _CERTIFICATE.findall(Path(path).expanduser().read_bytes())
        except OSError as error:
            raise ConfigError(f"{variable} names {path}, which cannot be read: {error.strerror}.") from error
        if not certificates:
            raise ConfigError(f"{variable} names {path}, which holds no certificate in PEM form.")
        for certificate in certificates:
            builder = builder.add_root_certificate_pem(certificate)
    return builder


def _own_runtime() -> bool:
    """pyreqwest has two runtimes, and their threads do not survive a fork. A child takes the one that is unused."""
    for multithreaded in (False, True):
        if _runtime_owners.setdefault(multithreaded, os.getpid()) == os.getpid():
            return multithreaded
    raise ConfigError("This process was forked twice after model calls were made. Start processes with spawn.")
