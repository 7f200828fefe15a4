"""A backend on an event loop of its own, so that every thread and loop shares its lanes."""

import asyncio
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future

import uvloop

from armor_async.errors import ConfigError
from armor_async.grading import Score
from armor_async.scoring.backends import Backend, Tell
from armor_async.scoring.grader import Item

_CLOSING_SECONDS = 5.0


class Background:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._process = os.getpid()
        self._loop = uvloop.new_event_loop()
        self._closed = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="armor-scorer", daemon=True)
        self._thread.start()

    def submit(self, items: Sequence[Item], tell: Tell) -> Future[list[Score]]:
        if os.getpid() != self._process:
            raise ConfigError("A connected Scorer cannot cross a fork. Make a new one in the child, or fork first.")
        return asyncio.run_coroutine_threadsafe(self.backend.score(items, tell), self._loop)

    def close(self) -> None:
        """Scores under way are cancelled."""
        if os.getpid() == self._process:
            self._loop.call_soon_threadsafe(self._closed.set)
            if threading.current_thread() is not self._thread:  # the garbage collector may call from there
                self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._until_closed())

    async def _until_closed(self) -> None:
        await self._closed.wait()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.backend.aclose()
