"""The log of a training run: every rollout with its score, and every repair of a rubric.

Each writer appends JSON lines to files of its own in DIR/rollout-log, so processes and hosts need no lock.
A file holds the rubrics that its rollouts were scored by, so it can be read, moved or removed alone.
"""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from secrets import token_hex
from typing import Any

import orjson

from armor_async.errors import ConfigError
from armor_async.log import logger
from armor_async.query import Message, Query
from armor_async.rubric import Rubric, Verdict, rubric_fields, rubric_from_fields
from armor_async.store.files import json_line, replace_file

_FORMAT = 1
_FILES = "rollout-log"
# Only files named as ours are read, and above all removed.
_OURS = f"{'[0-9]' * 8}T{'[0-9]' * 6}-{'[0-9a-f]' * 12}.jsonl"
_DROPPED = "dropped"
_PAUSE_SECONDS = 0.2
# A bounded log gives up a whole file at a time, so its files are small beside the bound.
_FILES_PER_BOUND = 16
_LARGEST_FILE_BYTES = 32 * 2**20
_BYTES_PER_WRITE = 2**18
# A disk that hangs must not fill the trainer's memory.
_MOST_WAITING = 100_000
_COMPLAINT_SECONDS = 60.0
_STRING = rb'("(?:[^"\\]|\\.)*")'
_ROLLOUT_NAMES = re.compile(rb'\{"kind":"rollout","id":%b,"rubric_id":%b' % (_STRING, _STRING))


def new_rollout_id() -> str:
    return token_hex(8)


@dataclass(frozen=True, slots=True)
class Rollout:
    """An answer with its score. The `id` is the same wherever, and however often, that answer is logged."""

    id: str
    query: Query
    answer: str
    reward: float | None
    verdicts: tuple[Verdict, ...] = ()
    error: str | None = None
    cost_usd: float | None = 0.0
    fallback: bool = False
    step: int | None = None
    at: float = field(default_factory=time.time)


@dataclass(frozen=True, slots=True)
class Repair:
    """One look at a rollout, or any other change to a rubric during training.

    `outcome` is one word, and `detail` its reason. A look that found no `defect` is kept for its cost. `after` is the
    rubric as revised, which has a `version_after` if it came into use, and gives the rollout `reward_after`.
    """

    rubric_id: str
    outcome: str
    rollout: Rollout | None = None
    defect: str = ""
    detail: str = ""
    before: Rubric = ()
    after: Rubric = ()
    version_before: int | None = None
    version_after: int | None = None
    reward_after: float | None = None
    cost_usd: float | None = 0.0
    at: float = field(default_factory=time.time)

    @property
    def is_finding(self) -> bool:
        return bool(self.defect or self.after)


@dataclass(frozen=True, slots=True)
class Dropped:
    """What is left of entries that were removed to bound the log."""

    rollouts: int
    cost_usd: float
    repair_cost_usd: float


@dataclass(frozen=True, slots=True)
class Unreadable:
    where: str


Entry = Rollout | Repair | Dropped | Unreadable


