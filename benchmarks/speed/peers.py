"""Rubrics per CPU-second: `armor run` against the literal method on each peer."""

from pathlib import Path

from benchmarks.simulator import Simulator
from benchmarks.speed.environments import PEERS, python_of
from benchmarks.speed.harness import LUNA, RUBRICS, Bench, Figures, Finished, medians, table

ROWS = 1000
LATENCY = 0.05
IN_FLIGHT = 250
PEER_SETTINGS = {
    "IN_FLIGHT": str(IN_FLIGHT),
    "TELEMETRY_ENABLED": "false",
    "CURATOR_VIEWER": "0",
    "CURATOR_DISABLE_RICH_DISPLAY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
_OURS = "`armor run`"


def _figures(done: Finished, sim: Simulator, excused: float = 0) -> Figures:
    return {"cpu": done.cpu_seconds - excused, "calls": sim.stats()["billed_calls"], "seconds": done.seconds}


def _peer(bench: Bench, sim: Simulator, name: str, queries: Path, decisions: dict[str, object]) -> Figures:
    command = [python_of(name), "-m", "benchmarks.speed.drivers", PEERS[name].driver, queries, RUBRICS]
    sim.reset()
    with bench.run(command, sim.env | PEER_SETTINGS) as done:
        if done.decisions() != decisions:
            raise SystemExit(f"The literal method on {name} reached other rubrics than armor run.")
        return _figures(done, sim, excused=float((done.folder / "our_imports").read_text()))


def report(bench: Bench) -> str:
    rows = bench.rows or ROWS
    queries = bench.sample(rows)
    names = bench.chosen(PEERS)
    runs: dict[str, list[Figures]] = {name: [] for name in (_OURS, *names)}
    with bench.simulator(latency=LATENCY) as sim:
        # In turns, so that a slow spell of the machine falls on all.
        for _ in range(bench.repeats):
            with bench.armor_run(sim, queries, f"--model=openai:{LUNA}") as done:
                runs[_OURS].append(_figures(done, sim))
                decisions = done.decisions()
            for name in names:
                runs[name].append(_peer(bench, sim, name, queries, decisions))
    results = {name: medians(figures) for name, figures in runs.items()}
    return table(
        bench.caption(f"{rows:,} queries, {LATENCY:g} s a call, no quota, and equal rubrics from every client"),
        ("Client", "Rubrics per CPU-second", "Our lead", "CPU ms a call", "Calls a rubric", "Seconds"),
        [
            (
                f"`{PEERS[name].requirement}`" if name in PEERS else name,
                f"{rows / got['cpu']:.1f}",
                f"{got['cpu'] / results[_OURS]['cpu']:.2f}x" if name in PEERS else "",
                f"{got['cpu'] / got['calls'] * 1000:.3f}",
                f"{got['calls'] / rows:.1f}",
                f"{got['seconds']:.1f}",
            )
            for name, got in results.items()
        ],
    )
