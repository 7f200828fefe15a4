"""The one runner: rows go through the scheduler to the models, with the journal kept saved and progress published."""

import asyncio
import sqlite3
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import orjson

from armor_async.errors import OutOfBudget, Stop
from armor_async.jobs.manifest import following, inherit, manifest_of
from armor_async.jobs.progress import Progress, Snapshot, State
from armor_async.models.admission import Admission
from armor_async.models.caller import Caller
from armor_async.models.pool import Models
from armor_async.models.roster import Roster
from armor_async.query import Query
from armor_async.roles.prompts import Prompt, load_prompts
from armor_async.roles.role import Role
from armor_async.scheduler import read_in_thread, run_each
from armor_async.settings import Settings
from armor_async.store.files import replace_file
from armor_async.store.folder import RunFolder
from armor_async.store.journal import Journal
from armor_async.store.opening import trouble_with, writing

T = TypeVar("T")
Observer = Callable[[Snapshot], None]

# Half of the 100 ms of replies that a kill may lose, as the event loop can be late.
_FLUSH_SECONDS = 0.04
_PUBLISH_SECONDS = 0.5


class Job:
    def __init__(
        self,
        folder: RunFolder,
        journal: Journal,
        models: Models,
        prompts: Mapping[str, Prompt],
        calls_each: int,
        observer: Observer | None,
    ) -> None:
        self.folder = folder
        self.journal = journal
        self.models = models
        self.prompts = prompts
        self.progress = Progress(models, calls_each, folder.published_seconds())
        self.last: Snapshot | None = None
        self._calls_each = calls_each
        self._observer = observer

    async def run_each(self, items: Iterable[T] | AsyncIterable[T], work: Callable[[T], Awaitable[None]]) -> None:
        """Cancelling this stops the job, after a grace for the calls in flight."""
        if not isinstance(items, AsyncIterable):
            async with aclosing(read_in_thread(items)) as stream:
                return await self.run_each(stream, work)

        async def tracked(item: T) -> None:
            self.progress.active += 1
            try:
                with self.stopping_on_disk_errors():
                    await work(item)
            except OutOfBudget:  # at the cap, cheaper calls may still finish other rows
                raise
            except Stop as stop:
                self.models.stop(stop)
                raise
            finally:
                self.progress.active -= 1

        return await run_each(items, tracked, Admission(self.models, self._calls_each))

    async def each_query(self, queries: Mapping[str, Query], work: Callable[[str, Caller], Awaitable[object]]) -> None:
        """For jobs that keep no rubrics. A key names a query by its text, and all its work shares one caller."""

        async def handle(key: str) -> None:
            saved = self.journal.find(key) or self.journal.add_query(replace(queries[key], id=key), key)
            with self.models.caller(saved.number) as caller:
                await work(key, caller)
            self.progress.on_done(len(caller.entries()))

        self.progress.total = len(queries)
        await self.run_each(queries, handle)

    @property
    def model_names(self) -> dict[str, str]:
        return {kind: endpoint.spec.name for kind, endpoint in self.models.roster.by_kind.items()}

    def announce(self, note: str) -> None:
        """Shown at once, and again in the summary."""
        if note:
            self.progress.notes.append(note)
            self._publish("running")

    @contextmanager
    def stopping_on_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise self.models.stop(trouble_with(self.folder, error)) from error

    def _flush(self) -> None:
        try:
            with self.stopping_on_disk_errors():
                self.journal.flush()
        except Stop as stop:  # the writes stay in memory, for the next try
            self.journal.wake(stop)

    async def _keep_saved(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            self._flush()

    async def _keep_published(self) -> None:
        while True:
            await asyncio.sleep(_PUBLISH_SECONDS)
            self._publish("running")

    def _publish(self, state: State, stop_reason: str | None = None) -> None:
        self.last = self.progress.snapshot(state, stop_reason)
        # Neither a full disk nor a closed terminal should end a run by way of its progress report.
        with suppress(OSError):
            replace_file(self.folder.status, [orjson.dumps(self.last)], durable=False)
        if self._observer:
            with suppress(OSError):
                self._observer(self.last)

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        chores = [asyncio.create_task(self._keep_saved()), asyncio.create_task(self._keep_published())]
        stop_reason: str | None = "Stopped. Run again to go on."
        try:
            with self.stopping_on_disk_errors():
                yield
                self.journal.flush()
            stop_reason = None
        except Stop as stop:
            stop_reason = str(stop)
            raise
        finally:
            for chore in chores:
                chore.cancel()
            try:
                await self.models.end_calls()
            finally:
                self._flush()
                self._publish("stopped" if stop_reason else "finished", stop_reason)


@asynccontextmanager
async def open_job(
    folder: RunFolder,
    settings: Settings,
    roles: Sequence[Role[Any]],
    *,
    identity: Mapping[str, object],
    calls_each: int,
    remembered: Mapping[str, object] | None = None,
    lasting: bool = False,
    observer: Observer | None = None,
) -> AsyncIterator[Job]:
    """`identity` is what must not change in this folder, roles aside. `calls_each` is typical of one item of work.

    The manifest also keeps what is `remembered`. Settings that were not named become the folder's.
    """
    kinds = [role.kind for role in roles]
    nearest = folder.nearest_manifest()
    prompts = load_prompts(roles, settings.prompts, nearest and nearest.get("prompts"))
    try:
        async with AsyncExitStack() as stack:
            if nearest is None:
                Roster(settings, kinds)  # a mistake in the settings should leave no folder behind
            journal = stack.enter_context(writing(folder))
            journal.count_lost(folder.published_spend())
            answered = journal.answered()
            if before := (earlier := folder.read_manifest()) or nearest:
                settings = inherit(settings, before, roles, answered)
            models = Models(settings, kinds, journal=journal, lasting=lasting)
            manifest = manifest_of(identity, roles, models.roster, prompts) | dict(remembered or {})
            folder.write_manifest(following(earlier, manifest, folder, answered) if earlier else manifest)
            job = Job(folder, journal, await stack.enter_async_context(models), prompts, calls_each, observer)
            await stack.enter_async_context(job._running())
            yield job
    except (OSError, sqlite3.Error) as error:
        raise trouble_with(folder, error) from error
