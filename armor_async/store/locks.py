"""Locks on files. The system drops one when its holder dies, so it is never stale."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from armor_async.errors import ConfigError, Stop

_POLL_SECONDS = 0.02


@contextmanager
def holding(path: Path, *, patience: float = 0, busy: type[Stop] = ConfigError) -> Iterator[TextIO]:
    """Raises `busy`, quoting what the holder wrote in the file, if the lock is still taken after `patience` seconds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.open("a+")
    except OSError as error:
        raise ConfigError(f"Cannot write to {path.parent}: {error.strerror}.") from error
    deadline = time.monotonic() + patience
    with lock:
        while not _take(lock):
            if time.monotonic() >= deadline:
                lock.seek(0)
                raise busy(f"Another run is writing to {path.parent} ({lock.read() or 'starting'}).")
            time.sleep(_POLL_SECONDS)
        yield lock


def _take(lock: TextIO) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
