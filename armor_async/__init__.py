"""Attack and repair rubrics before training on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from armor_async.errors import ArmorError, ConfigError, Interrupted, OutOfBudget
from armor_async.version import __version__

if TYPE_CHECKING:
    from armor_async.api import evolve
    from armor_async.formats import QueryReader, Selection
    from armor_async.jobs.record import Record
    from armor_async.query import Failure, Message, Query
    from armor_async.rubric import Criterion, Verdict
    from armor_async.scoring import Score, Scorer
    from armor_async.settings import Settings

# Loaded on first use, so that `armor --help` does not wait for them.
_HOMES = {
    "Criterion": "rubric",
    "Failure": "query",
    "Message": "query",
    "Query": "query",
    "QueryReader": "formats",
    "Record": "jobs.record",
    "Score": "scoring",
    "Scorer": "scoring",
    "Selection": "formats",
    "Settings": "settings",
    "Verdict": "rubric",
    "evolve": "api",
}

__all__ = [
    "ArmorError",
    "ConfigError",
    "Criterion",
    "Failure",
    "Interrupted",
    "Message",
    "OutOfBudget",
    "Query",
    "QueryReader",
    "Record",
    "Score",
    "Scorer",
    "Selection",
    "Settings",
    "Verdict",
    "__version__",
    "evolve",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
