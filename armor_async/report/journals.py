"""Opening a run's journals to read, only where that cannot harm a run that is writing them."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from armor_async.errors import ConfigError
from armor_async.jobs.status import folders_of, part_of, writer_of
from armor_async.store.folder import RunFolder
from armor_async.store.journal import JournalReader

Journals = dict[RunFolder, JournalReader]


@contextmanager
def reading(folder: RunFolder) -> Iterator[JournalReader]:
    """Gives one consistent view, however the run goes on.

    A write-ahead log is safe to share on one host only, and a reader of a shard's journal would block its writer.
    """
    writer = writer_of(folder)
    with ExitStack() as stack:
        if writer and (folder.shard or not writer.is_local):
            busy = ConfigError(
                f"{folder.path} is being written by process {writer.pid} on {writer.host}, and opening its journal "
                f"{'would stall that shard. Wait for it to stop' if folder.shard else 'is safe only on that host'}. "
                "armor status works meanwhile."
            )
            # Some network file systems keep locks to one host, so the status has a say too.
            if not writer.is_local and part_of(folder).state == "running":
                raise busy
            try:
                fcntl.flock(stack.enter_context(folder.lock.open()), fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                raise busy from None
        try:
            journal = stack.enter_context(closing(folder.read_journal()))
            journal.db.execute("BEGIN")
            yield journal
        except sqlite3.Error as error:
            raise ConfigError(f"Cannot read {folder.journal}: {error}.") from error


@contextmanager
def reading_all(root: Path) -> Iterator[Journals]:
    """Shards that have not started are left out."""
    with ExitStack() as stack:
        yield {folder: stack.enter_context(reading(folder)) for folder in folders_of(root) if folder.journal.exists()}


def of_rubrics(journals: Journals) -> Journals:
    """Those of `armor run`. Other jobs keep other results, or none."""
    return {
        folder: journal
        for folder, journal in journals.items()
        if (manifest := folder.read_manifest()) and manifest["job"].get("command") == "run"
    }