class RolloutLog:
    """`add` neither waits nor raises: a thread writes at once, and Python waits for it before exiting.

    Past `max_mb`, the oldest rollouts of all writers are removed. Their cost stays, and so do the repairs.
    """

    def __init__(self, root: str | os.PathLike[str], max_mb: float | None = None) -> None:
        self.root = Path(root).expanduser().absolute()
        self._max_mb = max_mb
        self._file_bytes = min(_LARGEST_FILE_BYTES, max_mb * 2**20 / _FILES_PER_BOUND if max_mb else float("inf"))
        self._waiting: deque[Rollout | Repair] = deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._hurry = threading.Event()
        self._file: _File | None = None
        self._lost = 0
        self._complained_at: float | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RolloutLog, (self.root, self._max_mb)

    @classmethod
    def create(cls, root: str | os.PathLike[str], max_mb: float | None = None) -> "RolloutLog":
        """Raises ConfigError, so that a wrong path is found before training and not after it."""
        log = cls(root, max_mb)
        try:
            (log.root / _FILES).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot keep a log in {log.root}: {error.strerror}.") from error
        if not os.access(log.root / _FILES, os.W_OK):
            raise ConfigError(f"Cannot keep a log in {log.root}: it is read-only.")
        return log

    def add(self, entry: Rollout | Repair) -> None:
        with self._lock:
            if len(self._waiting) >= _MOST_WAITING:
                self._lose(1, "the disk is too slow")
                return
            self._waiting.append(entry)
            if self._thread is None:
                with suppress(RuntimeError):  # no thread to be had; the next entry tries again
                    thread = threading.Thread(target=self._write_until_idle, name="armor-log", daemon=False)
                    thread.start()
                    self._thread = thread

    def flush(self) -> None:
        """Returns once all that was added has been written, or given up."""
        if thread := self._thread:
            self._hurry.set()
            thread.join()

    def _write_until_idle(self) -> None:
        while True:
            with self._lock:
                entries, self._waiting = self._waiting, deque()
                if not entries:
                    self._thread = None
                    self._hurry.clear()
                    return
            try:
                while entries:
                    self._write_some(entries)
                if self._max_mb:
                    _shrink(self.root / _FILES, self._max_mb * 2**20)
            except Exception as error:  # whatever it is, training goes on
                self._file = None  # it may end in half a line
                self._lose(len(entries), error)
            self._hurry.wait(_PAUSE_SECONDS)

    def _write_some(self, entries: deque[Rollout | Repair]) -> None:
        """Takes from `entries` those that it wrote."""
        file = self._file
        if file is None or file.size >= self._file_bytes or file.process != os.getpid():
            file = self._file = _File(self.root / _FILES)
        lines, count = bytearray(), 0
        for entry in entries:
            count += 1
            try:
                lines += file.lines_for(entry)
            except TypeError as error:  # not JSON, which must not cost its neighbours their place
                self._lose(1, error)
            if len(lines) >= min(_BYTES_PER_WRITE, self._file_bytes - file.size):
                break
        if file.append(lines):
            for _ in range(count):
                entries.popleft()
        else:
            self._file = None

    def _lose(self, count: int, cause: object) -> None:
        self._lost += count
        now = time.monotonic()
        if self._complained_at is None or now - self._complained_at > _COMPLAINT_SECONDS:
            self._complained_at = now
            with suppress(OSError):  # standard error may be on the same full disk
                logger().error("log_failed", log=str(self.root), entries_lost=self._lost, cause=str(cause))


class _File:
    def __init__(self, folder: Path) -> None:
        self.path = _new_path(folder)
        self.process = os.getpid()
        self.size = 0
        self._rubrics: dict[Query, str] = {}

    def lines_for(self, entry: Rollout | Repair) -> bytes:
        if isinstance(entry, Repair):
            return _repair_line(entry)
        if key := self._rubrics.get(entry.query):
            return _line("rollout", _rollout_fields(entry) | {"rubric": key})
        key = str(len(self._rubrics) + 1)
        rubric = _line("rubric", {"key": key, **_query_fields(entry.query)})
        rollout = _line("rollout", _rollout_fields(entry) | {"rubric": key})
        self._rubrics[entry.query] = key
        return rubric + rollout

    def append(self, lines: bytearray) -> bool:
        """False if the file has been removed. Closing it each time is what shows the lines to other hosts."""
        if not self.size:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lines[:0] = _line("format", {"version": _FORMAT})
        try:
            with self.path.open("r+b" if self.size else "xb") as file:
                file.seek(self.size)
                self.size += file.write(lines)
        except FileNotFoundError:
            if self.size:
                return False
            raise
        return True


def _new_path(folder: Path) -> Path:
    return folder / f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{token_hex(6)}.jsonl"


def _line(kind: str, values: dict[str, Any]) -> bytes:
    return json_line({"kind": kind, **values}) + b"\n"


def _query_fields(query: Query) -> dict[str, Any]:
    criteria = rubric_fields(query.criteria)
    return {"id": query.id, "version": query.version, "messages": query.messages, "criteria": criteria}


def _query(row: dict[str, Any]) -> Query:
    messages = tuple(Message(message["role"], message["content"]) for message in row["messages"])
    return Query(row["id"], messages, rubric_from_fields(row["criteria"]), version=row["version"])


def _rollout_fields(rollout: Rollout) -> dict[str, Any]:
    return {
        "id": rollout.id,
        "rubric_id": rollout.query.id,
        "rubric_version": rollout.query.version,
        "step": rollout.step,
        "at": rollout.at,
        "reward": rollout.reward,
        "error": rollout.error,
        "cost_usd": rollout.cost_usd,
        "fallback": rollout.fallback,
        "answer": rollout.answer,
        "verdicts": rollout.verdicts,
    }


