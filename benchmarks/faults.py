"""Faults in a tenth of all calls and repeated `kill -9`, against a clean run of the same queries.

python -m benchmarks.faults INPUT... [--limit 2000] [--kills 20]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.simulator import Simulator, simulator

_FAULT_RATE = 0.1
_LATENCY = 0.02


@dataclass(frozen=True)
class Endurance:
    rubrics: int
    same_rubrics: int
    kills: int
    faults: int
    clean_calls: int
    billed_calls: int
    paid_twice_after_faults: int
    paid_twice_after_kills: int
    in_flight_at_kills: int
    clean_usd: float
    billed_usd: float
    ledger_usd: float


def endure(arguments: Sequence[object], scratch: Path, *, kills: int, seed: int) -> Endurance:
    with simulator(seed=seed) as sim:
        _finish(_start(sim, arguments, scratch / "clean"))
        clean = sim.stats()
    with simulator(seed=seed, latency=_LATENCY, fault_rate=_FAULT_RATE) as sim:
        out, killed, in_flight = scratch / "faulty", 0, 0
        for moment in sorted(random.Random(seed).sample(range(int(clean["requests"] * 0.95)), kills)):
            process, before = _start(sim, arguments, out), sim.stats()["requests"]
            while (stats := sim.stats())["requests"] <= max(moment, before) and process.poll() is None:
                time.sleep(0.005)
            process.kill()
            killed += process.wait() == -9
            in_flight += stats["in_flight"]
        _finish(_start(sim, arguments, out))
        faulty = sim.stats()
    expected, found = _decisions(scratch / "clean"), _decisions(out)
    spend = json.loads((out / "status.json").read_text())["spend"]
    return Endurance(
        rubrics=len(found),
        same_rubrics=len(set(found) & set(expected)),
        kills=killed,
        faults=sum(faulty["faults"].values()),
        clean_calls=clean["billed_calls"],
        billed_calls=faulty["billed_calls"],
        paid_twice_after_faults=faulty["paid_twice_after_fault"],
        paid_twice_after_kills=faulty["paid_twice"] - faulty["paid_twice_after_fault"] - clean["paid_twice"],
        in_flight_at_kills=in_flight,
        clean_usd=clean["dollars"],
        billed_usd=faulty["dollars"],
        ledger_usd=spend["cost_usd"] + spend["unconfirmed_usd"],
    )


def _start(sim: Simulator, arguments: Sequence[object], out: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "armor_async", "run", "--method=armor", "--timeout=2", f"--out={out}"]
    command += map(str, arguments)
    env = os.environ | sim.env | {"ARMOR_RETRY_DELAY": "0.02"}
    return subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _finish(process: subprocess.Popen[bytes]) -> None:
    if code := process.wait():
        raise RuntimeError(f"armor run exited {code}")


def _decisions(out: Path) -> list[str]:
    records = map(json.loads, (out / "rubrics.jsonl").read_text().splitlines())
    return [json.dumps([r["id"], r["criteria"], [played["outcome"] for played in r["rounds"]]]) for r in records]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--limit", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [*options.inputs, f"--limit={options.limit}"]
        result = endure(arguments, Path(scratch), kills=options.kills, seed=options.seed)
    print("Simulated:", json.dumps(asdict(result), indent=2))


if __name__ == "__main__":
    main()
