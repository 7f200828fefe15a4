"""The Slurm script, with stand-ins for `armor` and `scontrol`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "docker" / "array.sbatch"
UNTIL_STOPPED = "trap 'sleep 0.1; exit 75' TERM; echo started; while :; do sleep 0.02; done"


def start(armor, restarts=0):
    for name, body in {"armor": armor, "scontrol": 'echo "$@"'}.items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    slurm = {"SLURM_ARRAY_JOB_ID": "9", "SLURM_ARRAY_TASK_ID": "2", "SLURM_RESTART_COUNT": str(restarts)}
    env = slurm | {"PATH": f"{Path.cwd()}:{os.defpath}"}
    return subprocess.Popen(["bash", SCRIPT], env=env, stdout=subprocess.PIPE, text=True, start_new_session=True)


@pytest.mark.parametrize(
    ("code", "restarts", "asked"), [(0, 0, ""), (2, 0, ""), (4, 0, ""), (75, 0, "requeue 9_2\n"), (75, 6, "")]
)
def test_only_75_is_requeued_and_not_for_ever(code, restarts, asked):
    task = start(f"exit {code}", restarts)
    assert (task.communicate()[0], task.returncode) == (asked, code)


@pytest.mark.parametrize(
    ("send", "number", "asked"), [(os.kill, signal.SIGUSR1, "requeue 9_2\n"), (os.killpg, signal.SIGTERM, "")]
)
def test_the_time_limit_requeues_and_a_cancellation_does_not(send, number, asked):
    task = start(f"sleep 0.2; {UNTIL_STOPPED}")
    task.stdout.readline()
    send(task.pid, number)
    assert (task.communicate()[0], task.returncode) == (asked, 75)
