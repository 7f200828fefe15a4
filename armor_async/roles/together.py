"""Concurrent calls, with no paid reply dropped."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar, cast

from armor_async.errors import Refused, Stop

T = TypeVar("T")


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Results in order. Everything is awaited before the gravest error is raised."""
    results = await asyncio.gather(*work, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise min(errors, key=lambda error: (not isinstance(error, Stop), isinstance(error, Refused)))
    return cast(list[T], results)


async def unless_refused(work: Awaitable[T]) -> T | None:
    try:
        return await work
    except Refused:
        return None
