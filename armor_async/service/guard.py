"""What a request must pass before it can spend money or memory."""

import asyncio
import hmac
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from urllib.parse import unquote, urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from armor_async.errors import Stop
from armor_async.log import logger
from armor_async.service.metrics import Metrics
from armor_async.service.options import is_loopback
from armor_async.service.problems import Problem, overloaded

OPEN_PATHS = ("/health", "/", "/docs", "/openapi.json")
DOCS_FILES = "/docs/files"
# These trainers cannot send a header.
TOKEN_IN_URL_PATHS = ("/get_reward", "/slime_reward")

_UPLOAD_SECONDS = 120.0
_LARGEST_BODIES_HELD = 16
_LEAST_BYTES_HELD = 2**26
_MOST_DOWNLOADS = 16
_LOG_SECONDS = 1.0
# The page may load nothing from elsewhere.
_PAGE_POLICY = b"content-security-policy", b"default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'"


class Guard:
    """ASGI middleware. It also turns every error into a reply, and counts the replies."""

    def __init__(self, app: ASGIApp, token: str | None, max_body: int, metrics: Metrics) -> None:
        self._app = app
        self._token = token
        self._max_body = max_body
        self._metrics = metrics
        self._room = max(_LARGEST_BODIES_HELD * max_body, _LEAST_BYTES_HELD)
        self._downloads = 0
        self._logged_at: dict[str, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = monotonic(), 0

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if scope["path"] == "/docs" and "headers" in message:
                message["headers"] = [*message["headers"], _PAGE_POLICY]
            await send(message)

        problem = await self._attempt(scope, receive, noting)
        route = getattr(scope.get("route"), "path", "other")
        if problem:
            self._log(problem, route)
            if not status:
                await problem.response()(scope, receive, noting)
        self._metrics.on_reply(route, status, monotonic() - began)

    async def _attempt(self, scope: Scope, receive: Receive, send: Send) -> Problem | None:
        try:
            headers = Headers(scope=scope)
            _check_host(headers, self._token)
            if _is_open(scope):
                await self._answer_anyone(scope, send)
                return None
            _check_client(scope, headers, self._token)
            self._check_body(scope, headers)
            with self._holding() as chunks:
                await self._read(receive, chunks)
                await self._app(scope, _replay(chunks, receive), send)
        except Problem as problem:
            return problem
        except Stop as stop:
            return Problem.of(stop)
        except asyncio.CancelledError:  # the grace has run out, and the reply is all that is left of this task
            return Problem(503, "stopping", "The service is stopping. Ask again once it is back.")
        except Exception:
            logger().exception("request_crashed")
            return Problem(500, "internal_error", "The service's log has the cause.")
        return None

    async def _answer_anyone(self, scope: Scope, send: Send) -> None:
        """No body is read, so a client without the token takes none of the room."""
        download = scope["path"] not in OPEN_PATHS  # it holds a file open
        if download and self._downloads >= _MOST_DOWNLOADS:
            raise overloaded("Too many of the page's files are being read.")
        self._downloads += download
        try:
            await self._app(scope, _replay([], asyncio.Future), send)
        finally:
            self._downloads -= download

    def _check_body(self, scope: Scope, headers: Headers) -> None:
        # A form can post across sites, but not as JSON.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media_type != "application/json":
            raise Problem(415, "not_json", "Send `Content-Type: application/json`.")
        self._check_size(int(headers.get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise Problem(413, "too_large", f"The body is over {self._max_body:,} bytes (--max-body-mb). Split it.")

    @contextmanager
    def _holding(self) -> Iterator[list[bytes]]:
        chunks: list[bytes] = []
        try:
            yield chunks
        finally:
            self._room += sum(map(len, chunks))

    async def _read(self, receive: Receive, chunks: list[bytes]) -> None:
        size = 0
        with suppress(TimeoutError):
            async with asyncio.timeout(_UPLOAD_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    chunk = message.get("body", b"")
                    self._check_size(size := size + len(chunk))
                    if len(chunk) > self._room:
                        raise overloaded("Too many large requests are open.")
                    self._room -= len(chunk)
                    chunks.append(chunk)
                    if not message.get("more_body"):
                        return
        raise Problem(408, "incomplete_body", "The body did not arrive whole.")

    def _log(self, problem: Problem, route: str) -> None:
        """Never the URL, which may hold the token. A burst is one line."""
        if (now := monotonic()) >= self._logged_at.get(problem.reason, 0) + _LOG_SECONDS:
            self._logged_at[problem.reason] = now
            logger().warning(
                "request_failed", route=route, status=problem.status, reason=problem.reason, detail=problem.detail
            )


def admits(scope: Scope, token: str | None) -> bool:
    """Whether this client may spend money, whatever it asks for now."""
    headers = Headers(scope=scope)
    try:
        _check_host(headers, token)
        _check_client(scope, headers, token)
    except Problem:
        return False
    return True


def _is_open(scope: Scope) -> bool:
    return scope["method"] == "GET" and (scope["path"] in OPEN_PATHS or scope["path"].startswith(f"{DOCS_FILES}/"))


def _check_host(headers: Headers, token: str | None) -> None:
    # A page that rebinds its own name to 127.0.0.1 still sends that name. It cannot know a token.
    if token is None and not _names_loopback(headers.get("host", "")):
        raise Problem(403, "bad_host", "Without a token, the service answers only to localhost, 127.0.0.1 or [::1].")


def _check_client(scope: Scope, headers: Headers, token: str | None) -> None:
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise Problem(403, "web_page", "The service takes no requests from web pages.")
    if token and not hmac.compare_digest(_offered_token(scope, headers).encode(), token.encode()):
        raise Problem(401, "bad_token", "Send the service's token as `Authorization: Bearer TOKEN`.")


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _offered_token(scope: Scope, headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    if scope["path"] in TOKEN_IN_URL_PATHS:
        # Not `parse_qs`, which would turn the + of a base64 token into a space.
        for field in scope["query_string"].split(b"&"):
            if field.startswith(b"token="):
                return unquote(field.removeprefix(b"token="))
    return ""


def _replay(chunks: list[bytes], receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": b"".join(chunks)}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again
