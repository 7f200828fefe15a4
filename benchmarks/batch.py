"""What the checks of the container, the shared quota and the Ray launcher have in common."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.simulator import simulator

ARMOR = [sys.executable, "-m", "armor_async"]


def write_queries(path: Path, count: int) -> Path:
    rows = ({"id": f"q{n}", "prompt": f"Explain topic number {n} to a beginner."} for n in range(count))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def rubrics_in(out: Path) -> list[str]:
    """In order of id, and without the timings and costs, which differ from run to run."""
    records = map(json.loads, (out / "rubrics.jsonl").read_text().splitlines())
    return sorted(json.dumps([r["id"], r["criteria"], [each["outcome"] for each in r["rounds"]]]) for r in records)


def single_process_run(queries: Path, out: Path) -> tuple[list[str], int]:
    """The rubrics and the number of calls of an undisturbed run."""
    with simulator() as sim:
        subprocess.run(
            [*ARMOR, "run", queries, "--out", out], env=os.environ | sim.env, check=True, capture_output=True
        )
        return rubrics_in(out), sim.stats()["billed_calls"]


def wait_until(condition: Callable[[], object], process: subprocess.Popen, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"The job did not get that far (exit code {process.returncode}).")
        time.sleep(0.05)


def conclude(figures: dict[str, object], checks: dict[str, bool]) -> None:
    print("Simulated:", json.dumps(figures | checks, indent=2))
    if failed := [name for name, passed in checks.items() if not passed]:
        sys.exit(f"Failed: {', '.join(failed)}")
