"""Speed, quota and cost against the simulator, as Markdown tables. Needs Linux, two cores and, for the peers, uv."""

import argparse
import os
import re
import resource
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.environments import ROOT
from benchmarks.speed.harness import Bench

PARTS = (
    *("throughput", "peers", "library", "quota", "conditions", "one_call", "memory", "kills"),
    *("savings", "startup", "projections", "pilot", "viewing", "scale"),
)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all but scale")
    parser.add_argument("--queries", type=Path, default=ROOT / "examples" / "queries.jsonl", help="a file or folder")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, help="queries a run, in place of each part's own; scale adds ten times it")
    parser.add_argument("--only", nargs="+", default=(), metavar="WORD", help="the peers, cases or conditions so named")
    parser.add_argument("--jobs", type=int, default=5, help="quota cases run at once (default: 5)")
    parser.add_argument("--page", type=Path, help="also put each table between its markers in this Markdown file")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("the client and the simulator need a core each")
    return options


def _paste(page: Path, part: str, text: str) -> None:
    section = re.compile(f"(<!-- {part} -->).*?(<!-- /{part} -->)", re.DOTALL)
    pasted, found = section.subn(lambda markers: f"{markers[1]}\n{text}\n{markers[2]}", page.read_text())
    if not found:
        raise SystemExit(f"{page} has no <!-- {part} --> section.")
    page.write_text(pasted)


def main() -> None:
    options = _parse()
    client_core, *_, simulator_core = sorted(os.sched_getaffinity(0))
    # Every client inherits both.
    os.sched_setaffinity(0, {client_core})
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for part in options.parts or PARTS[:-1]:
        with TemporaryDirectory() as scratch:
            queries = options.queries.resolve()
            bench = Bench(
                queries, Path(scratch), options.repeats, simulator_core, options.rows, options.only, options.jobs
            )
            text = import_module(f"benchmarks.speed.{part}").report(bench)
        print(f"## {part}\n\n{text}\n", flush=True)
        if options.page:
            _paste(options.page, part, text)


if __name__ == "__main__":
    main()
