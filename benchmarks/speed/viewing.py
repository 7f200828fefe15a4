"""How long a report takes to build, to open and to search."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.report_screenshot import chromium, open_report
from benchmarks.speed.harness import ARMOR, RUBRICS, Bench, Figures, medians, table

ROWS = 2_000
HEADER = ("Report: build s", "MB", "open s", "search s")


@contextmanager
def _on_both_cores(bench: Bench) -> Iterator[None]:
    """A browser is several processes, and nobody runs one on a single core."""
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, own | {bench.simulator_core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, own)


def measure(bench: Bench, out: Path) -> Figures:
    with bench.run([*ARMOR, "report", out], {}) as done, _on_both_cores(bench), chromium() as browser:
        page = browser.new_page()
        began = time.monotonic()
        open_report(page, out)
        opened = time.monotonic()
        page.get_by_label("Search").fill("qzxqzxqzx")
        page.wait_for_selector(".list summary", state="detached", strict=False)
        return {
            "build": done.seconds,
            "size": (out / "report.html").stat().st_size / 2**20,
            "open": opened - began,
            "search": time.monotonic() - opened,
        }


def report(bench: Bench) -> str:
    rows = bench.rows or ROWS
    with bench.simulator() as sim, bench.armor_run(sim, bench.sample(rows)) as done:
        got = medians([measure(bench, done.folder / RUBRICS.parent) for _ in range(bench.repeats)])
    return table(
        bench.caption("the report of a run, opened in headless Chromium on both cores, until every chart is drawn"),
        ("Queries", *HEADER),
        [(f"{rows:,}", *(f"{figure:.1f}" for figure in got.values()))],
    )
