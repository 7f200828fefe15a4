"""Projects the cost of the paper's main table from a simulated sample of each benchmark, at list prices.

python -m benchmarks.eval_cost FOLDER [OPTION...]

FOLDER holds judgebench-*, rm-bench-* and llmbar/. The options go to `armor eval`.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.simulator import simulator

METHODS = ("direct", "tick", "rocketeval", "chasing-tail", "rrd", "rubrichub", "armor")
# Rows in the full benchmark. LLMBar stands in for Chat-Hard, 419 of whose 456 pairs come from it.
ROWS = {"judgebench-*": 350, "rm-bench-*": 1327, "llmbar/*": 456}
SAMPLE = 24


def evaluate(files, options):
    with simulator() as sim, TemporaryDirectory() as out:
        command = [sys.executable, "-m", "armor_async", "eval", *files, "--out", out, "--sample", str(SAMPLE)]
        command += [*(f"--method={name}" for name in METHODS), *options]
        subprocess.run(command, env=os.environ | sim.env, check=True, capture_output=True)
        return json.loads(Path(out, "eval.json").read_text())


def main(folder, *options):
    calls, dollars = Counter(), Counter()
    for pattern, rows in ROWS.items():
        summary = evaluate(sorted(Path(folder).glob(pattern)), options)
        spends = [
            (result["method"], result[part]) for result in summary["methods"] for part in ("generation", "grading")
        ]
        for name, spend in [*spends, ("all, sharing calls", summary["spend"])]:
            calls[name] += spend["calls"] * rows / SAMPLE
            dollars[name] += spend["cost_usd"] * rows / SAMPLE
    for name in calls:
        print(f"{name:<20} {round(calls[name], -3):>12,.0f} calls  ${dollars[name]:,.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
