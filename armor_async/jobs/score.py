"""Scoring a file of responses: in order, as a stream, and through a journal."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import aclosing, closing
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import orjson

from armor_async.errors import ConfigError
from armor_async.jobs.job import Job, Observer, open_job
from armor_async.jobs.score_inputs import ResponseRow
from armor_async.roles.role import VERIFIER
from armor_async.scheduler import read_in_thread
from armor_async.scoring import Grader, Score
from armor_async.scoring.backends import score_on, subject_of
from armor_async.scoring.healthbench import Totals, example_scores
from armor_async.scoring.items import Item
from armor_async.settings import Settings
from armor_async.store.files import LineFile, json_line, replace_file
from armor_async.store.folder import RunFolder
from armor_async.store.journal import Result

_CALLS_EACH = 5
# How far the work may run ahead of one slow row. Finished rows wait in memory until that one is written.
_MOST_UNWRITTEN = 50_000


@dataclass(frozen=True, slots=True)
class ScoreSummary:
    """Means are over the rows that were scored."""

    scored: int
    failed: int
    mean_reward: float | None
    healthbench: dict[str, dict[str, float]]


def folder_of(out: Path) -> RunFolder:
    return RunFolder(out.with_name(f"{out.name}.run"))


def summary_file(out: Path) -> Path:
    return folder_of(out).path / "summary.json"


class Scoring:
    def __init__(self, job: Job, out: Path) -> None:
        self._job = job
        self._grader = Grader(warm_cache=True)
        self._file = LineFile(out)
        self._finished: dict[int, tuple[ResponseRow, Score]] = {}
        self._written = 0
        self._wrote = asyncio.Event()
        self._reward_sum = 0.0
        self._healthbench = Totals()

    async def unscored(self, rows: AsyncIterable[ResponseRow]) -> AsyncIterator[tuple[int, ResponseRow, Item]]:
        """Rows that need no call are settled here, where the cost cap does not hold them up."""
        position = 0
        async for row in rows:
            while position - self._written >= _MOST_UNWRITTEN:
                self._wrote.clear()
                await self._wrote.wait()
            if isinstance(row.work, Score):
                self._finish(position, row, row.work)
            elif saved := self._saved(row.work):
                self._job.progress.on_reused()
                self._finish(position, row, saved)
            else:
                yield position, row, row.work
            position += 1
        self._job.progress.total = position

    async def score(self, work: tuple[int, ResponseRow, Item]) -> None:
        position, row, item = work
        job = self._job
        score = await score_on(job.models, job.prompts, self._grader, item, urgency=1)
        if score.reward is not None:
            job.progress.on_done(len(score.verdicts))
            if found := job.journal.find(subject_of(item)[1]):
                job.journal.set_result(found[0], Result(_plan(item), orjson.dumps(score), b""))
        self._finish(position, row, score)

    def _saved(self, item: Item) -> Score | None:
        journal = self._job.journal
        result = (found := journal.find(subject_of(item)[1])) and journal.result(found[0])
        return Score.from_fields(orjson.loads(result.record)) if result and result.plan == _plan(item) else None

    def _finish(self, position: int, row: ResponseRow, score: Score) -> None:
        if code := score.error_code:
            self._job.progress.failures[code] += 1
        self._finished[position] = row, score
        while self._written in self._finished:
            self._write(*self._finished.pop(self._written))
            self._written += 1
            self._wrote.set()

    def _write(self, row: ResponseRow, score: Score) -> None:
        added: dict[str, Any] = {"reward": score.reward, "verdicts": score.verdicts, "error": score.error}
        self._reward_sum += score.reward or 0.0
        if row.tags and score.reward is not None:
            added["healthbench"] = example_scores(score, row.tags)
            self._healthbench.add(added["healthbench"], row.tags.example)
        try:
            line = json_line(row.fields | added)
        except TypeError:
            line = json_line(_plain(row.fields) | added)
        self._file.append(line)

    def summary(self) -> ScoreSummary:
        progress = self._job.progress
        mean = self._reward_sum / progress.done if progress.done else None
        return ScoreSummary(progress.done, progress.failures.total(), mean, self._healthbench.summary())

    def close(self) -> None:
        self._file.close()


def _plan(item: Item) -> str:
    return sha256(repr(item.query.criteria).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    """What JSON readers cannot hold, such as a decimal, bytes or a 30-digit id, becomes text."""
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    try:
        orjson.dumps(value)
    except TypeError:
        return str(value)
    return value


async def score_file(
    rows: Iterable[ResponseRow], out: Path, settings: Settings, *, observer: Observer | None = None
) -> ScoreSummary:
    """Returns when `out` has a line for every row, and raises Stop otherwise. The file is rebuilt by each run."""
    folder = folder_of(out)
    _refuse_foreign(out, folder)
    identity = {"command": "score"}
    async with open_job(
        folder, settings, [VERIFIER], identity=identity, calls_each=_CALLS_EACH, observer=observer
    ) as job:
        summary_file(out).unlink(missing_ok=True)
        with closing(Scoring(job, out)) as scoring:
            async with aclosing(read_in_thread(rows)) as stream:
                await job.run_each(scoring.unscored(stream), scoring.score)
        summary = scoring.summary()
        replace_file(summary_file(out), [orjson.dumps(summary, option=orjson.OPT_INDENT_2), b"\n"])
    return summary


def _refuse_foreign(out: Path, folder: RunFolder) -> None:
    if not folder.journal.exists() and out.exists() and out.stat().st_size:
        raise ConfigError(f"{out} has no journal beside it, and would be overwritten. Remove it, or use another --out.")
