"""A run's folder: its files, its one writer, and the record of what made it."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from time import time
from typing import Any, NamedTuple

import orjson

from armor_async.errors import ConfigError, Interrupted
from armor_async.query import Failure
from armor_async.store import format1
from armor_async.store.files import replace_file
from armor_async.store.ledger import Spend
from armor_async.store.locks import holding
from armor_async.store.tables import FORMAT_VERSION

Manifest = dict[str, Any]

_START_SECONDS = 60.0
# A run publishes its status twice a second. Another host's files come through a cache, and by another clock.
_SILENT_SECONDS_HERE = 15.0
_SILENT_SECONDS_ELSEWHERE = 90.0


class Writer(NamedTuple):
    pid: int
    host: str

    @property
    def is_local(self) -> bool:
        return self.host == socket.gethostname()

    @property
    def is_gone(self) -> bool:
        try:
            if self.is_local:
                os.kill(self.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


class RunFolder:
    """A shard's folder has the same layout, under DIR/shards/I-of-N."""

    def __init__(self, root: Path, shard: tuple[int, int] | None = None) -> None:
        self.root = root
        self.shard = shard
        self.path = root / "shards" / f"{shard[0]}-of-{shard[1]}" if shard else root
        self.manifest = self.path / "run.json"
        self.journal = self.path / "journal.sqlite"
        self.rubrics = self.path / "rubrics.jsonl"
        self.failures = self.path / "failures.jsonl"
        self.status = self.path / "status.json"
        self.selected = self.path / "selected.ids"
        self.draft = self.path / "draft.jsonl"
        self.lock = self.path / ".lock"
        self.reserve = self.path / ".reserve"

    def read_manifest(self) -> Manifest | None:
        try:
            manifest: Manifest = orjson.loads(self.manifest.read_bytes())
            if (version := manifest["format_version"]) == 1:
                return format1.upgraded_manifest(manifest)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ConfigError(f"{self.manifest} is not the record of an armor run ({error}).") from error
        if version > FORMAT_VERSION:
            raise ConfigError(f"{self.path} has format {version}, from a newer armor-async. Upgrade to open it.")
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        recorded = {"format_version": None} | manifest | {"format_version": FORMAT_VERSION}
        replace_file(self.manifest, [orjson.dumps(recorded, option=orjson.OPT_INDENT_2), b"\n"])

    def nearest_manifest(self) -> Manifest | None:
        """A shard that starts late goes by one that started before it."""
        shards = folders_of(self.root) if self.shard else []
        return next(filter(None, (folder.read_manifest() for folder in (self, *shards))), None)

    def read_failures(self) -> Iterator[Failure]:
        for line in self.failures.read_bytes().splitlines() if self.failures.exists() else ():
            with suppress(ValueError, TypeError):  # torn by a kill
                yield Failure(**orjson.loads(line))

    def published_spend(self) -> Spend:
        return Spend(**self._published().get("spend", {}))

    def published_seconds(self) -> float:
        """How long all runs so far have taken."""
        return round(float(sum(self._published().get(name, 0) for name in ("earlier_seconds", "elapsed_seconds"))), 2)

    def is_running(self) -> bool:
        """Whether the status says so, and whoever wrote it is neither silent nor gone."""
        status, writer = self._published(), self.writer()
        patience = _SILENT_SECONDS_HERE if writer and writer.is_local else _SILENT_SECONDS_ELSEWHERE
        fresh = status.get("state") == "running" and time() - status["updated_at"] <= patience
        return fresh and not (writer and writer.is_gone)

    def _published(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):  # the file is not synced, so a power cut may leave it empty
            return dict(orjson.loads(self.status.read_bytes()))
        return {}

    def writer(self) -> Writer | None:
        """Who took the folder last, and may still have it."""
        named = self.lock.is_file() and re.fullmatch(r"process (\d+) on (.+)", self.lock.read_text())
        return Writer(int(named[1]), named[2]) if named else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._refuse_other_split()
        with ExitStack() as held:
            # Shards start in turn, under the root's lock, so that no other split or merge can begin unseen.
            whole = RunFolder(self.root).lock
            with holding(whole, patience=_START_SECONDS, busy=Interrupted) if self.shard else nullcontext():
                self._refuse_other_split()
                lock = held.enter_context(holding(self.lock))
            self._refuse_other_split()
            lock.truncate(0)
            lock.write(f"process {os.getpid()} on {socket.gethostname()}")
            lock.flush()
            yield

    def shard_counts(self) -> set[int]:
        """Each N that shards were started with in the root."""
        names = (re.fullmatch(r"\d+-of-(\d+)", path.name) for path in self.root.glob("shards/*"))
        return {int(name[1]) for name in names if name}

    def _refuse_other_split(self) -> None:
        if others := self.shard_counts() - {self.shard and self.shard[1]}:
            holds, remedy = f"a run in {min(others)} shards", f"Go on with --shard I/{min(others)}"
        elif self.shard and RunFolder(self.root).journal.exists():
            holds, remedy = "a run without shards", "Go on without --shard"
        else:
            return
        raise ConfigError(
            f"{self.root} holds {holds}. Split another way, it would pay again and outside the cost cap. "
            f"{remedy}, or use another --out."
        )


def folders_of(root: Path) -> list[RunFolder]:
    """Every shard, started or not, or else the root. Of several ways that `root` was split, the latest."""
    whole = RunFolder(root)
    layouts = [[RunFolder(root, (index, count)) for index in range(count)] for count in whole.shard_counts()]
    if not layouts or whole.journal.exists():
        layouts.append([whole])
    return max(layouts, key=lambda folders: max(map(_published_at, folders), default=-1))


def _published_at(folder: RunFolder) -> float:
    return folder.status.stat().st_mtime if folder.status.exists() else 0


def differences(earlier: Manifest, later: Manifest) -> list[tuple[str | None, str]]:
    """What differs that results depend on, each with the role that it concerns."""
    found: list[tuple[str | None, str]] = [
        (None, f"{name} was {earlier['job'].get(name)}, now {value}")
        for name, value in later["job"].items()
        if earlier["job"].get(name) != value
    ]
    for role, facts in later["roles"].items():
        before = earlier["roles"].get(role, facts)
        found += [
            (role, f"the {role}'s {name} was {before.get(name)}, now {value}")
            for name, value in facts.items()
            if before.get(name) != value
        ]
    return found
