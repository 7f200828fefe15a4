"""What `kill -9` takes from a cost cap, when each comes with as many calls in flight as the run will send."""

import json
import os
import subprocess
import time

from benchmarks.speed.harness import ARMOR, RUBRICS, Bench, table

ROWS = 2000
CAP = 5
KILLS = 5
_SETTLE_SECONDS = 1.0


def report(bench: Bench) -> str:
    queries, out = bench.sample(bench.rows or ROWS), bench.scratch / "out"
    command = [*ARMOR, "run", str(queries), f"--out={out}", "--method=armor", f"--max-cost={CAP}"]
    quiet = subprocess.DEVNULL
    with bench.simulator() as sim:

        def start() -> subprocess.Popen[bytes]:
            return subprocess.Popen(command, env=os.environ | sim.env, stdout=quiet, stderr=quiet)

        for _ in range(KILLS):
            sim.configure(latency=0.05)
            process, before = start(), sim.stats()["requests"]
            while sim.stats()["requests"] < before + 1000 and process.poll() is None:
                time.sleep(0.05)
            sim.configure(latency=3600)
            time.sleep(_SETTLE_SECONDS)
            process.kill()
            process.wait()
        in_flight = sim.stats()["in_flight"]
        sim.configure(latency=0.05)
        start().wait()
        billed = sim.stats()["dollars"]
    reserved = json.loads((out / "status.json").read_text())["spend"]["unconfirmed_usd"]
    rubrics = (out / RUBRICS.name).read_bytes().count(b"\n")
    return table(
        f"Simulated: `--max-cost {CAP}` on the default models, killed {KILLS} times and then run to the cap. One run.",
        ("Calls lost in flight", "Left reserved", "Of the cap", "Billed", "Rubrics"),
        [(in_flight, f"${reserved:.2f}", f"{reserved / CAP:.1%}", f"${billed:.2f}", rubrics)],
    )