def _rollout(row: dict[str, Any], query: Query) -> Rollout:
    verdicts = tuple([Verdict(**verdict) for verdict in row["verdicts"]])
    outcome = row["reward"], verdicts, row["error"], row["cost_usd"], row["fallback"]
    return Rollout(row["id"], query, row["answer"], *outcome, row["step"], row["at"])


def _repair_line(repair: Repair) -> bytes:
    """It holds its rollout whole, and so outlives that rollout's file."""
    row = {name.name: getattr(repair, name.name) for name in fields(Repair)}
    row |= {"before": rubric_fields(repair.before), "after": rubric_fields(repair.after)}
    if rollout := repair.rollout:
        row["rollout"] = _rollout_fields(rollout) | {"rubric": _query_fields(rollout.query)}
    return _line("repair", row)


def _repair(row: dict[str, Any]) -> Repair:
    row |= {"before": rubric_from_fields(row["before"]), "after": rubric_from_fields(row["after"])}
    if rollout := row["rollout"]:
        row["rollout"] = _rollout(rollout, _query(rollout["rubric"]))
    return Repair(**row)


def _shrink(folder: Path, most_bytes: float) -> None:
    files = []
    for path in folder.glob(_OURS):
        with suppress(FileNotFoundError):  # another writer is at the same work
            found = path.stat()
            files.append((found.st_mtime_ns, path, found.st_size))
    total = sum(size for _, _, size in files)
    for _, path, size in sorted(files):
        if total <= most_bytes:
            return
        total -= size
        with suppress(FileNotFoundError):
            _drop(path)


def _drop(path: Path) -> None:
    """Every step leaves a log that reads the same cost, should the process be killed there."""
    # Made young, others leave it alone. Renamed, only one process has it, and its writer starts another.
    os.utime(path)
    path = path.rename(_new_path(path.parent))
    replace_file(path, _remains(_read(path, None)), durable=False)
    (path.parent / _DROPPED).mkdir(exist_ok=True)
    path.rename(path.parent / _DROPPED / path.name)


def _remains(entries: Iterable[Entry]) -> Iterator[bytes]:
    rollouts, cost, repair_cost = 0, 0.0, 0.0
    yield _line("format", {"version": _FORMAT})
    for entry in entries:
        match entry:
            case Rollout():
                rollouts, cost = rollouts + 1, cost + (entry.cost_usd or 0)
            case Repair() if entry.is_finding:
                yield _repair_line(entry)
            case Repair():
                repair_cost += entry.cost_usd or 0
            case Dropped():
                rollouts, cost = rollouts + entry.rollouts, cost + entry.cost_usd
                repair_cost += entry.repair_cost_usd
    yield _line("dropped", {"rollouts": rollouts, "cost_usd": cost, "repair_cost_usd": repair_cost})


def is_log(root: Path) -> bool:
    return (root / _FILES).is_dir()


def read_log(root: Path, named: Collection[str] | None = None) -> Iterator[Entry]:
    """In no set order, and safe beside writers. With `named`, a rollout needs its id or its rubric's id among them."""
    wanted = None if named is None else {json_line(name.encode(errors="replace").decode()) for name in named}
    for path in [*sorted(root.glob(f"{_FILES}/{_DROPPED}/{_OURS}")), *sorted(root.glob(f"{_FILES}/{_OURS}"))]:
        try:
            yield from _read(path, wanted)
        except FileNotFoundError:  # dropped since it was listed
            continue
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error


def _read(path: Path, wanted: set[bytes] | None) -> Iterator[Entry]:
    rubrics: dict[str, dict[str, Any]] = {}
    queries: dict[str, Query] = {}
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if wanted is not None and (names := _ROLLOUT_NAMES.match(line)) and wanted.isdisjoint(names.groups()):
                continue
            try:
                row = orjson.loads(line)
                match row.pop("kind"):
                    case "rollout":
                        if (key := row["rubric"]) not in queries:
                            queries[key] = _query(rubrics[key])
                        yield _rollout(row, queries[key])
                    case "rubric":
                        rubrics[row["key"]] = row
                    case "repair":
                        yield _repair(row)
                    case "dropped":
                        yield Dropped(**row)
                    case "format" if row["version"] > _FORMAT:
                        raise ConfigError(f"{path} is from a newer armor-async. Upgrade to open it.")
            except (ValueError, LookupError, TypeError, AttributeError):
                # A last line without its end is being written, or was when its process was killed.
                if line.endswith(b"\n") and line.strip():
                    yield Unreadable(f"{path.name}, line {number}")
