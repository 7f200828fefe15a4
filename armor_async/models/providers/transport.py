"""An httpx transport over pyreqwest. httpx's own pool slows to a crawl with a thousand connections."""

import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path

import httpx
from pyreqwest import exceptions
from pyreqwest.client import ClientBuilder
from pyreqwest.http import HeaderMap, Url
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.response import Response

from armor_async.errors import ConfigError

MAX_REPLY_BYTES = 8 * 2**20

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_CONNECT_SECONDS = 20
# Below the idle limits of NAT gateways, which would silently drop a flex call that waits for minutes.
_KEEPALIVE = timedelta(seconds=30)
_NEVER_SENT = re.compile(r"\(Connect\)|connect error|dns error|tunnel error|too many open files", re.IGNORECASE)


class WholeBody(httpx.ByteStream):
    """A body that is already in memory, and can be taken without iterating."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self.content = content


class Post(httpx.Request):
    """Shares its URL and headers with other requests. httpx's constructor would parse and copy them each time."""

    def __init__(self, url: httpx.URL, headers: httpx.Headers, body: bytes) -> None:
        self.method, self.url, self.headers, self.extensions = "POST", url, headers, {}
        self.stream, self._content = WholeBody(body), body


class FastTransport(httpx.AsyncBaseTransport):
    """Sends to one origin over HTTP/1.1, follows no redirect, and reads each reply whole.

    A response carries only the headers in `watched`, in an object that is reused until one of them changes.
    An error carries those in `on_error` too.
    """

    def __init__(
        self, url: httpx.URL, env: Mapping[str, str], timeout: float, *, watched: Iterable[str], on_error: Iterable[str]
    ) -> None:
        builder = (
            ClientBuilder()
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
        self._watched = tuple(watched)
        self._on_error = (*self._watched, *on_error)
        self._watched_values: list[str | None] = []
        self._watched_headers = httpx.Headers()
        self._url: httpx.URL | None = None
        self._headers: httpx.Headers | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.url is not self._url or request.headers is not self._headers:
            self._url, self._headers = request.url, request.headers
            self._native_url, self._native_headers = Url(str(request.url)), HeaderMap(request.headers.multi_items())
        content = request.content
        builder = self._client.post(self._native_url).headers(self._native_headers).body_bytes(content)
        try:
            # pyreqwest fills its buffer before it wakes this thread, so a reply takes one hop and has a bound.
            async with builder.streamed_read_buffer_limit(MAX_REPLY_BYTES).build_streamed() as reply:
                body = await reply.body_reader.read(MAX_REPLY_BYTES)
                response = httpx.Response(reply.status, stream=WholeBody(bytes(body or b"")))
                response.headers = self._reply_headers(reply)
        except exceptions.PyreqwestError as error:
            raise _translated(error) from error
        return response

    def _reply_headers(self, reply: Response) -> httpx.Headers:
        names = self._watched if reply.status == 200 else self._on_error
        values = list(map(reply.get_header, names))
        if values != self._watched_values:
            self._watched_values = values
            self._watched_headers = httpx.Headers(
                {name: value for name, value in zip(names, values, strict=True) if value}
            )
        return self._watched_headers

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
