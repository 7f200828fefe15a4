"""A rubric with its query, in one value that travels through any trainer, and the answer to score against it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import orjson

from armor_async.formats import NegativeWeights, to_query
from armor_async.formats.values import parse_json
from armor_async.query import Message, Query
from armor_async.rubric import Rubric

ROW_VERSION = 1


class HasRubric(Protocol):
    """A Query or a Record."""

    @property
    def id(self) -> str: ...
    @property
    def messages(self) -> tuple[Message, ...]: ...
    @property
    def criteria(self) -> Rubric: ...


RubricLike = str | Mapping[str, Any] | HasRubric


class Item(NamedTuple):
    query: Query
    answer: str


def rubric_row(query: HasRubric) -> dict[str, Any]:
    return {
        "schema_version": ROW_VERSION,
        "id": query.id,
        "messages": [{"role": message.role, "content": message.content} for message in query.messages],
        "criteria": [{"text": criterion.text, "weight": criterion.weight} for criterion in query.criteria],
    }


def rubric_text(query: HasRubric) -> str:
    return orjson.dumps(rubric_row(query)).decode()


def query_of(rubric: RubricLike, negative_weights: NegativeWeights | None = None) -> Query:
    """From a row in any format that `--from-rubrics` reads, or its JSON. Raises ValueError with the cause."""
    if isinstance(rubric, str):
        return _parsed(rubric, negative_weights)
    if not isinstance(rubric, Mapping):
        if not hasattr(rubric, "criteria"):
            raise ValueError(f"a rubric should be a row with a query and criteria, not {type(rubric).__name__}")
        rubric = rubric_row(rubric)
    return to_query(rubric, from_rubrics=True, negative_weights=negative_weights)


@lru_cache(maxsize=256)  # trainers repeat the text for each rollout
def _parsed(text: str, negative_weights: NegativeWeights | None) -> Query:
    row = parse_json(text)
    if not isinstance(row, Mapping):
        raise ValueError("a rubric should be a JSON object with a query and criteria")
    return query_of(row, negative_weights)
