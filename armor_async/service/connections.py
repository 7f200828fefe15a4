"""What a connection may hold before it has shown the token: little memory, for a short time, among few others."""

import asyncio
import resource
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_STRANGER_SECONDS = 10.0
_STRANGER_HEADER_BYTES = 2**15
_MOST_STRANGERS = 4096


def most_strangers() -> int:
    """Calls to models may take three quarters of the open files."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(files // 5, _MOST_STRANGERS) if files > 0 else _MOST_STRANGERS


def protocol(admits: Callable[[Any], bool], most: int, seconds: float = _STRANGER_SECONDS) -> type[asyncio.Protocol]:
    """uvicorn's, which by itself waits for headers for ever and takes any amount of them."""
    strangers: dict[Any, asyncio.TimerHandle] = {}

    class Connection(HttpToolsProtocol):
        _header_bytes = 0

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            strangers[self] = self.loop.call_later(seconds, self._drop)
            # The oldest goes, as refusing the newest would lock out clients that have the token.
            if len(strangers) > most:
                next(iter(strangers))._drop()

        def connection_lost(self, exc: Exception | None) -> None:
            self._forget()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            self._header_bytes += len(data)
            super().data_received(data)
            if self in strangers and self._header_bytes > _STRANGER_HEADER_BYTES:
                self._drop()

        def on_body(self, body: bytes) -> None:
            self._header_bytes -= len(body)
            super().on_body(body)

        def on_headers_complete(self) -> None:
            super().on_headers_complete()
            if admits(self.scope):
                self._forget()
            elif self.scope["method"] == "GET":
                # Not an upload: closing on one would reset the connection before the client has read why.
                self.cycle.keep_alive = False

        def _forget(self) -> None:
            if timer := strangers.pop(self, None):
                timer.cancel()

        def _drop(self) -> None:
            self._forget()
            self.transport.abort()

    return Connection
