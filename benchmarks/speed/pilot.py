"""How close a pilot's projection comes to the cost of the whole run."""

from statistics import median

from armor_async import QueryReader, Settings
from armor_async.jobs.pilot import project, trial_of
from armor_async.jobs.pilot_sample import draw
from armor_async.store.folder import RunFolder
from armor_async.store.opening import reading
from benchmarks.speed.harness import RUBRICS, Bench, table

SAMPLES = (50, 100)
SEEDS = 200


def report(bench: Bench) -> str:
    """A simulated query costs the same in a pilot as in the run, so one run serves every seed."""
    path = bench.sample(bench.rows) if bench.rows else bench.queries
    queries, settings, rows = list(QueryReader([str(path)])), Settings(), []
    with bench.simulator() as sim, bench.armor_run(sim, path) as done:
        cost = sim.stats()["dollars"]
        with reading(RunFolder(done.folder / RUBRICS.parent)) as journal:
            trials = {query.id: trial_of(journal, query.id) for query in queries}
    for size in SAMPLES:
        samples = (draw(queries, size, seed) for seed in range(SEEDS))
        costs = [project(s, [trials[query.id] for query in s.queries], {}, settings, 8).cost_usd for s in samples]
        errors = [abs(projected.value / cost - 1) for projected in costs]
        close = sum(error <= 0.15 for error in errors) / SEEDS
        covered = sum(projected.low <= cost <= projected.high for projected in costs) / SEEDS
        rows.append((size, f"{median(errors):.1%}", f"{max(errors):.1%}", f"{close:.0%}", f"{covered:.0%}"))
    return table(
        f"Simulated: {len(queries):,} queries on the default models, and {SEEDS} seeds for each sample size.",
        ("Sample", "Median error", "Worst", "Pilots within 15%", "Ranges that held the cost"),
        rows,
    )
