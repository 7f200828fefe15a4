"""The main job: queries in, rubrics out."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from time import time

import orjson

from armor_async.errors import CallError, OutOfBudget, Stop
from armor_async.formats import QueryReader
from armor_async.jobs.intake import CHANGED_QUERY, LEFT_INPUT, Intake, Redo
from armor_async.jobs.job import Job, Observer, open_job
from armor_async.jobs.progress import Snapshot
from armor_async.jobs.recipe import Recipe
from armor_async.jobs.record import Record, story_to_json
from armor_async.jobs.rubrics import Rubrics
from armor_async.jobs.shard_rows import ShardRows
from armor_async.jobs.verifier_check import VerdictWatch
from armor_async.log import logger
from armor_async.query import Failure, Query
from armor_async.roles.asker import Asker
from armor_async.rubric import rubric_fields
from armor_async.scheduler import read_in_thread
from armor_async.settings import Settings
from armor_async.store.files import append_line, json_line, replace_lines
from armor_async.store.folder import RunFolder
from armor_async.store.tables import SavedQuery, Version

Listener = Callable[[Record | Failure], Awaitable[None]]

_COUNT_SECONDS = 2.0


class Generation:
    """Keeps `rubrics.jsonl` and `failures.jsonl` in step with the journal.

    New lines are appended at once. Lines that change, such as a rubric made under another T or P, wait for `publish`.
    """

    def __init__(self, job: Job, recipe: Recipe, listener: Listener | None = None, redo: Redo | None = None) -> None:
        self.rubrics = Rubrics(job.folder, job.journal)
        self.intake = Intake(job.journal, redo or Redo())
        self.failures = {failure.id: failure for failure in job.journal.failures()}
        self.watch: VerdictWatch | None = None
        job.progress.contents = self.rubrics.contents
        self._job = job
        self._recipe = replace(recipe, settings=job.models.settings)  # with the folder's T and P
        self._listener = listener
        self._rules = orjson.dumps(rubric_fields(recipe.rules)).decode() if recipe.rules else ""
        self._failures_outdated = True
        self.publish_failures()

    async def handle(self, row: Query | Failure) -> None:
        """Returns once the outcome is saved. Raises only Stop."""
        self.intake.seen.add(row.id)
        outcome = await self._rubric_for(row) if isinstance(row, Query) else row
        if isinstance(outcome, Failure):
            self._job.progress.failures[outcome.reason] += 1
        self._set_failure(row.id, outcome if isinstance(outcome, Failure) else None)
        if self._listener:
            await self._listener(outcome if isinstance(outcome, Failure) else Record.from_json(outcome.record))

    def finished(self, saved: SavedQuery, query: Query) -> Version | None:
        """The query's latest rubric, unless it is due for another."""
        latest = self._job.journal.latest(saved.number)
        if latest is None or latest.attempt != saved.attempt:
            return None
        return latest if latest.plan in ("", self._recipe.plan_name(query)) or saved.id in self.intake.changed else None

    async def _rubric_for(self, query: Query) -> Version | Failure:
        saved, query = self.intake.admit(query)
        if latest := self.finished(saved, query):
            self._job.progress.on_reused()
            self._mark_done(saved)
            return self._amended(latest, CHANGED_QUERY if saved.id in self.intake.changed else None, query.columns)
        return await self._evolve(saved, query)

    async def _evolve(self, saved: SavedQuery, query: Query) -> Version | Failure:
        job, recipe = self._job, self._recipe
        with job.models.caller(saved.number, shared=False) as caller:
            try:
                asker = replace(Asker.of(query, caller, job.prompts, recipe.grading, saved.attempt), watch=self.watch)
                evolution = await recipe.method.evolve(asker, query.criteria, recipe.plan)
            except CallError as error:
                return Failure(query.id, error.reason, error.detail)
            except Stop:
                raise
            except Exception as error:  # a bug that one odd query sets off must not end the night
                logger().exception("query_crashed", id=query.id)
                return Failure(query.id, "internal_error", f"{type(error).__name__}: {error}")
        latest = job.journal.latest(saved.number)
        record = Record.of(query, recipe, evolution, caller.entries()[saved.earlier_calls :])
        if latest:
            redone = latest.attempt != saved.attempt
            record = replace(record, version=latest.number + 1, origin="redone" if redone else "evolved")
        made = record.version, record.origin, recipe.plan_name(query), saved.attempt, self._rules, time()
        version = self.rubrics.add(Version(saved.number, *made, record.to_json()), story_to_json(evolution))
        self._mark_done(saved)
        job.progress.on_done(record.usage.calls)
        await job.journal.saved()
        self.rubrics.append(version)
        return version

    def _mark_done(self, saved: SavedQuery) -> None:
        if saved.submitted:
            self._job.journal.update_query(saved._replace(submitted=False))

    def _amended(self, latest: Version, warning: str | None, columns: object = None) -> Version:
        """Rules, columns and what the input says of a query change its record at no cost."""
        own = [name for name in orjson.loads(latest.record)["warnings"] if name not in (CHANGED_QUERY, LEFT_INPUT)]
        changes = {"warnings": [*own, warning] if warning else own} | ({"columns": columns} if columns else {})
        return self.rubrics.amended(latest, self._rules, changes)

    def _set_failure(self, query_id: str, failure: Failure | None) -> None:
        if (earlier := self.failures.pop(query_id, None)) != failure:
            self._job.journal.set_failure(query_id, failure)
            self._failures_outdated |= earlier is not None
        if failure:
            self.failures[query_id] = failure
            if not earlier:
                append_line(self._job.folder.failures, json_line(failure))

    def end_of_input(self, *, whole: bool) -> None:
        """Every selected row has been handled. Only if that was the `whole` input are the others known to be gone."""
        journal, intake, notes = self._job.journal, self.intake, self._job.progress.notes
        for name in self.failures.keys() - intake.seen - set(journal.submitted_ids()) if whole else ():
            self._set_failure(name, None)
        left = 0
        for saved, has_left in intake.unseen():
            if latest := journal.latest(saved.number):
                flagged = (
                    name for name in orjson.loads(latest.record)["warnings"] if name in (CHANGED_QUERY, LEFT_INPUT)
                )
                self._amended(latest, LEFT_INPUT if has_left and whole else next(flagged, None))
                left += has_left and whole
        if left:
            notes.append(f"{left:,} queries have left the input. Their rubrics stay, with the warning {LEFT_INPUT}.")
        intake.end_redo(self.failures)

    def publish_failures(self) -> None:
        if self._failures_outdated:
            replace_lines(self._job.folder.failures, map(json_line, self.failures.values()))
            self._failures_outdated = False

    def close(self) -> None:
        self.publish_failures()
        self.rubrics.publish()
        journal, adopted = self._job.journal, self.rubrics.adopted
        kept = sum(bool((saved := journal.find(name)) and journal.latest(saved.number)) for name in self.failures)
        counts = {
            "edited rubrics were adopted as new versions.": adopted["edited"],
            "rubrics were not in the journal, and were taken from the file.": adopted["recovered"],
            "failed rows keep the rubric that they had before.": kept,
            "rubrics in the file were made with other --rounds or --patience.": journal.count_other_plans(
                self._recipe.plan_name()
            ),
            "rubrics were written for a query that is now read more fully. They are kept, and "
            f"--redo-warning {CHANGED_QUERY} writes them again.": len(self.intake.changed),
        }
        self._job.progress.notes += [f"{count:,} {what}" for what, count in counts.items() if count]


