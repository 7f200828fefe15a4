"""What a training log holds, and how it is written as lines and read back.

A file holds the rubrics that its rollouts were scored by, so it can be read, moved or removed alone.
"""

import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from secrets import token_hex
from typing import Any

import orjson

from armor_async.errors import ConfigError
from armor_async.query import Message, Query
from armor_async.rubric import Rubric, Verdict, rubric_fields, rubric_from_fields
from armor_async.store.files import json_line

FORMAT = 1
FILES = "rollout-log"
# Only files named as ours are read, and above all removed.
OURS = f"{'[0-9]' * 8}T{'[0-9]' * 6}-{'[0-9a-f]' * 12}.jsonl"
DROPPED = "dropped"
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


def line_of(kind: str, values: dict[str, Any]) -> bytes:
    return json_line({"kind": kind, **values}) + b"\n"


def query_fields(query: Query) -> dict[str, Any]:
    criteria = rubric_fields(query.criteria)
    return {"id": query.id, "version": query.version, "messages": query.messages, "criteria": criteria}


def _query(row: dict[str, Any]) -> Query:
    messages = tuple(Message(message["role"], message["content"]) for message in row["messages"])
    return Query(row["id"], messages, rubric_from_fields(row["criteria"]), version=row["version"])


def rollout_fields(rollout: Rollout) -> dict[str, Any]:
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


def repair_line(repair: Repair) -> bytes:
    """It holds its rollout whole, and so outlives that rollout's file."""
    row = {name.name: getattr(repair, name.name) for name in fields(Repair)}
    row |= {"before": rubric_fields(repair.before), "after": rubric_fields(repair.after)}
    if rollout := repair.rollout:
        row["rollout"] = rollout_fields(rollout) | {"rubric": query_fields(rollout.query)}
    return line_of("repair", row)


def _repair(row: dict[str, Any]) -> Repair:
    row |= {"before": rubric_from_fields(row["before"]), "after": rubric_from_fields(row["after"])}
    if rollout := row["rollout"]:
        row["rollout"] = _rollout(rollout, _query(rollout["rubric"]))
    return Repair(**row)


def is_log(root: Path) -> bool:
    return (root / FILES).is_dir()


def read_log(root: Path, named: Collection[str] | None = None) -> Iterator[Entry]:
    """In no set order, and safe beside writers. With `named`, a rollout needs its id or its rubric's id among them."""
    wanted = None if named is None else {json_line(name.encode(errors="replace").decode()) for name in named}
    for path in [*sorted(root.glob(f"{FILES}/{DROPPED}/{OURS}")), *sorted(root.glob(f"{FILES}/{OURS}"))]:
        try:
            yield from read_file(path, wanted)
        except FileNotFoundError:  # dropped since it was listed
            continue
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error


def read_file(path: Path, wanted: set[bytes] | None) -> Iterator[Entry]:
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
                    case "format" if row["version"] > FORMAT:
                        raise ConfigError(f"{path} is from a newer armor-async. Upgrade to open it.")
            except (ValueError, LookupError, TypeError, AttributeError):
                # A last line without its end is being written, or was when its process was killed.
                if line.endswith(b"\n") and line.strip():
                    yield Unreadable(f"{path.name}, line {number}")
