"""Three shards on one quota that none of them is told, with and without rate-limit headers.

python -m benchmarks.shared_quota [--queries 450] [--rpm 15000]
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.batch import ARMOR, conclude, write_queries
from benchmarks.simulator import simulator

_SHARDS = 3
_TARGET = 0.85


def measure(count: int, rpm: int, latency: float, *, hints: bool) -> dict[str, float]:
    """Quota used is from the first request to the last, so it counts the ramp and the tail."""
    with tempfile.TemporaryDirectory() as scratch, simulator(rpm=rpm, latency=latency, hints=hints) as sim:
        queries, out = write_queries(Path(scratch, "queries.jsonl"), count), Path(scratch, "run")
        command = [*ARMOR, "run", queries, "--out", out, "--model=openai:gpt-6-luna"]
        options = {"env": os.environ | sim.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        shards = [subprocess.Popen([*command, f"--shard={index}/{_SHARDS}"], **options) for index in range(_SHARDS)]
        if any(codes := [shard.wait() for shard in shards]):
            raise RuntimeError(f"The shards exited {codes}.")
        stats = sim.stats()
    seconds = stats["last_request_at"] - stats["first_request_at"]
    return {
        "seconds": round(seconds, 1),
        # The simulator's bucket starts with one second's worth.
        "quota_used": round(stats["quota_requests"] / (rpm / 60 * (seconds + 1)), 3),
        "rejected_share": round(stats["rate_limited"] / stats["requests"], 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=450)
    parser.add_argument("--rpm", type=int, default=15_000)
    parser.add_argument("--latency", type=float, default=0.1)
    options = parser.parse_args()
    results = {
        name: measure(options.queries, options.rpm, options.latency, hints=hints)
        for name, hints in (("with_headers", True), ("without_headers", False))
    }
    conclude(results, {f"{name}_on_target": result["quota_used"] >= _TARGET for name, result in results.items()})


if __name__ == "__main__":
    main()
