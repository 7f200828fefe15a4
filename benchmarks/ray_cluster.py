"""`armor ray` on two local nodes: stopped by a signal, resumed, and a worker killed, against a single process.

`docker/check-ray` runs this where loopback is the only network, as some of Ray's servers listen on every address.
"""

import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from armor_async.jobs.status import writer_of
from armor_async.store.folder import RunFolder
from benchmarks.batch import ARMOR, conclude, rubrics_in, single_process_run, wait_until, write_queries
from benchmarks.simulator import simulator

_QUERIES = 600
_SHARDS = 4
_RAY_VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # the second means loopback


@contextmanager
def two_nodes(scratch: Path) -> Iterator[str]:
    """The nodes have no keys of their own."""
    os.environ.update(_RAY_VARIABLES, RAY_TMPDIR=str(scratch), HOME=str(scratch))  # Ray keeps a token under HOME
    from ray.cluster_utils import Cluster

    node = {"num_cpus": _SHARDS // 2, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        yield cluster.address
    finally:
        cluster.shutdown()


def _node_of(pid: int) -> str:
    """The worker's parent, which is its node's raylet."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]


def check(scratch: Path) -> None:
    queries, out = write_queries(scratch / "queries.jsonl", _QUERIES), scratch / "run"
    expected, calls = single_process_run(queries, scratch / "single")
    shards = [RunFolder(out, (index, _SHARDS)) for index in range(_SHARDS)]
    with two_nodes(scratch) as address, simulator(latency=0.3) as sim, (scratch / "log").open("wb") as log:
        command = [*ARMOR, "ray", queries.name, "--out", out.name, f"--shards={_SHARDS}", f"--address={address}"]
        options = {"cwd": scratch, "env": os.environ | sim.env, "stdout": log, "stderr": log}
        driver = subprocess.Popen(command, **options)
        try:
            wait_until(lambda: sim.stats()["billed_calls"] > calls / 4, driver)
            driver.terminate()
            stopped = driver.wait(60)
            states = {json.loads(shard.status.read_text())["state"] for shard in shards if shard.status.exists()}
            driver = subprocess.Popen(command, **options)
            wait_until(lambda: sim.stats()["billed_calls"] > calls * 0.6, driver)
            workers, before = [writer_of(shard).pid for shard in shards], sim.stats()
            nodes = set(map(_node_of, workers))
            os.kill(workers[0], signal.SIGKILL)
            code, stats = driver.wait(300), sim.stats()
        except Exception:
            print((scratch / "log").read_text())
            raise
        finally:
            driver.kill()
        keys = [value.encode() for name, value in sim.env.items() if name.endswith("_API_KEY")]
    files = [path for path in scratch.rglob("*") if path.is_file()]
    conclude(
        {
            "rubrics": len(rubrics_in(out)),
            "single_process_calls": calls,
            "calls_at_kill": before["billed_calls"],
            "paid_twice": stats["billed_calls"] - calls,
        },
        {
            "a_signal_stopped_it_cleanly": stopped == 75 and states == {"stopped"} and not before["paid_twice"],
            "used_both_nodes": len(nodes) == 2,
            "the_worker_was_replaced": writer_of(shards[0]).pid != workers[0],
            "exited_0": code == 0,
            "same_rubrics": rubrics_in(out) == expected,
            "no_key_in_any_log_or_file": not any(key in path.read_bytes() for path in files for key in keys),
        },
    )


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("Run docker/check-ray, which keeps the cluster off the network.")
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))


if __name__ == "__main__":
    main()
