"""One scorer, monitor and policy for each process, for trainers that load a bare function."""

import threading
from typing import Any, NamedTuple

from armor_async.scoring import Scorer
from armor_async.trainers.monitor import DEFAULT_MAX_ERROR_RATE, Monitor
from armor_async.trainers.policy import Policy


class Parts(NamedTuple):
    scorer: Scorer
    monitor: Monitor
    policy: Policy


_lock = threading.Lock()
_made: dict[str, Parts] = {}


def parts_for(max_error_rate: float = DEFAULT_MAX_ERROR_RATE, reasoning: str | None = None, **options: Any) -> Parts:
    """The same parts for the same options, however often the adapter's file is loaded."""
    key = repr((max_error_rate, reasoning, sorted(options.items())))
    with _lock:
        if key not in _made:
            _made[key] = Parts(Scorer(**options), Monitor(max_error_rate), Policy(reasoning))
        return _made[key]
