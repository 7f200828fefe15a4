"""What every job with a folder needs: the models, the journal kept saved, and progress kept published."""

import asyncio
import sqlite3
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

import orjson

from armor_async.errors import Interrupted, OutOfBudget, Stop
from armor_async.jobs.progress import Progress, Snapshot, State
from armor_async.models.admission import Admission
from armor_async.models.pool import Models
from armor_async.roles.prompts import Prompt, load_prompts
from armor_async.roles.role import Role
from armor_async.scheduler import run_each
from armor_async.settings import Settings
from armor_async.store.files import replace_file
from armor_async.store.folder import RunFolder
from armor_async.store.journal import Journal
from armor_async.version import __version__

T = TypeVar("T")
Observer = Callable[[Snapshot], None]

# Half of the 100 ms of replies that a kill may lose, as the event loop can be late.
_FLUSH_SECONDS = 0.04
_PUBLISH_SECONDS = 0.5
# Model SPECs are left out: their URLs may hold credentials.
_RECORDED_SETTINGS = {"rounds", "patience", "tier", "max_cost", "max_tokens", "price", "rpm", "tpm", "shard"}


class Job:
    def __init__(
        self, folder: RunFolder, journal: Journal, models: Models, prompts: Mapping[str, Prompt], calls_each: int
    ) -> None:
        self.folder = folder
        self.journal = journal
        self.models = models
        self.prompts = prompts
        self.progress = Progress(models, calls_each)
        self.last: Snapshot | None = None
        self._calls_each = calls_each

    async def run_each(self, items: AsyncIterable[T], work: Callable[[T], Coroutine[Any, Any, None]]) -> None:
        """Cancelling this stops the job, after a grace for the calls in flight."""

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

        await run_each(items, tracked, Admission(self.models, self._calls_each))

    @contextmanager
    def stopping_on_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.folder.release_room()
            raise self.models.state.stop(_disk_trouble(self.folder, error)) from error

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

    async def _keep_published(self, observer: Observer | None) -> None:
        while True:
            await asyncio.sleep(_PUBLISH_SECONDS)
            self._publish(observer, "running")

    def _publish(self, observer: Observer | None, state: State, stop_reason: str | None = None) -> None:
        self.last = self.progress.snapshot(state, stop_reason)
        # Neither a full disk nor a closed terminal should end a run by way of its progress report.
        with suppress(OSError):
            replace_file(self.folder.status, [orjson.dumps(self.last)], durable=False)
        if observer:
            with suppress(OSError):
                observer(self.last)

    @asynccontextmanager
    async def _running(self, observer: Observer | None) -> AsyncIterator[None]:
        chores = [asyncio.create_task(self._keep_saved()), asyncio.create_task(self._keep_published(observer))]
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
            self._flush()
            self._publish(observer, "stopped" if stop_reason else "finished", stop_reason)


@asynccontextmanager
async def open_job(
    folder: RunFolder,
    settings: Settings,
    roles: Sequence[Role[Any]],
    *,
    identity: Mapping[str, object],
    calls_each: int,
    observer: Observer | None = None,
) -> AsyncIterator[Job]:
    """`identity` is what must not change in this folder, roles aside. `calls_each` is typical of one item of work."""
    prompts = load_prompts(roles, settings.prompts)
    models = Models(settings, (role.kind for role in roles))
    manifest = {
        "version": __version__,
        "job": dict(identity),
        "roles": {role.name: models.describe(role.kind) | {"prompt": prompts[role.name].digest} for role in roles},
        "settings": settings.model_dump(mode="json", include=_RECORDED_SETTINGS),
    }
    try:
        with folder.writing(manifest) as journal:
            models.journal = journal
            async with models:
                job = Job(folder, journal, models, prompts, calls_each)
                async with job._running(observer):
                    yield job
    except (OSError, sqlite3.Error) as error:
        raise _disk_trouble(folder, error) from error


def _disk_trouble(folder: RunFolder, error: Exception) -> Interrupted:
    return Interrupted(
        f"Cannot write to {folder.path}: {error}. What was saved is intact. Free some disk space and run again."
    )
