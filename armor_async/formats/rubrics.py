"""Finished rubrics, ours or anyone's: from a file, or as one value that travels through a trainer."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

import orjson

from armor_async.errors import ConfigError
from armor_async.formats.containers import read_rows
from armor_async.formats.criteria import NegativeWeights, criteria_from, items_in
from armor_async.formats.fields import Fields, RowError, Unclear
from armor_async.formats.queries import ABSENT, OTHER_COLUMNS, Layout, id_text, to_query
from armor_async.formats.rows import HEAD, BadRow, Row
from armor_async.formats.values import native, parse_cell
from armor_async.query import Failure, Message, Query
from armor_async.rubric import Grading, Rubric, rubric_fields, with_added

ROW_VERSION = 1


class HasRubric(Protocol):
    """A Query or a Record."""

    @property
    def id(self) -> str: ...
    @property
    def messages(self) -> tuple[Message, ...]: ...
    @property
    def criteria(self) -> Rubric: ...


RubricLike = str | int | Mapping[str, Any] | HasRubric


@dataclass(frozen=True, slots=True)
class Tags:
    """A HealthBench example's own tags, and those of each criterion."""

    example: tuple[str, ...]
    criteria: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, slots=True)
class RubricRow:
    """All but `query` are empty unless the row records them."""

    query: Query
    tags: Tags | None = None
    initial: Rubric = ()
    warnings: tuple[str, ...] = ()
    reasoning: str = "auto"  # of the policy that an export is for

    def with_rules(self, rules: Rubric) -> "RubricRow":
        if not rules:
            return self
        criteria, tags = with_added(self.query.criteria, rules), self.tags
        if tags:
            tagged = dict(zip(self.query.criteria, tags.criteria, strict=True))
            tags = replace(tags, criteria=tuple(tagged.get(criterion, ()) for criterion in criteria))
        return replace(self, query=replace(self.query, criteria=criteria, rules=(*self.query.rules, *rules)), tags=tags)


def rubrics_file(source: str) -> str:
    """A folder stands for its `rubrics.jsonl`, if it has one."""
    inside = Path(source, "rubrics.jsonl")
    return str(inside) if "://" not in source and inside.is_file() else source


def read_rubrics(source: str, layout: Layout | None = None) -> Iterator[RubricRow | Failure]:
    """Ids are as the file has them, repeats included. Raises ConfigError at once if the first rows hold no rubric."""
    layout = layout or Layout(from_rubrics=True)
    others = [
        *OTHER_COLUMNS,
        "example_tags",
        "initial_criteria",
        "warnings",
        "version",
        "added_rules",
        "schema_version",
    ]
    rows = (_read(row, layout) for row in read_rows([rubrics_file(source)], columns=layout.columns(), others=others))
    head = list(islice(rows, HEAD))
    if not any(isinstance(row, RubricRow) for row in head):
        first = head[0].detail if head and isinstance(head[0], Failure) else f"{source} has no rows"
        raise ConfigError(f"Found no rubrics: {first}")
    return chain(head, rows)


def _read(row: Row | BadRow, layout: Layout) -> RubricRow | Failure:
    if isinstance(row, BadRow):
        return row.failure()
    try:
        if layout.id_column and row.get(layout.id_column, ABSENT) is ABSENT:
            raise RowError("bad_id", f"there is no column {layout.id_column!r}")
        query = layout.query(row.fields, row.where)
        first = row.get("initial_criteria")
        initial = criteria_from({"criteria": first}, layout.negative_weights) if first else ()
    except Unclear as error:
        raise ConfigError(f"{row.where}: {error}.") from None
    except RowError as error:
        return layout.failure(row, error)
    tags = _tags(row.fields, query.criteria)
    return RubricRow(_versioned(query, row.fields), tags, initial, _names(row.get("warnings")))


def _versioned(query: Query, row: Mapping[str, Any]) -> Query:
    version, rules = row.get("version"), row.get("added_rules")
    if version is None and rules is None:
        return query
    added = criteria_from({"schema_version": ROW_VERSION, "criteria": rules}) if rules else ()
    return replace(query, version=version if type(version) is int else None, rules=added)


def _tags(row: Fields, rubric: Rubric) -> Tags | None:
    """None unless the row is in HealthBench's format, which `rubric` was read from."""
    items = items_in(row) if "rubrics" in row else [{}]
    if not all({"points", "tags"} <= item.keys() for item in items):
        return None
    if len(items) != len(rubric):  # negative criteria were dropped
        items = [item for item in items if not str(item["points"]).startswith("-")]
    if len(items) != len(rubric):
        return None
    return Tags(_names(row.get("example_tags")), tuple(_names(item["tags"]) for item in items))


def _names(cell: Any) -> tuple[str, ...]:
    with suppress(RowError):
        cell = parse_cell(cell) if isinstance(cell, str) else cell
    return tuple(dict.fromkeys(name for name in cell if isinstance(name, str))) if isinstance(cell, list) else ()


def rubric_row(query: HasRubric) -> dict[str, Any]:
    """All that grading needs, and nothing else."""
    row: dict[str, Any] = {
        "schema_version": ROW_VERSION,
        "id": query.id,
        "messages": [{"role": message.role, "content": message.content} for message in query.messages],
        "criteria": rubric_fields(query.criteria),
    }
    if version := getattr(query, "version", None):
        row["version"] = version
    if rules := getattr(query, "rules", ()):
        row["added_rules"] = rubric_fields(rules)
    # A Query has a Grading, and a Record the two fields of its line.
    grading = getattr(query, "grading", None)
    if isinstance(grading, Grading):
        return row | {"grading": grading.scale, "one_call": grading.one_call}
    return row | {"grading": grading, "one_call": getattr(query, "one_call", False)} if grading else row


def rubric_text(query: HasRubric) -> str:
    return orjson.dumps(rubric_row(query)).decode()


def id_alone(rubric: object) -> str | None:
    """The id, if that is all that stands for a rubric."""
    if isinstance(rubric := native(rubric), Mapping):
        rubric = rubric["id"] if rubric.keys() == {"id"} else None
    elif isinstance(rubric, str) and rubric.lstrip().startswith(("{", "[")):
        return None
    return id_text(rubric) or None if isinstance(rubric, str | int) else None


def query_of(rubric: RubricLike, negative_weights: NegativeWeights | None = None) -> Query:
    """From a row in any format that `--from-rubrics` reads, or its JSON. Raises ValueError with the cause."""
    if isinstance(rubric, str):
        return _parsed(rubric, negative_weights)
    if not isinstance(rubric := native(rubric), Mapping):
        if not hasattr(rubric, "criteria"):
            raise ValueError(f"a rubric should be a row with a query and criteria, not {type(rubric).__name__}")
        rubric = rubric_row(rubric)
    return _versioned(to_query(rubric, from_rubrics=True, negative_weights=negative_weights), rubric)


@lru_cache(maxsize=256)  # trainers repeat the text for each rollout
def _parsed(text: str, negative_weights: NegativeWeights | None) -> Query:
    row = parse_cell(text)
    if not isinstance(row, Mapping):
        raise ValueError("a rubric should be a JSON object with a query and criteria")
    return query_of(row, negative_weights)
