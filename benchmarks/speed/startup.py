"""How long the command takes to say or send anything."""

from collections.abc import Sequence
from statistics import median

from benchmarks.simulator import Simulator
from benchmarks.speed.environments import PEERS, python_of
from benchmarks.speed.harness import ARMOR, Bench, table
from benchmarks.speed.peers import PEER_SETTINGS

# A start is short and noisy, so each repeat takes several.
_STARTS = 5


def _seconds(bench: Bench, sim: Simulator, command: Sequence[object]) -> float:
    """To the first call, or to the exit if there is none."""
    sim.reset()
    with bench.run(command, sim.env | PEER_SETTINGS) as done:
        first_call = sim.stats()["first_request_at"]
        return first_call - done.started_at if first_call else done.seconds


def report(bench: Bench) -> str:
    commands = {
        "`armor --help`": [*ARMOR, "--help"],
        "`armor run`, to its first call": [*ARMOR, "run", bench.queries, "--out=out", "--rounds=0"],
    }
    for name in bench.chosen(["lm-deluge"]):
        script = [python_of(name), "-m", "benchmarks.speed.drivers.deluge_first_call"]
        commands[f"`{PEERS[name].requirement}`, to its first call"] = script
    starts = _STARTS * bench.repeats
    rows = []
    with bench.simulator() as sim:
        for name, command in commands.items():
            _seconds(bench, sim, command)  # compiles our bytecode and warms the disk cache
            rows.append((name, f"{median(_seconds(bench, sim, command) for _ in range(starts)):.2f}"))
    return table(f"Simulated provider. Medians of {starts} starts.", ("From the process's start", "Seconds"), rows)
