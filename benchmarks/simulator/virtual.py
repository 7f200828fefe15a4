"""The simulator in the client's own process, on a clock that skips every wait. An hour of traffic takes seconds."""

import asyncio
import selectors
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import httpx

from .calls import Headers
from .connection import Request
from .options import Options
from .server import Router

T = TypeVar("T")

# Each turn of the loop takes this long, so that code which polls the clock sees it move.
_TICK_SECONDS = 1e-6


class _SkippingSelector(selectors.DefaultSelector):
    now = 0.0
    threads = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if ready := super().select(None if timeout is None or (timeout and self.threads) else 0):
            timeout = 0
        self.now += (timeout or 0) + _TICK_SECONDS
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    """When nothing is ready, its clock jumps to the next timer. Computing takes no time on it."""

    def __init__(self) -> None:
        self._clock = _SkippingSelector()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.now

    def run_in_executor(self, *call: Any) -> asyncio.Future[Any]:
        """The clock stands still while a thread works."""

        def ended(_: object) -> None:
            self._clock.threads -= 1

        self._clock.threads += 1
        future = super().run_in_executor(*call)
        future.add_done_callback(ended)
        return future


def run(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main)


class _Exchange:
    """Stands in for a connection."""

    def __init__(self) -> None:
        self.on_close: Callable[[], None] | None = None
        self.reply: asyncio.Future[httpx.Response] = asyncio.get_running_loop().create_future()

    @property
    def gone(self) -> bool:
        return self.reply.done()

    def send(self, status: int, body: bytes, headers: Headers | None = None) -> None:
        if not self.gone:
            texts = {name: str(value) for name, value in (headers or {}).items()}
            self.reply.set_result(httpx.Response(status, headers=texts, content=body))

    def reset(self) -> None:
        self.reply.set_exception(httpx.ReadError("connection reset"))

    def drip(self) -> None:
        pass


class InProcess(Router):
    """A simulator with no socket. Make it on the loop that it is to run on."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Options(**options))

    def stats(self) -> dict[str, Any]:
        return self.provider.stats.report()

    def configure(self, **options: Any) -> None:
        self.provider.configure(options)

    def transport(self, timeout: float) -> httpx.AsyncBaseTransport:
        async def handle(request: httpx.Request) -> httpx.Response:
            headers = {name.lower(): value for name, value in request.headers.raw}
            exchange = _Exchange()
            self.handle(Request(request.method.encode(), request.url.path, headers, request.content), exchange)
            try:
                async with asyncio.timeout(timeout):
                    return await exchange.reply
            except TimeoutError:
                raise httpx.ReadTimeout("timed out") from None
            finally:
                if exchange.on_close:
                    exchange.on_close()

        return httpx.MockTransport(handle)
