"""One client under one condition, on a virtual clock: python -m benchmarks.speed.trial CLIENT CONDITION QUERIES

Writes `trial.json`: when each rubric or step ended, and the simulator's stats.
"""

import asyncio
import gc
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import orjson
from aiolimiter import AsyncLimiter

from armor_async import Criterion, Query, QueryReader, Record, Settings
from armor_async.grading import GRADING_ROLES
from armor_async.jobs.generate import generate
from armor_async.models.call import Call
from armor_async.models.pool import Models
from armor_async.roles.prompts import load_prompts
from armor_async.scoring.backends import SharedModels
from armor_async.scoring.grader import Item
from benchmarks.simulator import Simulator, virtual
from benchmarks.simulator.connection import Connection
from benchmarks.simulator.seeded import prose
from benchmarks.speed.conditions import CONDITIONS, OURS, STEP_PAUSE, Condition
from benchmarks.speed.environments import PEERS
from benchmarks.speed.harness import LUNA
from benchmarks.speed.in_process import connected
from benchmarks.speed.one_call import CASES

ROLLOUTS = 1024
Step = list[tuple[Query, str]]


async def _score(backend: SharedModels, pairs: Step) -> None:
    """What a `Scorer` does on its own thread, which the virtual clock could not follow."""
    scores = await backend.score([Item(*pair) for pair in pairs], lambda *_: None)
    if error := next((score.error for score in scores if score.error), None):
        raise SystemExit(error)


class Trial:
    def __init__(self, condition: Condition, queries: list[Query]) -> None:
        self.condition = condition
        self.queries = queries
        self.now = asyncio.get_running_loop().time
        self.ended: list[float] = []
        self.stats: dict[str, Any] = {}

    async def timed(self, sim: virtual.InProcess, work: Awaitable[object]) -> None:
        task = asyncio.ensure_future(work)
        await asyncio.wait([task], timeout=self.condition.seconds)
        self.stats = sim.stats() | {"ended": list(self.ended), "seconds": self.now()}
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    async def steps(self, score: Callable[[Step], Awaitable[object]]) -> None:
        """Here `ended` holds each step's length."""
        for step in range(self.condition.steps):
            pairs = []
            for number in range(ROLLOUTS):
                criteria = tuple(Criterion(prose(20, number // 8, n)) for n in range(4 + number // 8 % 2))
                query = Query(f"q{number // 8}", self.queries[number // 8 % len(self.queries)].messages, criteria)
                pairs.append((query, prose(300, step, number)))
            began = self.now()
            await score(pairs)
            self.ended.append(self.now() - began)
            await asyncio.sleep(STEP_PAUSE)

    async def ours(self) -> None:
        async def rows() -> AsyncIterator[Query]:
            for query in self.queries:
                yield query

        async def note(result: object) -> None:
            if isinstance(result, Record):
                self.ended.append(self.now())

        with connected(**self.condition.options) as sim:
            given = {"model": f"openai:{LUNA}", "method": "armor", **self.condition.settings}
            warm_cache = given.pop("warm_cache", True)
            settings = Settings(**given)
            if self.condition.steps:
                async with Models(settings, ["verifier"]) as models:
                    backend = SharedModels(models, load_prompts(GRADING_ROLES, None), 600, warm_cache)
                    await self.timed(sim, self.steps(partial(_score, backend)))
            else:
                await self.timed(sim, generate(rows(), Path("out"), settings, listener=note))

    async def peer(self, name: str) -> None:
        loop, self._sim = asyncio.get_running_loop(), virtual.InProcess(**self.condition.options)
        server = await loop.create_server(lambda: Connection(self._sim.handle), "127.0.0.1", 0, backlog=65535)
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        os.environ.update(Simulator(url, 0).env, IN_FLIGHT=str(self.condition.told.in_flight))
        time.time = time.monotonic = loop.time
        await import_module(f"benchmarks.speed.drivers.{PEERS[name].driver}").drive(self)

    async def through(self, send: Callable[[Call, int], Awaitable[str]]) -> None:
        """The peer runs the literal method, evenly paced and with few enough queries at once."""
        from benchmarks.speed.drivers import shared

        told = self.condition.told
        limiter = AsyncLimiter(max(told.per_second / 4, 1), max(0.25, 1 / told.per_second)) if told.per_second else None

        async def paced(call: Call, round: int) -> str:
            if limiter:
                await limiter.acquire(len(call.system + shared.user_text(call)) / 4 if told.tokens else 1)
            return await send(call, round)

        async def worker() -> None:
            for query in waiting:
                await shared.evolve(query, paced)
                self.ended.append(self.now())

        async def score(pairs: Step) -> None:
            await asyncio.gather(*[shared.verify(query, response, paced) for query, response in pairs])

        waiting = iter(self.queries)
        work = self.steps(score) if self.condition.steps else asyncio.gather(*[worker() for _ in range(told.active)])
        await self.timed(self._sim, work)


async def main(client: str, condition: str, queries: str) -> None:
    trial = Trial((CONDITIONS | CASES)[condition], [row for row in QueryReader([queries]) if isinstance(row, Query)])
    await (trial.ours() if client == OURS else trial.peer(client))
    Path("trial.json").write_bytes(orjson.dumps(trial.stats))  # noqa: ASYNC240


if __name__ == "__main__":
    gc.set_threshold(50_000, 10, 10)
    virtual.run(main(*sys.argv[1:]))
