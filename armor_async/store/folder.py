"""A run's folder: its files, its one writer, and the record of what made it."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import orjson

from armor_async.errors import ConfigError, Interrupted
from armor_async.store.files import replace_file
from armor_async.store.journal import FORMAT_VERSION, Journal, JournalReader
from armor_async.store.locks import holding

Manifest = dict[str, Any]

# Given back when the disk fills, which leaves room for the replies in flight.
_RESERVE_BYTES = 16 * 2**20
_START_SECONDS = 60.0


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
        self.lock = self.path / ".lock"
        self._reserve = self.path / ".reserve"

    def read_manifest(self) -> Manifest | None:
        try:
            manifest: Manifest = orjson.loads(self.manifest.read_bytes())
            version = manifest["format_version"]
        except FileNotFoundError:
            return None
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise ConfigError(f"{self.manifest} is not the record of an armor run ({error}).") from error
        if version > FORMAT_VERSION:
            raise ConfigError(f"{self.path} has format {version}, from a newer armor-async. Upgrade to open it.")
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        recorded = {"format_version": FORMAT_VERSION, **manifest}
        replace_file(self.manifest, [orjson.dumps(recorded, option=orjson.OPT_INDENT_2), b"\n"])

    def read_journal(self) -> JournalReader:
        return JournalReader.open(self.journal)

    @contextmanager
    def writing(self, manifest: Manifest) -> Iterator[Journal]:
        """`manifest` has `job`, `roles` and `settings`. Only the last may differ from what made the saved replies."""
        with self._locked():
            earlier = self.read_manifest()
            self._refuse_foreign_output()
            journal = Journal(self.journal, network_safe=self.shard is not None)
            try:
                if earlier:
                    self._refuse_mixing(earlier, manifest, journal)
                    manifest = manifest | {"roles": earlier["roles"] | manifest["roles"]}
                self.write_manifest(manifest)
                self._reserve_room()
                yield journal
            finally:
                self.release_room()
                journal.close()

    def release_room(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def _reserve_room(self) -> None:
        with suppress(OSError):
            disk = os.statvfs(self.path)
            with self._reserve.open("wb") as file:
                file.write(bytes(min(_RESERVE_BYTES, disk.f_bavail * disk.f_frsize // 4)))

    @contextmanager
    def _locked(self) -> Iterator[None]:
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

    def _refuse_foreign_output(self) -> None:
        # The output is rebuilt from the journal, which would wipe a file that came from elsewhere.
        if not self.journal.exists() and self.rubrics.exists() and self.rubrics.stat().st_size:
            raise ConfigError(f"{self.rubrics} has no journal beside it, and would be overwritten. Use another --out.")

    def _refuse_mixing(self, earlier: Manifest, manifest: Manifest, journal: Journal) -> None:
        changes = differences(earlier, manifest)
        # A role that was never answered, as after a misspelt model name, has no results to mix with.
        if changes and (answered := journal.answered_roles()):
            binding = [change for role, change in changes if role is None or role in answered]
            if binding:
                raise ConfigError(
                    f"{self.path} holds results made differently: {'; '.join(binding)}. "
                    "Restore those settings, or use another --out."
                )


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
