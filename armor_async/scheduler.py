"""A bounded, concurrent map over a stream."""

import asyncio
import gc
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

MAX_ACTIVE = 4096
# Less than the ten seconds that Docker allows between SIGTERM and SIGKILL.
GRACE_SECONDS = 5.0
_POLL_SECONDS = 0.02
# Admitting a few items a turn of the loop lets their demand show.
_ADMITTED_PER_TURN = 16
_BUSY_TURN_SECONDS = 0.025
_READ_AHEAD = 64
# At the default of 700, the collector scans thousands of waiting coroutines many times a second.
GC_THRESHOLD = 50_000


class Gate(Protocol):
    """What the work competes for."""

    def admits(self, active: int) -> bool:
        """Whether one more item should start. Raises if none ever should."""

    def finishing(self, active: int) -> None:
        """Called repeatedly once the stream has ended."""

    def abort(self, error: BaseException) -> None:
        """Make running work end soon."""


async def run_each(items: AsyncIterable[T], work: Callable[[T], Coroutine[Any, Any, None]], gate: Gate) -> None:
    """After the first error nothing more starts, and it is raised when the rest has ended.

    On cancellation, running work gets a short grace before it is cancelled too.
    """
    tasks: set[asyncio.Task[None]] = set()
    errors: list[BaseException] = []
    ended = asyncio.Event()

    def on_done(task: asyncio.Task[None]) -> None:
        tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            errors.append(error)
            feeder.cancel()
        if not tasks:
            ended.set()

    def start(coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(on_done)
        return task

    async def feed() -> None:
        admitted = 0
        try:
            async for item in items:
                while len(tasks) > MAX_ACTIVE or not gate.admits(len(tasks) - 1):  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_SECONDS)
                start(work(item))
                if (admitted := admitted + 1) % _ADMITTED_PER_TURN == 0:
                    await _give_way()
        except Exception as error:
            gate.abort(error)
            raise

    feeder = start(feed())
    try:
        with _rare_collections():
            while tasks:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS * 5):
                        await ended.wait()
                if feeder.done() and not errors:
                    gate.finishing(len(tasks))
    except asyncio.CancelledError as cancelled:
        feeder.cancel()
        gate.abort(cancelled)
        await _wind_down(tasks)
        raise
    if errors:
        raise errors[0]


@contextmanager
def _rare_collections() -> Iterator[None]:
    """The process may be the user's, so its own threshold comes back."""
    if not 0 < (own := gc.get_threshold()[0]) < GC_THRESHOLD:
        yield
        return
    gc.set_threshold(GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(own)


async def _give_way() -> None:
    """A slow turn of the loop means that the CPU is the limit. More items would then only take memory."""
    now = asyncio.get_running_loop().time
    began = now()
    await asyncio.sleep(0)
    if (turn := now() - began) > _BUSY_TURN_SECONDS:
        await asyncio.sleep(min(turn * 5, 0.5))


async def _wind_down(tasks: set[asyncio.Task[None]]) -> None:
    try:
        if tasks:
            await asyncio.wait(tasks, timeout=GRACE_SECONDS)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def read_in_thread(items: Iterable[T]) -> AsyncGenerator[T]:
    """A slow pipe or download must not stall the calls in flight, nor keep a stopped process alive."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[tuple[T] | Exception | None] = asyncio.Queue()
    room = threading.Semaphore(_READ_AHEAD)
    closed = threading.Event()

    def hand_over(message: tuple[T] | Exception | None) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(queue.put_nowait, message)

    def read() -> None:
        try:
            for item in items:
                hand_over((item,))
                room.acquire()
                if closed.is_set():
                    return
        except Exception as error:
            hand_over(error)
        else:
            hand_over(None)

    threading.Thread(target=read, name="armor-input", daemon=True).start()
    try:
        while (message := await queue.get()) is not None:
            if isinstance(message, Exception):
                raise message
            room.release()
            yield message[0]
    finally:
        closed.set()
        room.release()
