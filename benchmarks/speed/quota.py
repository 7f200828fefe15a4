"""The share of a quota that `armor run` uses from start to exit, when it is told nothing about it."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Timer
from typing import Any

from benchmarks.speed.harness import FLASH_LITE, HAIKU, LUNA, Bench, Figures, medians, table

ROWS = 500
SPREAD = 0.5
QUICK, SLOW = 0.1, 1.0
# Cases that run at once take turns to start, which is when a client needs the whole core.
_STAGGER_SECONDS = 1.5
_COUNTED_AS = {"rpm": "quota_requests", "tpm": "quota_tokens", "output_tpm": "quota_output_tokens"}
_OPENAI, _GEMINI = f"openai:{LUNA}", f"gemini:{FLASH_LITE}"


@dataclass(frozen=True)
class Case:
    """`changes` lists the seconds after which `rpm` changes, and its new value."""

    name: str
    model: str
    options: Mapping[str, Any]
    latencies: Sequence[float] = (QUICK, SLOW)
    changes: Sequence[tuple[float, float]] = ()
    flags: Sequence[str] = ()

    def allowed(self, limit: str, seconds: float) -> float:
        total, per_minute = self.options[limit] * seconds, self.options[limit]
        for at, changed in self.changes:
            total += (changed - per_minute) * max(0, seconds - at)
            per_minute = changed
        return total / 60


_MOVING = {"latencies": (QUICK,), "changes": ((20, 7_500), (40, 20_000))}
# Each limit lets 500 queries through in about a minute.
CASES = (
    Case("15,000 RPM, in headers", _OPENAI, {"rpm": 15_000}),
    Case("15,000 RPM, no hints", _GEMINI, {"rpm": 15_000, "hints": False}),
    Case("OpenAI tokens: 35M TPM, input or cap", _OPENAI, {"tpm": 35e6}),
    Case("Gemini tokens: 20M TPM, input", _GEMINI, {"tpm": 20e6}),
    Case("Anthropic tokens: 8M TPM uncached, 2M output", f"anthropic:{HAIKU}", {"tpm": 8e6, "output_tpm": 2e6}),
    Case("Changing RPM, in headers", _OPENAI, {"rpm": 15_000}, **_MOVING),
    Case("Changing RPM, no hints", _GEMINI, {"rpm": 15_000, "hints": False}, **_MOVING),
    Case("Self-hosted, 32 slots", "compatible:self-hosted@{url}/v1", {"slots": 32}, (QUICK,), flags=("--timeout=3",)),
)


def _measure(bench: Bench, queries: Path, case: Case, latency: float, turn: Lock) -> Figures:
    with turn:
        time.sleep(_STAGGER_SECONDS if bench.jobs > 1 else 0)
    with bench.simulator(latency=latency, latency_spread=SPREAD, **case.options) as sim:
        timers = [Timer(at, sim.configure, kwargs={"rpm": rpm}) for at, rpm in case.changes]
        for timer in timers:
            timer.daemon = True
            timer.start()
        with bench.armor_run(sim, queries, f"--model={case.model.format(url=sim.url)}", *case.flags) as done:
            for timer in timers:
                timer.cancel()
            stats = sim.stats()
            answered = sum(record["usage"]["calls"] for record in done.records())
    if slots := case.options.get("slots"):
        used = answered * latency / (slots * done.seconds)
    else:
        limits = _COUNTED_AS.keys() & case.options.keys()
        used = max(stats[_COUNTED_AS[limit]] / case.allowed(limit, done.seconds) for limit in limits)
    return {
        "used": used,
        "refused": stats["rate_limited"] / stats["requests"],
        "timeouts": stats["billed_calls"] - answered,
        "seconds": done.seconds,
    }


def report(bench: Bench) -> str:
    rows = bench.rows or ROWS
    queries = bench.sample(rows)
    named = {f"{case.name} | {latency:g} s": (case, latency) for case in CASES for latency in case.latencies}
    turn = Lock()
    with ThreadPoolExecutor(bench.jobs) as pool:
        runs = {
            name: [pool.submit(_measure, bench, queries, *named[name], turn) for _ in range(bench.repeats)]
            for name in bench.chosen(named)
        }
    results = {name: medians([run.result() for run in repeats]) for name, repeats in runs.items()}
    return table(
        bench.caption(
            f"{rows:,} queries, one model, a one-second bucket, log-normal latency with sigma {SPREAD:g}, "
            f"{bench.jobs} at a time on the client's core"
        ),
        ("Limit", "Mean latency", "Share used", "429s", "Timeouts", "Seconds"),
        [
            (name, f"{got['used']:.1%}", f"{got['refused']:.2%}", f"{got['timeouts']:,.0f}", f"{got['seconds']:.1f}")
            for name, got in results.items()
        ],
    )
