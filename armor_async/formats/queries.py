"""A row as a query: which columns hold its task, its id and its rubric."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any
from uuid import UUID

import orjson

from armor_async.formats.criteria import RUBRIC_COLUMNS, NegativeWeights, criteria_from, grading_from, rubric_holder
from armor_async.formats.fields import Fields, RowError, Unclear, by_plain_name, is_blank, listing, lookup, plain
from armor_async.formats.messages import CONVERSATION_COLUMNS, content_of, messages_from
from armor_async.formats.rows import Row, content_id
from armor_async.formats.values import clean_text, json_ready
from armor_async.query import Failure, Message, Query

QUERY_COLUMNS = (*CONVERSATION_COLUMNS, "prompt", "query", "question", "instruction", "input")
_LAST_RESORTS = ("problem", "text", "prompts", "queries", "questions")
ID_COLUMNS = (
    *("id", "uid", "uuid", "query_id", "prompt_id", "question_id", "task_id", "example_id", "sample_id", "pair_id"),
    *("session_id", "conversation_id", "conversation_hash", "key", "_id", "idx"),
)
ABSENT = object()


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """How to read a row. With `from_rubrics` left as None, a row that has a rubric is refused."""

    query_column: str | None = None
    id_column: str | None = None
    first_turn: bool = False
    from_rubrics: bool | None = None
    negative_weights: NegativeWeights | None = None
    reference_column: str | None = None
    keep_columns: tuple[str, ...] = ()

    def named_columns(self) -> list[str]:
        return [name for name in (self.query_column, self.id_column, self.reference_column, *self.keep_columns) if name]

    def columns(self) -> list[str]:
        """Every column that may be used."""
        usual = (*QUERY_COLUMNS, *_LAST_RESORTS, "context", "system", "system_prompt")
        found = [*(() if self.query_column else usual), *(() if self.id_column else ID_COLUMNS)]
        return [*self.named_columns(), *found, *RUBRIC_COLUMNS, "grading", "one_call", "columns"]

    def has_query_column(self, fields: Fields) -> bool:
        if self.query_column:
            return lookup(fields, self.query_column, ABSENT) is not ABSENT
        columns, _ = _columns(fields)
        return any(name in columns for name in (*QUERY_COLUMNS, *_LAST_RESORTS))

    def query(self, fields: Fields, source: str = "") -> Query:
        columns, has_rubric = _columns(fields)
        messages = self._messages(fields, columns, self.first_turn)
        if has_rubric and self.from_rubrics is None:
            raise Unclear(
                "unclear_rubric",
                "the row already has a rubric. Pass --from-rubrics to harden it, or --no-from-rubrics for a new one",
            )
        criteria = criteria_from(fields, self.negative_weights) if self.from_rubrics else ()
        if criteria and self.first_turn and messages != self._messages(fields, columns, first_turn=False):
            raise Unclear("unclear_rubric", "the rubric is for the last turn, so it cannot go with --first-turn")
        grading = grading_from(fields) if criteria else None
        carried = fields.get("columns") if has_rubric else None
        kept = dict(carried) if isinstance(carried, Mapping) else {}
        kept |= {name: named_cell(fields, name) for name in self.keep_columns}
        reference = _reference(named_cell(fields, self.reference_column)) if self.reference_column else None
        query = Query(self.given_id(fields, columns), messages, criteria, grading, reference, json_ready(kept), source)
        return query if query.id else replace(query, id=query.digest()[:16])

    def failure(self, row: Row, error: RowError) -> Failure:
        name = ""
        with suppress(RowError):
            name = self.given_id(row.fields)
        return Failure(name or content_id(repr(row.fields)), error.reason, f"{row.where}: {error}")

    def given_id(self, fields: Fields, columns: Fields | None = None) -> str:
        """Empty if the row has none."""
        if self.id_column:
            return _id_text(lookup(fields, self.id_column))
        columns = columns or _columns(fields)[0]
        for name in ID_COLUMNS:
            if name in columns and (text := _id_text(columns[name])):
                return text
        return ""

    def _messages(self, fields: Fields, columns: Fields, first_turn: bool) -> tuple[Message, ...]:
        if self.query_column:
            return messages_from(lookup(fields, self.query_column), plain(self.query_column), first_turn)
        cells = _query_cells(columns)
        if not cells and not self.has_query_column(fields):
            raise RowError("no_query", "the row has no query column, such as prompt or messages")
        readings = [messages_from(cell, name, first_turn) for name, cell in (cells or {"": None}).items()]
        messages = readings[0]
        if any(other != messages for other in readings[1:]):
            raise Unclear("unclear_query", f"{listing(cells)} could each be the query. Name one with --query-column")
        # Beside plain text, `system` is as likely to name the model that answered.
        system = columns.get("system_prompt") or (columns.get("system") if "messages" in cells else None)
        if is_blank(system) or messages[0].role == "system":
            return messages
        return (Message("system", content_of({"content": system}, 0)), *messages)


def to_query(
    value: Any,
    *,
    query_column: str | None = None,
    id_column: str | None = None,
    first_turn: bool = False,
    from_rubrics: bool | None = None,
    negative_weights: NegativeWeights | None = None,
) -> Query:
    """A string, a list of messages or a row, read as a file's row would be. Raises ValueError with the cause."""
    if isinstance(value, Query):
        return value
    if not isinstance(value, Mapping):
        value, query_column = {"prompt": value}, None
    return Layout(
        query_column=query_column,
        id_column=id_column,
        first_turn=first_turn,
        from_rubrics=from_rubrics,
        negative_weights=negative_weights,
    ).query(value)