async def generate(
    rows: QueryReader | AsyncIterable[Query | Failure],
    out: Path,
    settings: Settings,
    *,
    redo: Redo | None = None,
    observer: Observer | None = None,
    listener: Listener | None = None,
    sample_size: int | None = None,
) -> Snapshot:
    """Returns when every row has a rubric or a failure, and raises Stop otherwise."""
    folder = RunFolder(out, settings.shard)
    recipe = Recipe.of(settings, folder)
    async with open_job(
        folder,
        settings,
        recipe.roles,
        identity=recipe.identity,
        remembered=recipe.remembered,
        calls_each=recipe.calls_each,
        observer=observer,
    ) as job:
        if redo:
            redo.check(job.journal, folder.shard)
        shard_rows = ShardRows(folder)
        with shard_rows.kept(), closing(Generation(job, recipe, listener, redo)) as generation:
            watch = generation.watch = VerdictWatch(job.models, job.prompts, recipe.grading)

            async def handle(row: Query | Failure) -> None:
                shard_rows.note(row)
                await generation.handle(row)

            if isinstance(rows, QueryReader):
                await _read_files(job, rows, handle)
                shard_rows.input_digest = rows.input_digest
                generation.end_of_input(whole=not (rows.selection.limit or rows.selection.sample))
            else:
                job.progress.total = sample_size
                await job.run_each(shard_rows.share_of(rows), handle)
                generation.end_of_input(whole=sample_size is None)
            job.announce(await watch.conclude())
        job.progress.total = job.progress.done + job.progress.failures.total()
    assert job.last is not None
    return job.last


async def _read_files(job: Job, reader: QueryReader, handle: Callable[[Query | Failure], Awaitable[None]]) -> None:
    told = False

    async def count() -> None:
        await asyncio.sleep(0.2)  # the first calls matter more than the ETA
        async for total in read_in_thread(reader.count() for _ in range(1)):
            job.progress.input_rows = total
            job.progress.total = total and round(total / job.models.settings.shard_count)

    async def tell_columns_first(row: Query | Failure) -> None:
        nonlocal told
        if not told:
            told = True
            job.announce(reader.columns.note())
        await handle(row)

    if job.folder.shard:
        reader.selection = replace(reader.selection, shard=job.folder.shard)
    counting = asyncio.create_task(count())
    try:
        await job.run_each(reader, tell_columns_first)
    except OutOfBudget:
        await asyncio.wait([counting], timeout=_COUNT_SECONDS)  # to say how far the run got
        raise
    finally:
        counting.cancel()
        await asyncio.gather(counting, return_exceptions=True)
        if reader.renamed:
            job.progress.notes.append(f"{reader.renamed:,} repeated ids got a suffix: #2, #3...")
        if reader.dropped:
            job.progress.notes.append(f"{reader.dropped:,} duplicate queries were dropped.")
