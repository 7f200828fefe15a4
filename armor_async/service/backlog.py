"""Accepted queries, from the journal to their rubrics. The work belongs to no connection."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from time import monotonic

import orjson

from armor_async.errors import Stop
from armor_async.formats.rubrics import query_of
from armor_async.jobs.generate import Generation
from armor_async.jobs.intake import is_same
from armor_async.jobs.job import Job
from armor_async.jobs.recipe import Recipe
from armor_async.jobs.record import Record
from armor_async.log import logger
from armor_async.query import Failure, Query
from armor_async.service.problems import Problem, overloaded
from armor_async.store.files import json_line
from armor_async.store.tables import Version

_LONGEST_PAUSE_SECONDS = 30.0
_RETRY_AFTER_SECONDS = 10
_PUBLISH_SECONDS = 2.0

# Gets the id of each query that ends, and None when none of them can go on.
_Inbox = asyncio.Queue[str | None]


class Backlog:
    """Out of money, or with a bad key, it pauses, and tries one query from time to time until one finishes."""

    def __init__(self, job: Job, recipe: Recipe, max_queued: int) -> None:
        self.paused: Problem | None = None
        self._job = job
        self._max_queued = max_queued
        self.generation = Generation(job, recipe, self._on_ended)
        self._queue = deque(job.journal.submitted_ids())
        self._pending = dict.fromkeys(self._queue)
        self._failures = self.generation.failures
        self._followers: defaultdict[str, set[_Inbox]] = defaultdict(set)
        self._changed = asyncio.Event()
        self._taken = 0
        self._pause_seconds = self._retry_at = 0.0
        job.progress.done = job.progress.reused = len(set(job.journal.finished_ids()) - self._pending.keys())
        self._count()

    def __len__(self) -> int:
        return len(self._pending)

    async def accept(self, queries: Sequence[Query]) -> None:
        """All or none. Returns once they are on disk."""
        journal = self._job.journal
        if stop := self._job.models.stopped:
            raise stop.again()
        self._refuse_conflicts(queries)
        new = {query.id: query for query in queries if query.id not in self._pending and not self._is_done(query)}
        if len(new) > self._max_queued:
            raise Problem(413, "too_large", f"That is over {self._max_queued:,} queries (--max-queued). Split it.")
        if new and len(self) + len(new) > self._max_queued:
            raise overloaded(f"{len(self):,} queries are waiting (--max-queued).", _RETRY_AFTER_SECONDS)
        for query in new.values():
            journal.update_query(self.generation.intake.admit(query)[0]._replace(submitted=True))
        self._pending |= dict.fromkeys(new)
        self._queue += new
        self._count()
        await journal.saved()
        self._retry_at = 0.0  # someone may just have refilled the account
        self._changed.set()

    def ids(self) -> list[str]:
        return list(dict.fromkeys([*self._job.journal.finished_ids(), *self._failures, *self._pending]))

    def require(self, query_id: str) -> None:
        if not (query_id in self._pending or query_id in self._failures or self._result(query_id)):
            raise Problem(404, "unknown_id", "No query was submitted under that id.")

    def rubric(self, query_id: str) -> Query | None:
        version = self._result(query_id)
        return version and query_of(orjson.loads(version.record))

    def line(self, query_id: str) -> bytes:
        """Where a query stands, as an Outcome in JSON."""
        fields: dict[str, object] = {"id": query_id, "status": "pending"}
        if query_id in self._pending:
            if self.paused:
                fields |= {"status": "paused", "reason": self.paused.reason, "detail": self.paused.detail}
        elif failure := self._failures.get(query_id):
            fields |= {"status": "failed", "reason": failure.reason, "detail": failure.detail}
        elif result := self._result(query_id):
            fields |= {"status": "done", "rubric": orjson.Fragment(result.record)}
        return json_line(fields) + b"\n"

    async def stream(self, ids: Collection[str], *, wait: bool) -> AsyncIterator[bytes]:
        """One line for each id. With `wait`, a pending query's comes when it ends, or when generation pauses."""
        inbox: _Inbox = asyncio.Queue()
        wait = wait and not self._job.models.stopped
        awaited = dict.fromkeys(name for name in ids if wait and name in self._pending)
        for name in awaited:
            self._followers[name].add(inbox)
        try:
            for name in ids:
                if name not in awaited:
                    yield self.line(name)
                    await asyncio.sleep(0)  # a long download must not hold up a training step
            while awaited and (ended := await inbox.get()) is not None:
                del awaited[ended]
                yield self.line(ended)
            for name in awaited:
                yield self.line(name)
        finally:
            for name in awaited.keys() & self._followers.keys():
                self._followers[name].discard(inbox)

    async def work(self) -> None:
        """Ends only by cancellation, or when the job stops."""
        await self._job.run_each(self._due(), self._evolve)

    async def keep_published(self) -> None:
        """Takes in edits to the file of rubrics, and writes out what has changed. Raises when the job stops."""
        while True:
            began = monotonic()
            with self._job.stopping_on_disk_errors():
                self.generation.publish_failures()
                self.generation.rubrics.refresh()
            # A large file is rewritten less often, so that it takes little time from scoring.
            await self._job.models.sleep(max(_PUBLISH_SECONDS, 20 * (monotonic() - began)))

    def release_streams(self, cause: Problem) -> None:
        self.paused = cause
        for inbox in set().union(*self._followers.values()):
            inbox.put_nowait(None)
        self._followers.clear()

    def close(self) -> None:
        self.generation.close()

    async def _due(self) -> AsyncIterator[str]:
        while True:
            left = self._retry_at - monotonic() if self.paused else 0.0
            if self._queue and left <= 0 and not (self.paused and self._taken):
                self._taken += 1
                yield self._queue.popleft()
                continue
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(left if left > 0 else None):
                    await self._changed.wait()

    async def _evolve(self, query_id: str) -> None:
        try:
            await self.generation.handle(self._submitted(query_id))
        except Stop as stop:
            if self._job.models.stopped:
                raise
            self._queue.append(query_id)
            self._pause(stop)
        finally:
            self._taken -= 1
            self._changed.set()
        if self.paused and not self._taken:
            self._pause_seconds = min(self._pause_seconds * 2, _LONGEST_PAUSE_SECONDS)
            self._retry_at = monotonic() + self._pause_seconds
            self.release_streams(self.paused)

    def _pause(self, stop: Stop) -> None:
        if self.paused is None:
            self.paused = Problem.of(stop)
            self._pause_seconds = self._job.models.settings.retry_delay
            self._job.progress.notes.append(_note(self.paused))
            logger().error("generation_paused", reason=self.paused.reason, detail=self.paused.detail)

    async def _on_ended(self, outcome: Record | Failure) -> None:
        del self._pending[outcome.id]
        if not self._pending:
            self.generation.publish_failures()
        if self.paused and not self._job.models.stopped:
            self._job.progress.notes.remove(_note(self.paused))
            self.paused = None
            logger().info("generation_resumed")
        for inbox in self._followers.pop(outcome.id, ()):
            inbox.put_nowait(outcome.id)

    def _refuse_conflicts(self, queries: Sequence[Query]) -> None:
        digests: dict[str, str] = {}
        for index, query in enumerate(queries):
            digest, known = query.digest(), self._job.journal.find(query.id)
            same = known and (is_same(known, query) or known.digest == query.earlier_digest != "")
            if not (same if known else digest == digests.setdefault(query.id, digest)):
                raise Problem(409, "id_taken", f"queries.{index}: a different query has the id {query.id[:200]!r}")

    def _submitted(self, query_id: str) -> Query:
        saved = self._job.journal.find(query_id)
        query = saved and saved.query
        assert query
        return query

    def _result(self, query_id: str) -> Version | None:
        saved = self._job.journal.find(query_id)
        return saved and self._job.journal.latest(saved.number)

    def _is_done(self, query: Query) -> bool:
        saved = self._job.journal.find(query.id)
        return bool(saved and self.generation.finished(saved, (saved.query or query) if not query.reference else query))

    def _count(self) -> None:
        progress, failed = self._job.progress, self._failures.keys() - self._pending.keys()
        progress.failures = Counter(self._failures[name].reason for name in failed)
        progress.total = progress.done + len(failed) + len(self)


def _note(cause: Problem) -> str:
    return f"Generation is paused. {cause.detail}"
