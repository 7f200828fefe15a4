"""What the parts share: the queries, a client and a simulator on separate cores, and the tables."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from armor_async import Query, QueryReader
from benchmarks.simulator import Simulator, simulator
from benchmarks.speed.environments import ROOT

ARMOR = (sys.executable, "-m", "armor_async")
LUNA, FLASH_LITE, HAIKU = "gpt-6-luna", "gemini-3.1-flash-lite", "claude-haiku-5-5"
RUBRICS = Path("out", "rubrics.jsonl")

Figures = dict[str, float]


@dataclass(frozen=True)
class Finished:
    """A whole process, from start to exit. Its folder is deleted once the measuring is done."""

    folder: Path
    started_at: float
    seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def records(self) -> Iterator[dict[str, Any]]:
        with (self.folder / RUBRICS).open("rb") as lines:
            yield from map(json.loads, lines)

    def decisions(self) -> dict[str, object]:
        return {r["id"]: (r["criteria"], [played["outcome"] for played in r["rounds"]]) for r in self.records()}


@dataclass(frozen=True)
class Bench:
    queries: Path
    scratch: Path
    repeats: int
    simulator_core: int
    rows: int | None = None
    only: Sequence[str] = ()
    jobs: int = 1

    def simulator(self, **options: Any) -> AbstractContextManager[Simulator]:
        return simulator(cpu=self.simulator_core, **options)

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or any(word in name for word in self.only)]

    def sample(self, rows: int) -> Path:
        """A seeded draw. Past the end of the queries they come again, numbered, so that no two prompts are equal."""
        found = [query for query in QueryReader([str(self.queries)]) if isinstance(query, Query)]
        random.Random(0).shuffle(found)
        path = self.scratch / f"{rows}.jsonl"
        with path.open("w") as file:
            for number, query in enumerate(islice(cycle(found), rows)):
                messages = [asdict(message) for message in query.messages]
                if lap := number // len(found):
                    messages[-1]["content"] += f" ({lap})"
                print(json.dumps({"id": f"q{number}", "messages": messages}), file=file)
        return path

    @contextmanager
    def run(self, command: Sequence[object], env: Mapping[str, str]) -> Iterator[Finished]:
        """The process gets none of the user's keys, proxies or settings, and an empty home."""
        with TemporaryDirectory(dir=self.scratch) as folder, Path(folder, "log").open("w+") as log:
            env = {"PATH": os.environ["PATH"], "HOME": folder, "PYTHONPATH": str(ROOT), **env}
            words = [str(word) for word in command]
            started_at = time.time()
            process = subprocess.Popen(words, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.time() - started_at
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                log.seek(0)
                raise SystemExit(f"{' '.join(words)} exited with {process.returncode}:\n{log.read()[-3000:]}")
            yield Finished(Path(folder), started_at, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def armor_run(self, sim: Simulator, queries: Path, *flags: str) -> AbstractContextManager[Finished]:
        sim.reset()
        return self.run([*ARMOR, "run", queries, f"--out={RUBRICS.parent}", "--method=armor", *flags], sim.env)

    def caption(self, text: str) -> str:
        runs = "One run" if self.repeats == 1 else f"Medians of {self.repeats} runs"
        return f"Simulated: {text}. {runs}."


def medians(runs: Sequence[Figures]) -> Figures:
    return {name: median(run[name] for run in runs) for name in runs[0]}


def table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (f"| {' | '.join(map(str, cells))} |" for cells in (header, ["---"] * len(header), *rows))
    return f"{caption}\n\n" + "\n".join(lines)
