"""Running a job as the whole process: its event loop, its signals and its garbage collector."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import uvloop

from armor_async.errors import Interrupted
from armor_async.scheduler import GC_THRESHOLD

T = TypeVar("T")


def tune_process() -> None:
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    # Where they share a core, the transport's thread would otherwise preempt this one at every call.
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def execute(job: Coroutine[Any, Any, T]) -> T:
    """A first signal stops the job, with a grace for the calls in flight. A second ends the grace."""
    tune_process()
    return uvloop.run(_until_signal(job))


async def _until_signal(job: Coroutine[Any, Any, T]) -> T:
    task = asyncio.create_task(job)
    received: list[signal.Signals] = []

    def on_signal(number: signal.Signals) -> None:
        received.append(number)
        if len(received) <= 2:
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup asked for that
            asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    try:
        return await task
    except asyncio.CancelledError:
        if not received:
            raise
        raise Interrupted(f"Stopped by {received[0].name}. Run the same command again to go on.") from None
