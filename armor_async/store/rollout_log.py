"""Writing a training log. Each writer appends to files of its own, so processes and hosts need no lock."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from armor_async.errors import ConfigError
from armor_async.log import logger
from armor_async.query import Query
from armor_async.store.files import replace_file
from armor_async.store.rollouts import (
    DROPPED,
    FILES,
    FORMAT,
    OURS,
    Dropped,
    Entry,
    Repair,
    Rollout,
    line_of,
    query_fields,
    read_file,
    repair_line,
    rollout_fields,
)

_PAUSE_SECONDS = 0.2
# A bounded log gives up a whole file at a time, so its files are small beside the bound.
_FILES_PER_BOUND = 16
_LARGEST_FILE_BYTES = 32 * 2**20
_BYTES_PER_WRITE = 2**18
# A disk that hangs must not fill the trainer's memory.
_MOST_WAITING = 100_000
_COMPLAINT_SECONDS = 60.0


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
            (log.root / FILES).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot keep a log in {log.root}: {error.strerror}.") from error
        if not os.access(log.root / FILES, os.W_OK):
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
                    _shrink(self.root / FILES, self._max_mb * 2**20)
            except Exception as error:  # whatever it is, training goes on
                self._file = None  # it may end in half a line
                self._lose(len(entries), error)
            self._hurry.wait(_PAUSE_SECONDS)

    def _write_some(self, entries: deque[Rollout | Repair]) -> None:
        """Takes from `entries` those that it wrote."""
        file = self._file
        if file is None or file.size >= self._file_bytes or file.process != os.getpid():
            file = self._file = _File(self.root / FILES)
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
            return repair_line(entry)
        if key := self._rubrics.get(entry.query):
            return line_of("rollout", rollout_fields(entry) | {"rubric": key})
        key = str(len(self._rubrics) + 1)
        rubric = line_of("rubric", {"key": key, **query_fields(entry.query)})
        rollout = line_of("rollout", rollout_fields(entry) | {"rubric": key})
        self._rubrics[entry.query] = key
        return rubric + rollout

    def append(self, lines: bytearray) -> bool:
        """False if the file has been removed. Closing it each time is what shows the lines to other hosts."""
        if not self.size:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lines[:0] = line_of("format", {"version": FORMAT})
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


def _shrink(folder: Path, most_bytes: float) -> None:
    files = []
    for path in folder.glob(OURS):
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
    replace_file(path, _remains(read_file(path, None)), durable=False)
    (path.parent / DROPPED).mkdir(exist_ok=True)
    path.rename(path.parent / DROPPED / path.name)


def _remains(entries: Iterable[Entry]) -> Iterator[bytes]:
    rollouts, cost, repair_cost = 0, 0.0, 0.0
    yield line_of("format", {"version": FORMAT})
    for entry in entries:
        match entry:
            case Rollout():
                rollouts, cost = rollouts + 1, cost + (entry.cost_usd or 0)
            case Repair() if entry.is_finding:
                yield repair_line(entry)
            case Repair():
                repair_cost += entry.cost_usd or 0
            case Dropped():
                rollouts, cost = rollouts + entry.rollouts, cost + entry.cost_usd
                repair_cost += entry.repair_cost_usd
    yield line_of("dropped", {"rollouts": rollouts, "cost_usd": cost, "repair_cost_usd": repair_cost})