def named_cell(fields: Fields, name: str, default: Any = None) -> Any:
    """A column of the row or, in a record, one that was carried to it."""
    carried = fields.get("columns")
    return lookup(fields, name, lookup(carried, name, default) if isinstance(carried, Mapping) else default)


def _reference(cell: Any) -> str | None:
    if is_blank(cell):
        return None
    last = cell[-1] if isinstance(cell, list) else cell
    if isinstance(last, Mapping) and ("role" in last or "from" in last):
        return content_of(last, 1)
    ready = json_ready(cell)
    return ready if isinstance(ready, str) else orjson.dumps(ready).decode()


def _columns(fields: Fields) -> tuple[Fields, bool]:
    """The row by plain names, and whether it has a rubric."""
    columns = by_plain_name(fields)
    holder = rubric_holder(columns)
    if holder and holder.get("messages") and holder["messages"] is not columns.get("messages"):
        # A trainer's row carries the original query beside the criteria; its own prompt may be templated.
        ids = {name: columns[name] for name in ID_COLUMNS if name in columns}
        return ids | {name: holder[name] for name in ("id", "messages") if name in holder}, True
    return columns, holder is not None


def _query_cells(columns: Fields) -> dict[str, Any]:
    cells = {name: columns[name] for name in QUERY_COLUMNS if name in columns}
    cells = cells or {name: columns[name] for name in _LAST_RESORTS if name in columns}
    cells = {name: cell for name, cell in cells.items() if not is_blank(cell)}
    if len(cells) > 1:  # `turns` may be a count
        cells = {name: cell for name, cell in cells.items() if not isinstance(cell, int | float)}
    if isinstance(cells.get("instruction"), str):
        # Alpaca and Dolly keep the material that an instruction is about in a second column.
        for name in ("input", "context"):
            if isinstance(material := columns.get(name), str) and not is_blank(material):
                cells["instruction"] += "\n\n" + material
                cells.pop(name, None)
    return cells


def _id_text(cell: Any) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, str):
        return clean_text(cell)
    if isinstance(cell, float) and cell.is_integer():  # pandas turns integers with gaps into floats
        return str(int(cell))
    if isinstance(cell, int | float | Decimal | UUID) and not isinstance(cell, bool):
        return str(cell)
    raise RowError("bad_id", f"the id should be text or a number, not {type(cell).__name__}")
