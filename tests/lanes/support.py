"""Tests on a virtual clock, where waiting takes no time."""

import asyncio
import functools
import random
from math import inf

from armor_async.models.budget import Budget
from armor_async.models.lanes.lane import Lane
from armor_async.models.lanes.window import Window
from benchmarks.simulator import virtual

ONE_CALL = {"requests": 1}


def on_virtual_clock(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        random.seed(0)  # the jitter of retries
        return virtual.run(test(*arguments, **named))

    return run


def now():
    return asyncio.get_running_loop().time()


def new_lane(*, window=512, most=5000, rpm=None, tpm=None, budget=None, **options):
    limits = {"requests": rpm, "tokens": tpm}
    return Lane(Window(window, most, 120), budget or Budget(inf, 0), limits, **options)


async def for_seconds(seconds, *coroutines):
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    done, running = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
    for task in running:
        task.cancel()
    await asyncio.gather(*running, return_exceptions=True)
    for task in done:
        task.result()
