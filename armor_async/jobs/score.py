"""Scoring a file of responses: in order, as a stream, and through a journal."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson

from armor_async.errors import ConfigError
from armor_async.formats.ids import hashed
from armor_async.formats.responses import ResponseRow
from armor_async.grading import GRADING_ROLES, Score
from armor_async.jobs.job import Job, Observer, open_job
from armor_async.models.state import Urgency
from armor_async.query import Failure, Query
from armor_async.scheduler import read_in_thread
from armor_async.scoring.grader import Grader, Item
from armor_async.scoring.healthbench import Totals, example_scores
from armor_async.settings import Settings
from armor_async.store.files import append_line, json_line, replace_file
from armor_async.store.folder import RunFolder
from armor_async.store.rollout_log import RolloutLog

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
    def __init__(self, job: Job, out: Path, log: RolloutLog) -> None:
        self._job = job
        self._grader = Grader(job.models, job.prompts, Urgency.USUAL)
        self._out = out
        self._log = log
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
            if isinstance(row.rubric, Failure):
                self._finish(position, row, Score.failed(row.rubric.reason, row.rubric.detail))
            elif saved := self._grader.saved(item := _item(position, row, row.rubric.query)):
                self._log.add(item.rollout(replace(saved, version=item.query.version)))
                self._job.progress.on_reused()
                self._finish(position, row, saved)
            else:
                yield position, row, item
            position += 1
        self._job.progress.total = position

    async def score(self, work: tuple[int, ResponseRow, Item]) -> None:
        position, row, item = work
        score = await self._grader.score(item)
        self._log.add(item.rollout(score))
        if score.reward is not None:
            self._job.progress.on_done(len(score.verdicts))
        self._finish(position, row, score)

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
        if not isinstance(row.rubric, Failure) and (tags := row.rubric.tags) and score.reward is not None:
            added["healthbench"] = example_scores(score, tags)
            self._healthbench.add(added["healthbench"], tags.example)
        append_line(self._out, json_line(row.joined(added)))

    def summary(self) -> ScoreSummary:
        progress = self._job.progress
        mean = self._reward_sum / progress.done if progress.done else None
        return ScoreSummary(progress.done, progress.failures.total(), mean, self._healthbench.summary())


def _item(position: int, row: ResponseRow, query: Query) -> Item:
    """Named by its place and content, so that the log counts it once however often the command is run."""
    step = str(row.fields.get("step"))
    name = hashed(f"{position}:{query.id}:{row.answer}", b"rollout").hex()[:16]
    return Item(query, row.answer, int(step) if step.isdecimal() and len(step) < 16 else None, name)


async def score_file(
    rows: Iterable[ResponseRow], out: Path, settings: Settings, *, observer: Observer | None = None
) -> ScoreSummary:
    """Returns when `out` has a line for every row, and raises Stop otherwise.

    Rows stream into `out`, unless it holds an earlier run's. That stays until this run has got further, or finished.
    """
    folder = folder_of(out)
    _refuse_foreign(out, folder)
    async with open_job(
        folder,
        settings.unsharded(),
        GRADING_ROLES,
        identity={"command": "score"},
        calls_each=_CALLS_EACH,
        observer=observer,
    ) as job:
        earlier_bytes, was_whole = _size(out), summary_file(out).exists()
        draft = folder.draft if earlier_bytes else out
        draft.write_bytes(b"")
        scoring = Scoring(job, draft, log := RolloutLog.create(settings.log or folder.path, settings.log_max_mb))
        try:
            async with aclosing(read_in_thread(rows)) as stream:
                await job.run_each(scoring.unscored(stream), scoring.score)
        except BaseException:
            if not was_whole and _size(draft) > earlier_bytes:
                draft.replace(out)
            raise
        finally:
            log.flush()
        draft.replace(out)
        summary = scoring.summary()
        replace_file(summary_file(out), [orjson.dumps(summary, option=orjson.OPT_INDENT_2), b"\n"])
    return summary


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _refuse_foreign(out: Path, folder: RunFolder) -> None:
    if not folder.journal.exists() and _size(out):
        raise ConfigError(f"{out} has no journal beside it, and would be overwritten. Remove it, or use another --out.")
