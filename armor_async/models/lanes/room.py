"""A bound on the bytes that work holds at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Room:
    """Work enters in the order that it came. Work that is larger than the room goes alone."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held = 0
        self._door = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def taken(self, size: int) -> AsyncIterator[None]:
        async with self._door:
            while self._held and self._held + size > self._size:
                self._freed.clear()
                await self._freed.wait()
            self._held += size
        try:
            yield
        finally:
            self._held -= size
            self._freed.set()
