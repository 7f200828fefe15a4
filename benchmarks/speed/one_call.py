"""What `--one-call` gains where requests are the limit."""

from dataclasses import replace

from benchmarks.speed.conditions import OURS, ROWS, Condition, Stats, Told, figure, provider
from benchmarks.speed.harness import Bench, table

RPM = 10_000
_PROVIDER = provider(1, rpm=RPM, latency_spread=0.2)
_TOLD = Told(200, per_second=RPM / 60.25)


def _hourly(stats: Stats) -> str:
    return f"{len(stats['ended']) / stats['ended'][-1] * 3600:,.0f}"


def _step(stats: Stats) -> str:
    return f"{stats['ended'][-1]:.1f}"


_EVOLVING = Condition("", _PROVIDER, None, _TOLD, _hourly)
_SCORING = Condition("", _PROVIDER, None, _TOLD, _step, steps=2)
_CLIENTS = {
    "literal": ("The literal method on lm-deluge, told the limit", "lm-deluge", {}),
    "armor": ("`--method armor`", OURS, {}),
    "armor-one": ("`--method armor --one-call`", OURS, {"one_call": True}),
    "plus-one": ("`--method armor-plus --one-call`", OURS, {"method": "armor-plus", "one_call": True}),
}
CASES = {
    f"{name}-{work}": replace(condition, settings=settings)
    for name, (_, _, settings) in _CLIENTS.items()
    for work, condition in (("evolving", _EVOLVING), ("scoring", _SCORING))
}


def report(bench: Bench) -> str:
    rows = bench.rows or ROWS
    queries, lines = bench.sample(rows), []
    for name in bench.chosen(_CLIENTS):
        title, client, _ = _CLIENTS[name]
        cases = f"{name}-evolving", f"{name}-scoring"
        lines.append([title, *(figure(bench, client, case, CASES[case], queries) for case in cases)])
    caption = f"Simulated, on a virtual clock: {rows:,} queries, one model, {RPM:,} RPM and 1 s a call. One run."
    return table(caption, ("Client", "Rubrics an hour", "Seconds for a step of 128 x 8"), lines)
