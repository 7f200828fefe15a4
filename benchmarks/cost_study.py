"""The paper's cost study (B.2): tokens, dollars, calls and seconds for each round and role.

    python -m benchmarks.cost_study [--simulate] INPUT... --out DIR [any option of armor run]

It pays the providers that `armor run` would, and resumes as it does. It writes DIR/cost-study.md and a plot,
DIR/cost-study.html. With --simulate, all goes to DIR/simulated.
"""

import argparse
import os
import subprocess
import sys
from itertools import accumulate
from pathlib import Path

from armor_async.report.document import document
from armor_async.report.figures import Figures, Use, read_figures
from benchmarks.simulator import simulator
from benchmarks.speed.harness import ARMOR, table

_SOME_ROWS_FAILED = 3
_SIMULATED = {"latency": 1.0, "latency_spread": 0.5, "rpm": 15_000}
_DRAW = """start(async () => {
  const { rounds, shares, sums } = await unpack("study");
  const cumulative = sums.map(([name, series]) => chart(name, "Cumulative", rounds, series, { stacked: true }));
  const evolving = [{ name: "share", kind: "line", values: shares }];
  const last = chart("Share still evolving", "In each round", rounds, evolving, { written: percent });
  section("rounds", "By round and role", grid(cumulative, last));
});"""
_COLUMNS = {
    "Calls": ".2f",
    "Tokens in": ",.0f",
    "Tokens out": ",.0f",
    "Dollars": ".6f",
    "Model s": ".2f",
    "Wait s": ".2f",
}


def per_query(use: Use, queries: int) -> dict[str, float | None]:
    totals = (use.calls, use.input_tokens, use.output_tokens, use.cost_usd, use.model_seconds, use.quota_wait_seconds)
    return {name: None if total is None else total / queries for name, total in zip(_COLUMNS, totals, strict=True)}


def tables(figures: Figures, caption: str) -> str:
    def cells(use: Use) -> list[str]:
        means = per_query(use, figures.queries)
        return ["no price" if mean is None else format(mean, _COLUMNS[name]) for name, mean in means.items()]

    rounds = [(r.round, f"{r.evolving_share:.0%}", *cells(r.total)) for r in figures.rounds]
    roles = [(role, *cells(use)) for role, use in figures.roles.items()]
    both = [(r.round, role, *cells(use)) for r in figures.rounds for role, use in r.roles.items()]
    return "\n\n".join(
        [
            table(caption, ("Round", "Still evolving", *_COLUMNS), [*rounds, ("All", "", *cells(figures.total))]),
            table("By role:", ("Role", *_COLUMNS), roles),
            table("By round and role:", ("Round", "Role", *_COLUMNS), both),
        ]
    )


def plot(figures: Figures, caption: str, path: Path) -> None:
    means = {
        role: [per_query(played.roles.get(role, Use()), figures.queries) for played in figures.rounds]
        for role in figures.roles
    }
    sums = [
        (name, [{"name": role, "values": list(accumulate(mean[name] for mean in own))} for role, own in means.items()])
        for name, total in per_query(figures.total, figures.queries).items()
        if total is not None
    ]
    rounds, shares = zip(*((played.round, played.evolving_share) for played in figures.rounds), strict=True)
    study = {"rounds": rounds, "shares": shares, "sums": sums}
    path.write_bytes(document("Cost study", _DRAW, {"study": study}, about=caption))


def _run(arguments: list[str], simulate: bool) -> int:
    command = [*ARMOR, "run", *arguments]
    if not simulate:
        return subprocess.run(command, stdout=sys.stderr).returncode
    with simulator(**_SIMULATED) as sim:
        return subprocess.run(command, stdout=sys.stderr, env=os.environ | sim.env).returncode


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--simulate", action="store_true", help="stand in for OpenAI, Gemini and Anthropic")
    options, passed_on = parser.parse_known_args()
    # A real run must never resume from simulated replies.
    out = options.out / "simulated" if options.simulate else options.out
    status = _run([*passed_on, f"--out={out}"], options.simulate)
    if status not in (0, _SOME_ROWS_FAILED) or not (figures := read_figures(out)).queries:
        return status
    caption = f"{'Simulated' if options.simulate else 'Measured'}: means for one query, over {figures.queries:,}."
    text = tables(figures, caption)
    print(text)
    (out / "cost-study.md").write_text(f"{text}\n")
    plot(figures, caption, out / "cost-study.html")
    return status


if __name__ == "__main__":
    sys.exit(main())
