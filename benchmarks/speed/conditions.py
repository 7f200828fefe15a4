"""Slow, crowded and erratic providers: our default settings, against peers that are told the right ones."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed.environments import python_of
from benchmarks.speed.harness import Bench, table
from benchmarks.speed.peers import PEER_SETTINGS

ROWS = 2348
STEP_PAUSE = 30
OURS = "armor"
_PEERS = ("lm-deluge", "openai")

Stats = Mapping[str, Any]


class Told(NamedTuple):
    """A peer's settings. `per_second` is in calls, or in `tokens`."""

    active: int
    in_flight: int = 5000
    per_second: float = 0
    tokens: bool = False


@dataclass(frozen=True)
class Condition:
    """`options` are the simulator's. With `settings`, the row is a control, in which only we run."""

    title: str
    options: Mapping[str, Any]
    seconds: float | None
    told: Told
    figure: Callable[[Stats], str]
    steps: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)


def _rubrics(stats: Stats) -> str:
    first = f", the first at {stats['ended'][0]:.0f} s" if stats["ended"] else ""
    return f"{len(stats['ended']):,} rubrics{first}; {stats['abandoned'] / stats['billed_calls']:.1%} timed out"


def _share(counted: str, per_minute: float) -> Callable[[Stats], str]:
    def figure(stats: Stats) -> str:
        refused = (stats["rate_limited"] - stats["faults"].get("rate_limit", 0)) / stats["requests"]
        # The bucket starts with a second's worth.
        return f"{stats[counted] / (per_minute / 60 * (stats['seconds'] + 1)):.1%} of the quota; {refused:.1%} 429s"

    return figure


def _steps(stats: Stats) -> str:
    first, *later = stats["ended"]
    return f"first step {first:.1f} s, later ones {min(later):.1f} to {max(later):.1f} s"


def _by_window(stats: Stats) -> str:
    counts = Counter(int(at // 600) for at in stats["ended"])
    return f"{', '.join(str(counts[n]) for n in range(4))} rubrics"


def provider(latency: float, noise: float = 0, **options: Any) -> dict[str, Any]:
    faults = {"fault_rate": noise, "fault_kinds": ["rate_limit"], "rate_limit_latency": 0.1}
    return {"latency": latency, "latency_spread": 0.4, **faults, **options}


_UNSTATED = {"rpm": 15_000, "hints": False}
_SLOW = Condition("50 s a call and no limit, for 20 minutes", provider(50), 1200, Told(ROWS), _rubrics)
_STEPS = Condition(
    "Eight steps of 1,024 rollouts, 30 s apart, with 2% random 429s",
    provider(1, 0.02, latency_spread=0.2, hints=False),
    None,
    Told(0),
    _steps,
    steps=8,
)
CONDITIONS = {
    "slow": _SLOW,
    "slow-control": replace(
        _SLOW, title="The same with `--timeout 900 --concurrency 5000`", settings={"timeout": 900, "concurrency": 5000}
    ),
    "crowded": Condition(
        "100 slots at 8 s and a queue, for 10 minutes", provider(8, slots=100), 600, Told(70, 120), _rubrics
    ),
    "noisy": Condition(
        "15,000 RPM, no hints and 10% random 429s, for 2 minutes",
        provider(1, 0.1, **_UNSTATED),
        120,
        Told(300, per_second=249),
        _share("quota_requests", 15_000),
    ),
    "unstated": Condition(
        "The same with no random 429s",
        provider(1, **_UNSTATED),
        120,
        Told(300, per_second=249),
        _share("quota_requests", 15_000),
    ),
    "low": Condition(
        "480 RPM, no hints and 10% random 429s, for 15 minutes",
        provider(1, 0.1, rpm=480, hints=False),
        900,
        Told(15, per_second=7.96),
        _share("quota_requests", 480),
    ),
    "steps": _STEPS,
    "steps-control": replace(_STEPS, title="The same with `warm_cache=False`", settings={"warm_cache": False}),
    "spend": Condition(
        "$2 in any 10 minutes, by the 10 minutes",
        provider(1, spend_limit=2, hints=False),
        2400,
        Told(25, per_second=16),
        _by_window,
    ),
    "tokens": Condition(
        "15M TPM that count input alone, for 2 minutes",
        provider(1, tpm=15e6, counts_cap=False),
        120,
        Told(300, per_second=249_000, tokens=True),
        _share("quota_tokens", 15e6),
    ),
}


def figure(bench: Bench, client: str, name: str, condition: Condition, queries: Path) -> str:
    python = sys.executable if client == OURS else python_of(client)
    with bench.run([python, "-m", "benchmarks.speed.trial", client, name, queries], PEER_SETTINGS) as done:
        found = condition.figure(json.loads((done.folder / "trial.json").read_text()))
    print(f"{name}, {client}: {found}", file=sys.stderr)
    return found


def report(bench: Bench) -> str:
    queries, rows = bench.sample(bench.rows or ROWS), []
    for name in bench.chosen(CONDITIONS):
        condition = CONDITIONS[name]
        peers = ["" if condition.settings else figure(bench, peer, name, condition, queries) for peer in _PEERS]
        rows.append([condition.title, figure(bench, OURS, name, condition, queries), *peers])
    caption = "Simulated, on a virtual clock: one model, and log-normal latency drawn afresh for each attempt. One run."
    return table(caption, ("Condition", "`armor`, told nothing", "lm-deluge, told", "openai SDK, told"), rows)
