"""CPU a call: `evolve()` in a plain `asyncio.run`, against the command."""

import sys

from benchmarks.simulator import Simulator
from benchmarks.speed.harness import RUBRICS, Bench, Figures, Finished, medians, table

ROWS = 1000
LATENCY = 0.1
_PROGRAM = f"""
import asyncio, sys
from armor_async import QueryReader, Settings, evolve

async def main():
    async for _ in evolve(QueryReader(sys.argv[1:]), "{RUBRICS.parent}", Settings(method="armor")):
        pass

asyncio.run(main())
"""


def _cpu_ms(done: Finished, sim: Simulator) -> float:
    return done.cpu_seconds / sim.stats()["billed_calls"] * 1000


def report(bench: Bench) -> str:
    rows = bench.rows or ROWS
    queries = bench.sample(rows)

    def measure(sim: Simulator) -> Figures:
        with bench.armor_run(sim, queries) as done:
            command = _cpu_ms(done, sim)
        sim.reset()
        with bench.run([sys.executable, "-c", _PROGRAM, queries], sim.env) as done:
            return {"command": command, "library": _cpu_ms(done, sim)}

    with bench.simulator(latency=LATENCY) as sim:
        command, library = medians([measure(sim) for _ in range(bench.repeats)]).values()
    return table(
        bench.caption(f"CPU ms a call, for {rows:,} queries on the default models at {LATENCY:g} s a call"),
        ("`armor run`", "`evolve()`", "Ratio"),
        [(f"{command:.3f}", f"{library:.3f}", f"{library / command:.2f}x")],
    )
