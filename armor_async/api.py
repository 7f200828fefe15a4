"""Evolving rubrics from Python."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing, closing, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import anyio

from armor_async.errors import ConfigError
from armor_async.formats import QueryReader
from armor_async.formats.frames import ValueReader, rows_in
from armor_async.jobs.generate import generate
from armor_async.jobs.record import Record
from armor_async.log import logger
from armor_async.query import Failure, Query
from armor_async.scheduler import read_in_thread
from armor_async.settings import Settings

QueryLike = str | Query | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_UNREAD_RESULTS = 256


async def evolve(
    queries: QueryReader | Iterable[QueryLike] | AsyncIterable[QueryLike],
    out: str | PathLike[str],
    settings: Settings | None = None,
) -> AsyncGenerator[Record | Failure]:
    """Yield each query's rubric, or its failure, as it finishes. `out` is a run folder, as for `armor run`.

    Rubrics that the folder already holds are yielded too, at no cost. A job that cannot go on raises ConfigError,
    OutOfBudget or Interrupted. Closing the generator early stops the job and saves the calls in flight.
    """
    if isinstance(queries, str | PathLike | Mapping):
        raise ConfigError("Pass a list of queries, or QueryReader([path]) to read files.")
    settings = settings or Settings.load()
    rows = queries if isinstance(queries, QueryReader) else _named(queries)
    send, receive = anyio.create_memory_object_stream[Record | Failure](_UNREAD_RESULTS)

    async def deliver(result: Record | Failure) -> None:
        with suppress(anyio.BrokenResourceError):  # the reader has left; the result is in the folder
            await send.send(result)

    async def work() -> None:
        with send:
            await generate(rows, Path(out), settings, listener=deliver)

    job = asyncio.create_task(work())
    try:
        with receive:
            async for result in receive:
                yield result
        await job
    finally:
        job.cancel()
        await asyncio.gather(job, return_exceptions=True)


async def _named(queries: Iterable[QueryLike] | AsyncIterable[QueryLike]) -> AsyncIterator[Query | Failure]:
    with closing(ValueReader()) as reader:
        async with aclosing(_streamed(rows_in(queries))) as stream:
            told = ""
            async for value in stream:
                row = reader.read(value)
                if not told and (told := reader.columns.note()):
                    logger().info("columns", note=told)
                yield row


async def _streamed(queries: Iterable[QueryLike] | AsyncIterable[QueryLike]) -> AsyncGenerator[QueryLike]:
    async for value in queries if isinstance(queries, AsyncIterable) else read_in_thread(queries):
        yield value
