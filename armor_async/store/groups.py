"""How the processes that score one group of rollouts agree on a version of its rubric."""

import fcntl
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir
from time import time

import orjson

from armor_async.errors import ConfigError

_FOLDER = ".groups"
# An asynchronous trainer may still be scoring the steps before its latest.
_STEPS_KEPT = 8


class GroupPins:
    """A small file for each rubric, beside the rubrics. Where those are read-only, only one host's processes agree."""

    def __init__(self, beside: Path) -> None:
        self._folder = beside / _FOLDER
        if not os.access(self._folder if self._folder.exists() else beside, os.W_OK):
            self._folder = Path(gettempdir(), f"armor-{os.getuid()}-{_name(str(beside))}")

    def agree(self, query_id: str, step: int | None, offer: str, seconds: float) -> tuple[float, str]:
        """The first offer for a group stands for `seconds`. Gives when it ends, and what it is."""
        try:
            self._folder.mkdir(exist_ok=True)
            with (self._folder / _name(query_id)).open("a+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.seek(0)
                pins: dict[str, tuple[float, str]] = {}
                with suppress(ValueError):  # new, or torn by a kill
                    pins = {group: pin for group, pin in orjson.loads(file.read()).items() if pin[0] > time()}
                if str(step) not in pins:
                    pins = dict([*pins.items(), (str(step), (time() + seconds, offer))][-_STEPS_KEPT:])
                    file.truncate(0)
                    file.write(orjson.dumps(pins))
                return pins[str(step)]
        except OSError as error:
            raise ConfigError(f"Cannot write to {self._folder}: {error.strerror}.") from error


def _name(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:24]
