"""Runs the built image on simulated queries, stops it midway and resumes. `docker/check-image` calls this.

The entry point runs as an engine would run it: as PID 1, as the image's user, on a read-only root with a volume.
"""

import argparse
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.batch import conclude, rubrics_in, single_process_run, wait_until, write_queries
from benchmarks.simulator import simulator

_QUERIES = 2000
_DOCKER_GRACE_SECONDS = 10
_MOUNT_AND_RUN = """
    root=$1 volume=$2; shift 2
    mount --bind -o ro "$root" "$root"
    mount --bind "$volume" "$root/data"
    mount -t proc proc "$root/proc"
    mount -t tmpfs tmpfs "$root/tmp"
    mount -t tmpfs tmpfs "$root/dev"
    for device in null urandom; do touch "$root/dev/$device"; mount --bind "/dev/$device" "$root/dev/$device"; done
    exec "$@"
"""


class Container:
    def __init__(self, root: Path, config: dict, volume: Path) -> None:
        user, group = config["User"].split(":")
        os.chown(volume, int(user), int(group))
        self.log = volume / "log.jsonl"
        self._volume = volume
        self._config = config
        self._enter = [
            *("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", _MOUNT_AND_RUN, "sh", root, volume),
            *("unshare", f"--root={root}", f"--wd={config['WorkingDir']}", f"--setuid={user}", f"--setgid={group}"),
        ]

    def start(self, env: dict[str, str], *arguments: str) -> subprocess.Popen:
        """Keys are handed over as secret files."""
        variables = list(self._config["Env"])
        for name, value in env.items():
            if name.endswith("_API_KEY"):
                (self._volume / name).write_text(value + "\n")
            variables.append(f"{name}_FILE=/data/{name}" if name.endswith("_API_KEY") else f"{name}={value}")
        with self.log.open("ab") as log:
            command = [*self._enter, "env", "-i", *variables, *self._config["Entrypoint"], *arguments]
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log)


def _entry_point(process: subprocess.Popen) -> tuple[int, dict[str, list[str]]]:
    """Its pid on the host, and what the kernel says of it."""
    pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return pid, {name.rstrip(":"): values for name, *values in map(str.split, lines)}


def check(root: Path, config: dict, volume: Path) -> None:
    expected, calls = single_process_run(write_queries(volume / "queries.jsonl", _QUERIES), volume / "single")
    container, command = Container(root, config, volume), ("run", "queries.jsonl", "--out", "run")
    with simulator(latency=0.2) as sim:
        process = container.start(sim.env, *command)
        try:
            wait_until(lambda: sim.stats()["billed_calls"] > calls / 2, process)
            pid, status = _entry_point(process)
            signalled = time.monotonic()
            os.kill(pid, signal.SIGTERM)
            stopped = process.wait(60)
            seconds, midway = time.monotonic() - signalled, sim.stats()["billed_calls"]
            process = container.start(sim.env, *command)
            resumed = process.wait(600)
        finally:
            process.kill()
        stats, log = sim.stats(), container.log.read_text()
        keys = [value for name, value in sim.env.items() if name.endswith("_API_KEY")]
    found = rubrics_in(volume / "run")
    conclude(
        {
            "image_megabytes": round(sum(p.lstat().st_size for p in root.rglob("*")) / 1e6),
            "rubrics": len(found),
            "calls_at_stop": midway,
            "calls": stats["billed_calls"],
            "single_process_calls": calls,
            "seconds_to_stop": round(seconds, 2),
        },
        {
            "ran_as_pid_1": status["NSpid"][-1] == "1",
            "ran_without_root": "0" not in status["Uid"],
            "stopped_with_75_in_time": stopped == 75 and seconds < _DOCKER_GRACE_SECONDS,
            "resumed_to_0": resumed == 0,
            "same_rubrics": found == expected and len(found) == _QUERIES,
            "nothing_paid_twice": stats["billed_calls"] == calls,
            "logged_progress_as_json": "progress" in [json.loads(line)["event"] for line in log.splitlines()],
            "logged_no_key": not any(key in log for key in keys),
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the image's files")
    parser.add_argument("image", type=Path, help="the output of `buildah inspect`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as volume:
        check(options.root, json.loads(options.image.read_text())["OCIv1"]["config"], Path(volume))


if __name__ == "__main__":
    main()
