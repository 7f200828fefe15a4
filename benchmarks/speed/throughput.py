"""Every query given, on the default models, with no quota."""

from benchmarks.speed.harness import Bench, Figures, medians, table

LATENCIES = (0.1, 1.0)


def _measure(bench: Bench, latency: float) -> Figures:
    queries = bench.sample(bench.rows) if bench.rows else bench.queries
    with bench.simulator(latency=latency) as sim, bench.armor_run(sim, queries) as done:
        stats = sim.stats()
        return {
            "rubrics": sum(1 for _ in done.records()),
            "calls": stats["billed_calls"],
            "seconds": done.seconds,
            "cpu": done.cpu_seconds,
            "peak": stats["peak_in_flight"],
            "megabytes": done.peak_megabytes,
        }


def report(bench: Bench) -> str:
    results = {latency: medians([_measure(bench, latency) for _ in range(bench.repeats)]) for latency in LATENCIES}
    return table(
        bench.caption("the default models, no quota, one core, from start to exit"),
        ("Latency", "Rubrics", "Calls", "Seconds", "Calls/s", "CPU ms a call", "Most in flight", "Peak MB"),
        [
            (
                f"{latency:g} s",
                f"{got['rubrics']:,.0f}",
                f"{got['calls']:,.0f}",
                f"{got['seconds']:.1f}",
                f"{got['calls'] / got['seconds']:,.0f}",
                f"{got['cpu'] / got['calls'] * 1000:.3f}",
                f"{got['peak']:,.0f}",
                f"{got['megabytes']:.0f}",
            )
            for latency, got in results.items()
        ],
    )
