"""The main job: queries in, rubrics out."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterable, Awaitable, Callable, Collection
from contextlib import aclosing, closing
from dataclasses import replace
from pathlib import Path

from armor_async.errors import CallError, Stop
from armor_async.formats import QueryReader
from armor_async.jobs.job import Job, Observer, open_job
from armor_async.jobs.progress import Snapshot
from armor_async.jobs.record import Record, story_to_json
from armor_async.jobs.shard_rows import ShardRows
from armor_async.log import logger
from armor_async.methods import method_named
from armor_async.methods.evolution import Method, Plan
from armor_async.query import Failure, Query
from armor_async.roles.asker import Asker
from armor_async.scheduler import read_in_thread
from armor_async.settings import Settings
from armor_async.store.files import LineFile, json_line, replace_file
from armor_async.store.folder import RunFolder
from armor_async.store.journal import Result

Listener = Callable[[Record | Failure], Awaitable[None]]


def plan_of(settings: Settings) -> Plan:
    return Plan(settings.rounds, settings.patience)


def plan_name(plan: Plan) -> str:
    return f"T={plan.rounds} P={plan.patience}"


async def evolve_query(job: Job, method: Method, plan: Plan, query: Query, subject: str) -> Result | Failure:
    """Evolve one rubric, filed in the journal under `subject`, and return once it is saved. Raises only Stop."""
    with job.models.caller(subject, query.digest()) as caller:
        try:
            evolution = await method.evolve(Asker.of(query, caller, job.prompts), query.criteria, plan)
        except CallError as error:
            return Failure(query.id, error.reason, error.detail)
        except Stop:
            raise
        except Exception as error:  # a bug that one odd query sets off must not end the night
            logger().exception("query_crashed", id=query.id)
            return Failure(query.id, "internal_error", f"{type(error).__name__}: {error}")
    record = Record.of(query, method.name, plan, evolution, caller.account.entries)
    result = Result(plan_name(plan), record.to_json(), story_to_json(evolution))
    job.journal.set_result(caller.account.query, result)
    job.progress.on_done(record.usage.calls)
    await job.journal.saved()
    return result


class Generation:
    """Keeps `rubrics.jsonl` and `failures.jsonl` in step with the journal.

    A rubric made under another T or P stays in the file until the run ends, and then the file is replaced whole.
    """

    def __init__(self, job: Job, method: Method, plan: Plan, listener: Listener | None) -> None:
        self._job = job
        self._method = method
        self._plan = plan
        self._listener = listener
        self._rubrics = LineFile(job.folder.rubrics, job.journal.records())
        self._failures = LineFile(job.folder.failures)
        self._outdated = False
        self.shard_rows = ShardRows(job.folder)

    async def handle(self, row: Query | Failure) -> None:
        job, journal = self._job, self._job.journal
        self.shard_rows.note(row)
        outcome: Result | Failure
        if isinstance(row, Query):
            number, known = journal.register(row.id, row.digest())
            earlier = journal.result(number) if known else None
            if earlier and earlier.plan == plan_name(self._plan):
                job.progress.on_reused()
                return await self._tell(earlier)
            self._outdated |= earlier is not None
            outcome = await evolve_query(job, self._method, self._plan, row, row.id)
            if isinstance(outcome, Result) and not earlier:
                self._rubrics.append(outcome.record)
        else:
            outcome = row
        if isinstance(outcome, Failure):
            self._fail(outcome)
        return await self._tell(outcome)

    def _fail(self, failure: Failure) -> None:
        journal = self._job.journal
        if (found := journal.find(failure.id)) and journal.result(found[0]):
            journal.set_result(found[0], None)  # a row is never in both files; its calls stay saved
            self._outdated = True
        self._failures.append(json_line(failure))
        self._job.progress.failures[failure.reason] += 1

    def keep_failures(self, failures: Collection[Failure]) -> None:
        """The others are being tried again."""
        earlier, self._failures = self._failures, LineFile(self._job.folder.failures, map(json_line, failures))
        earlier.close()
        self._job.progress.failures = Counter(failure.reason for failure in failures)

    async def _tell(self, outcome: Result | Failure) -> None:
        if self._listener:
            await self._listener(Record.from_json(outcome.record) if isinstance(outcome, Result) else outcome)

    def close(self) -> None:
        self._rubrics.close()
        self._failures.close()
        journal = self._job.journal
        journal.flush()
        if self._outdated:
            replace_file(self._job.folder.rubrics, (record + b"\n" for record in journal.records()))
        if other := journal.count_results(other_than=plan_name(self._plan)):
            self._job.progress.notes.append(
                f"{other:,} rubrics in the file were made with other --rounds or --patience."
            )


async def generate(
    rows: QueryReader | AsyncIterable[Query | Failure],
    out: Path,
    settings: Settings,
    *,
    observer: Observer | None = None,
    listener: Listener | None = None,
    total: int | None = None,
) -> Snapshot:
    """Returns when every row has a rubric or a failure, and raises Stop otherwise."""
    method = method_named(settings.method)
    folder = RunFolder(out, settings.shard)
    identity = {"command": "run", "method": method.name}
    async with open_job(
        folder, settings, method.roles, identity=identity, calls_each=method.typical_calls, observer=observer
    ) as job:
        generation = Generation(job, method, plan_of(settings), listener)
        with generation.shard_rows.kept(), closing(generation):
            if isinstance(rows, QueryReader):
                await _read_files(job, rows, generation)
            else:
                job.progress.total = total
                await job.run_each(generation.shard_rows.share_of(rows), generation.handle)
        job.progress.total = job.progress.done + job.progress.failures.total()
    assert job.last is not None
    return job.last


async def _read_files(job: Job, reader: QueryReader, generation: Generation) -> None:
    async def count() -> None:
        await asyncio.sleep(0.2)  # the first calls matter more than the ETA
        async for total in read_in_thread(reader.count() for _ in range(1)):
            job.progress.total = total

    if job.folder.shard:
        reader.selection = replace(reader.selection, shard=job.folder.shard)
    counting = asyncio.create_task(count())
    try:
        async with aclosing(read_in_thread(reader)) as rows:
            await job.run_each(rows, generation.handle)
        generation.shard_rows.input_digest = reader.input_digest
    finally:
        counting.cancel()
        await asyncio.gather(counting, return_exceptions=True)
        if reader.renamed:
            job.progress.notes.append(f"{reader.renamed:,} repeated ids got a suffix: #2, #3...")
        if reader.dropped:
            job.progress.notes.append(f"{reader.dropped:,} duplicate queries were dropped.")
