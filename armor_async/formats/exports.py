"""Rubrics in the shapes that trainers and other graders read. Every one of them reads back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from armor_async.formats.answers.policy import EXPORTED
from armor_async.formats.rubrics import RubricRow, Tags, rubric_row

Json = dict[str, Any]

_QUERY_AND_CRITERIA = ("schema_version", "id", "messages", "criteria")


def _rubric(row: RubricRow) -> Json:
    rubric = rubric_row(row.query)
    return rubric if row.reasoning == "auto" else rubric | {EXPORTED: row.reasoning}


def _text(rubric: Json) -> str:
    return orjson.dumps(rubric).decode()


def _how_graded(rubric: Json) -> Json:
    return {name: value for name, value in rubric.items() if name not in _QUERY_AND_CRITERIA}


def _criteria(rubric: Json, **names: str) -> list[Json]:
    """Under another format's names for the fields."""
    return [{names.get(name, name): value for name, value in item.items()} for item in rubric["criteria"]]


def _trl(row: RubricRow, index: int) -> Json:
    rubric = _rubric(row)
    return {"id": rubric["id"], "prompt": rubric["messages"], "rubric": _text(rubric)}


def _verl(row: RubricRow, index: int) -> Json:
    rubric, source, extra = _rubric(row), row.query.columns.get("data_source"), row.query.columns.get("extra_info")
    return {
        "data_source": "armor" if source is None else source,
        "prompt": rubric["messages"],
        "reward_model": {"style": "rule", "ground_truth": _text(rubric)},
        "extra_info": {**(extra if isinstance(extra, Mapping) else {}), "index": index, "id": rubric["id"]},
    }


def _openrlhf(row: RubricRow, index: int) -> Json:
    rubric = _rubric(row)
    return {"id": rubric["id"], "prompt": rubric["messages"], "label": _text(rubric)}


def _healthbench(row: RubricRow, index: int) -> Json:
    if not any(criterion.weight > 0 for criterion in row.query.criteria):
        raise ValueError("HealthBench cannot score a rubric without a positive weight")
    rubric, tags = _rubric(row), row.tags or Tags((), ((),) * len(row.query.criteria))
    criteria = _criteria(rubric, text="criterion", weight="points")
    return {
        "prompt_id": rubric["id"],
        "prompt": rubric["messages"],
        "example_tags": tags.example,
        "rubrics": [item | {"tags": names} for item, names in zip(criteria, tags.criteria, strict=True)],
        "ideal_completions_data": None,
        **_how_graded(rubric),
    }


def _autorubric(row: RubricRow, index: int) -> Json:
    rubric, messages = _rubric(row), row.query.messages
    turns = [f"{message.role}: {message.content}" for message in messages]
    return {
        "description": rubric["id"],
        "prompt": "\n\n".join(turns) if len(turns) > 1 else messages[0].content,
        "submission": "",
        "ground_truth": None,
        # autorubric passes over all but the criteria, and the rest keeps the rubric whole on the way back.
        "rubric": {
            "id": rubric["id"],
            "messages": rubric["messages"],
            "criteria": _criteria(rubric, text="requirement"),
            **_how_graded(rubric),
        },
    }


@dataclass(frozen=True, slots=True)
class Format:
    """`shape` raises ValueError for a rubric that the format cannot hold. It places the columns in `takes` itself."""

    shape: Callable[[RubricRow, int], Json]
    suffixes: tuple[str, ...]
    takes: tuple[str, ...] = ()
    for_other_graders: bool = False


FORMATS = {
    "trl": Format(_trl, (".jsonl", ".parquet")),
    "verl": Format(_verl, (".parquet", ".jsonl"), takes=("data_source", "extra_info")),
    "openrlhf": Format(_openrlhf, (".jsonl", ".parquet")),
    "healthbench": Format(_healthbench, (".jsonl",), for_other_graders=True),
    "autorubric": Format(_autorubric, (".json",), for_other_graders=True),
}
