"""One scorer and monitor for each process, for trainers that load a bare function."""

import threading
from typing import Any

from armor_async.scoring import Scorer
from armor_async.trainers.monitor import DEFAULT_MAX_ERROR_RATE, Monitor

_lock = threading.Lock()
_made: dict[str, tuple[Scorer, Monitor]] = {}


def scorer_and_monitor(max_error_rate: float = DEFAULT_MAX_ERROR_RATE, **options: Any) -> tuple[Scorer, Monitor]:
    """The same pair for the same options, however often the adapter's file is loaded."""
    key = repr((max_error_rate, sorted(options.items())))
    with _lock:
        if key not in _made:
            _made[key] = Scorer(**options), Monitor(max_error_rate)
        return _made[key]
