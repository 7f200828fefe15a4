"""Calls and dollars for the same rubrics. Both methods run on our client, so that they differ in nothing else."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.simulator.catalog import MODELS
from benchmarks.speed.harness import ARMOR, RUBRICS, Bench, table

ROWS = 1000
_LITERAL = (sys.executable, "-m", "benchmarks.speed.literal")


class Bill(NamedTuple):
    calls: int
    dollars: float
    uncached_dollars: float
    decisions: dict[str, object]


def _uncached_dollars(model: str, used: dict[str, Any]) -> float:
    """The same tokens at list price, with no cache reads and no surcharge for writes."""
    return (used["input_tokens"] * MODELS[model].input + used["output_tokens"] * MODELS[model].output) / 1e6


def _bill(bench: Bench, queries: Path, program: tuple[str, ...], *flags: str) -> Bill:
    command = [*program, "run", queries, f"--out={RUBRICS.parent}", "--method=armor", *flags]
    with bench.simulator(latency=0.05) as sim, bench.run(command, sim.env) as done:
        stats = sim.stats()
        uncached = sum(_uncached_dollars(model, used) for model, used in stats["models"].items())
        return Bill(stats["billed_calls"], stats["dollars"], uncached, done.decisions())


def report(bench: Bench) -> str:
    rows = bench.rows or ROWS
    queries = bench.sample(rows)
    literal = _bill(bench, queries, _LITERAL, "--method=literal")
    ours = _bill(bench, queries, ARMOR)
    flex = _bill(bench, queries, ARMOR, "--tier=flex")
    if not literal.decisions == ours.decisions == flex.decisions:
        raise SystemExit("The literal method, armor and armor on flex did not all reach the same rubrics.")
    steps = [
        ("Literal method, no prefix cache", literal.calls, literal.uncached_dollars),
        ("Only the calls that can matter", ours.calls, ours.uncached_dollars),
        ("and prefix caches (`armor run`)", ours.calls, ours.dollars),
        ("and `--tier flex`", flex.calls, flex.dollars),
    ]
    lines = [
        (
            name,
            f"{calls / rows:.1f}",
            f"{calls / literal.calls:.3f}x",
            f"{dollars / rows * 1000:.2f}",
            f"{dollars / before:.3f}x",
            f"{dollars / literal.uncached_dollars:.3f}x",
        )
        for (name, calls, dollars), (*_, before) in zip(steps, [steps[0], *steps], strict=False)
    ]
    caption = f"Simulated: {rows:,} queries on the default models, with equal rubrics. One run, as outcomes are seeded."
    header = ("", "Calls a rubric", "Of literal", "Dollars per 1,000", "Of the row above", "Of literal")
    return (
        f"{table(caption, header, lines)}\n\nWith prefix caches on both sides and on the same tier, `armor run` costs "
        f"{ours.dollars / literal.dollars:.3f}x the literal method's dollars."
    )
