"""Opening a folder's journal: to write, or to read where that cannot harm a run. Older formats are migrated."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from armor_async.errors import ConfigError, Interrupted, Stop
from armor_async.store import format1
from armor_async.store.folder import RunFolder, folders_of
from armor_async.store.journal import Journal
from armor_async.store.reader import JournalReader
from armor_async.store.tables import FORMAT_VERSION, create_tables

Journals = dict[RunFolder, JournalReader]

# Given back when the disk fills, which leaves room for the replies in flight.
_RESERVE_BYTES = 16 * 2**20


@contextmanager
def writing(folder: RunFolder) -> Iterator[Journal]:
    with folder.locked(), closing(Journal(_for_writing(folder))) as journal:
        try:
            with suppress(OSError):
                disk = os.statvfs(folder.path)
                folder.reserve.write_bytes(bytes(min(_RESERVE_BYTES, disk.f_bavail * disk.f_frsize // 4)))
            yield journal
        finally:
            folder.reserve.unlink(missing_ok=True)


def _for_writing(folder: RunFolder) -> sqlite3.Connection:
    existed, manifest = folder.journal.exists(), folder.read_manifest()
    if not manifest and not existed and folder.rubrics.exists() and folder.rubrics.stat().st_size:
        raise ConfigError(f"{folder.rubrics} has no journal beside it, and would be overwritten. Use another --out.")
    with ExitStack() as unless_opened:
        db = unless_opened.enter_context(closing(sqlite3.connect(folder.journal)))
        version = _version(db, folder)
        if manifest and existed and not version:
            raise _damaged(folder, "it is empty")
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        # WAL lets others read during a run, but shares memory through a file, which network storage cannot do.
        db.execute(f"PRAGMA journal_mode = {'TRUNCATE' if folder.shard else 'WAL'}")
        if version == 1:
            format1.migrate(db, folder.read_failures())
            with suppress(sqlite3.OperationalError):  # no room to shrink in
                db.execute("VACUUM")
        elif not version:
            with db:
                db.execute("BEGIN")
                create_tables(db)
        db.execute("PRAGMA synchronous = NORMAL")
        unless_opened.pop_all()
    return db


@contextmanager
def reading(folder: RunFolder) -> Iterator[JournalReader]:
    """Gives one consistent view, however the run goes on, and leaves the folder as it is."""
    if not folder.journal.is_file():
        raise ConfigError(f"{folder.path} has no journal. Is it the --out folder of a run?")
    with ExitStack() as stack:
        _keep_clear_of_writer(folder, stack)
        try:
            db = stack.enter_context(closing(sqlite3.connect(f"{folder.journal.resolve().as_uri()}?mode=ro", uri=True)))
            if _version(db, folder) == 1:
                db.backup(db := stack.enter_context(closing(sqlite3.connect(""))))
                format1.migrate(db, folder.read_failures())
            db.execute("BEGIN")
            yield JournalReader(db)
        except sqlite3.Error as error:
            raise ConfigError(f"Cannot read {folder.journal}: {error}.") from error


@contextmanager
def reading_all(root: Path) -> Iterator[Journals]:
    """Shards that have not started are left out."""
    with ExitStack() as stack:
        yield {folder: stack.enter_context(reading(folder)) for folder in folders_of(root) if folder.journal.exists()}


def of_rubrics(journals: Journals) -> Journals:
    """Those of `armor run`. Other jobs keep no rubrics."""
    manifests = {folder: folder.read_manifest() for folder in journals}
    return {folder: journals[folder] for folder, found in manifests.items() if found and "method" in found["job"]}


def _keep_clear_of_writer(folder: RunFolder, held: ExitStack) -> None:
    """A write-ahead log is safe to share on one host only, and a reader of a shard's journal would block its writer."""
    writer = folder.writer()
    if writer and (folder.shard or not writer.is_local):
        # Some network file systems keep locks to one host, so the status has a say too.
        if writer.is_local or not folder.is_running():
            with suppress(BlockingIOError):
                return fcntl.flock(held.enter_context(folder.lock.open()), fcntl.LOCK_SH | fcntl.LOCK_NB)
        raise ConfigError(
            f"{folder.path} is being written by process {writer.pid} on {writer.host}, and opening its journal "
            f"{'would stall that shard. Wait for it to stop' if folder.shard else 'is safe only on that host'}. "
            "armor status works meanwhile."
        )
    return None


def _version(db: sqlite3.Connection, folder: RunFolder) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise ConfigError(f"{folder.journal} has format {version}, from a newer armor-async. Upgrade to open it.")
    return version


def trouble_with(folder: RunFolder, error: OSError | sqlite3.Error) -> Stop:
    """What to tell the user. It also gives back the room that was held for this."""
    folder.reserve.unlink(missing_ok=True)
    # SQLite reports trouble with the disk as a subclass, and bad contents as the class itself.
    if type(error) is sqlite3.DatabaseError:
        return _damaged(folder, error)
    return Interrupted(
        f"Cannot write to {folder.path}: {error}. What was saved is intact. Free some disk space and run again."
    )


def _damaged(folder: RunFolder, cause: object) -> ConfigError:
    return ConfigError(
        f"{folder.journal} is damaged: {cause}. Restore it, with its -wal file if it had one. Or move it away, and the "
        "next run keeps the finished rubrics and the count of what was spent, and pays again for unfinished work."
    )
