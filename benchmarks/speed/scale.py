"""Memory and time at ten times the rows."""

from pathlib import Path

from benchmarks.speed import viewing
from benchmarks.speed.harness import RUBRICS, Bench, Figures, medians, table

ROWS = 10_000
LATENCY = 0.1


def _measure(bench: Bench, queries: Path) -> Figures:
    with bench.simulator(latency=LATENCY) as sim, bench.armor_run(sim, queries) as done:
        on_disk = sum(path.stat().st_size for path in done.folder.rglob("*") if path.is_file())
        return {
            "memory": done.peak_megabytes,
            "seconds": done.seconds,
            "cpu": done.cpu_seconds,
            "disk": on_disk / 2**20,
        } | viewing.measure(bench, done.folder / RUBRICS.parent)


def report(bench: Bench) -> str:
    fewer = bench.rows or ROWS
    results = {}
    for rows in (fewer, 10 * fewer):
        queries = bench.sample(rows)
        results[rows] = medians([_measure(bench, queries) for _ in range(bench.repeats)])
    small, large = results.values()
    return table(
        bench.caption(f"the default models, {LATENCY:g} s a call, no quota"),
        ("Queries", "Peak MB", "Seconds", "CPU seconds", "MB on disk", *viewing.HEADER),
        [
            *((f"{rows:,}", *(f"{figure:,.1f}" for figure in got.values())) for rows, got in results.items()),
            ("Ratio", *(f"{large[name] / small[name]:.2f}x" for name in small)),
        ],
    )
