"""Just enough HTTP/1.1, on callbacks: a task for each request would cost more than the rest of the call."""

import asyncio
import socket
import struct
from collections.abc import Callable
from http.client import responses
from typing import NamedTuple

import httptools

from .calls import Headers

_DRIP_SECONDS = 0.1


class Request(NamedTuple):
    method: bytes
    path: str
    headers: dict[bytes, bytes]
    body: bytes

    def key(self, header: bytes) -> str:
        """The API key, from the provider's own header or else from a bearer token."""
        return (self.headers.get(header) or self.headers.get(b"authorization", b"").removeprefix(b"Bearer ")).decode()


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, handle: Callable[[Request, "Connection"], None]) -> None:
        self.on_close: Callable[[], None] | None = None
        self._handle = handle
        self._parser = httptools.HttpRequestParser(self)
        self._keep_alive = True
        self.on_message_begin()

    @property
    def gone(self) -> bool:
        return self.transport.is_closing()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        if self.on_close:
            self.on_close()

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError:
            raise  # A bug of ours, which the loop logs.
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._keep_alive = False
            self.send(400, b'{"error": {"message": "The simulator speaks plain HTTP/1.1."}}')

    def on_message_begin(self) -> None:
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        self._keep_alive = self._parser.should_keep_alive()
        path = self._url.decode("latin-1").partition("?")[0]
        self._handle(Request(self._parser.get_method(), path, self._headers, b"".join(self._body)), self)

    def send(self, status: int, body: bytes, headers: Headers | None = None) -> None:
        if self.gone:
            return
        extra = "".join([f"{name}: {value}\r\n" for name, value in headers.items()]) if headers else ""
        head = (
            f"HTTP/1.1 {status} {responses.get(status, 'Overloaded')}\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n{extra}\r\n"
        )
        self.transport.write(head.encode() + body)
        if not self._keep_alive:
            self.transport.close()

    def reset(self) -> None:
        # Lingering for zero seconds makes the close a TCP reset.
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def drip(self) -> None:
        """Begins a 200, then sends whitespace for as long as the client listens."""
        self.transport.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ntransfer-encoding: chunked\r\n\r\n")
        self._drip_again()

    def _drip_again(self) -> None:
        if not self.gone:
            self.transport.write(b"1\r\n \r\n")
            asyncio.get_running_loop().call_later(_DRIP_SECONDS, self._drip_again)
