"""Simulated calls per query, for each method: python -m benchmarks.method_calls [QUERIES]"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from armor_async.methods import METHODS
from benchmarks.simulator import simulator


def main(count: int) -> None:
    with TemporaryDirectory() as folder, simulator() as sim:
        rows = (json.dumps({"prompt": f"Explain topic number {n} to a beginner."}) for n in range(count))
        Path(folder, "queries.jsonl").write_text("\n".join(rows))
        env = {name: value for name, value in os.environ.items() if not name.startswith("ARMOR_")} | sim.env
        for name in METHODS:
            sim.reset()
            command = [sys.executable, "-m", "armor_async", "run", "queries.jsonl", "--out", name, "--method", name]
            subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
            print(f"{name:14}{sim.stats()['billed_calls'] / count:6.1f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
