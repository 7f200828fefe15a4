"""A line of `rubrics.jsonl`, and the fuller story that stays in the journal."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

import orjson
from pydantic import BaseModel, TypeAdapter

from armor_async.jobs.recipe import Recipe
from armor_async.methods.evolution import Evolution, Outcome, StopReason
from armor_async.query import Message, Query
from armor_async.rubric import Rubric, Scale, rubric_fields, with_added
from armor_async.store.files import json_line
from armor_async.store.ledger import Entry, TimedSpend
from armor_async.store.tables import Origin

SCHEMA_VERSION = 1


@dataclass(frozen=True, slots=True)
class RoundRecord:
    outcome: Outcome
    cause: str | None
    criteria_count: int
    usage: TimedSpend


@dataclass(frozen=True, slots=True)
class Record:
    """Holds no attack text, as this is what gets trained on."""

    schema_version: int
    id: str
    messages: tuple[Message, ...]
    criteria: Rubric
    initial_criteria: Rubric
    method: str
    max_rounds: int
    patience: int
    stop_reason: StopReason
    warnings: list[str]
    rounds: list[RoundRecord]
    initial_usage: TimedSpend
    usage: TimedSpend
    version: int = 1
    origin: Origin = "evolved"
    grading: Scale = "verdicts"
    one_call: bool = False
    columns: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, query: Query, recipe: Recipe, evolution: Evolution, entries: Iterable[Entry]) -> Self:
        by_round: defaultdict[int, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_round[entry.round].append(entry)
        rounds = [
            RoundRecord(played.outcome, played.cause, len(played.rubric_after), TimedSpend.of(by_round[number]))
            for number, played in enumerate(evolution.rounds, 1)
        ]
        initial_usage = TimedSpend.of(by_round[0])
        return cls(
            schema_version=SCHEMA_VERSION,
            id=query.id,
            messages=query.messages,
            criteria=with_added(evolution.rubric, recipe.rules) if recipe.rules else evolution.rubric,
            initial_criteria=evolution.initial,
            method=recipe.method.name,
            max_rounds=recipe.plan.rounds,
            patience=recipe.plan.patience,
            stop_reason=evolution.stop_reason,
            warnings=evolution.warnings,
            rounds=rounds,
            initial_usage=initial_usage,
            usage=TimedSpend.sum([initial_usage, *(played.usage for played in rounds)]),
            grading=recipe.grading.scale,
            one_call=recipe.grading.one_call,
            columns=query.columns,
        )

    def to_json(self) -> bytes:
        rubrics = {"criteria": rubric_fields(self.criteria), "initial_criteria": rubric_fields(self.initial_criteria)}
        return json_line({name: getattr(self, name) for name in self.__match_args__} | rubrics)

    @staticmethod
    def from_json(line: bytes | str) -> "Record":
        return _record_reader().validate_json(line)


def story_to_json(evolution: Evolution) -> bytes:
    return orjson.dumps(evolution, default=_fields)


def story_from_json(story: bytes) -> Evolution:
    return _story_reader().validate_json(story)


def _fields(reply: BaseModel) -> dict[str, object]:
    return reply.__dict__


@cache
def _record_reader() -> TypeAdapter[Record]:
    return TypeAdapter(Record)


@cache
def _story_reader() -> TypeAdapter[Evolution]:
    return TypeAdapter(Evolution)
