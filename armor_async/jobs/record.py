"""A line of `rubrics.jsonl`, and the fuller story that stays in the journal."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Self

import orjson
from pydantic import BaseModel, TypeAdapter

from armor_async.methods.evolution import Evolution, Outcome, Plan, StopReason
from armor_async.query import Message, Query
from armor_async.rubric import Rubric
from armor_async.store.files import json_line
from armor_async.store.ledger import Entry, TimedSpend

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

    @classmethod
    def of(cls, query: Query, method: str, plan: Plan, evolution: Evolution, entries: Iterable[Entry]) -> Self:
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
            criteria=evolution.rubric,
            initial_criteria=evolution.initial,
            method=method,
            max_rounds=plan.rounds,
            patience=plan.patience,
            stop_reason=evolution.stop_reason,
            warnings=evolution.warnings,
            rounds=rounds,
            initial_usage=initial_usage,
            usage=TimedSpend.sum([initial_usage, *(played.usage for played in rounds)]),
        )

    def to_json(self) -> bytes:
        return json_line(self)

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
