"""A row as a query: which columns hold its task, its id and its rubric."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any
from uuid import UUID

import orjson

from armor_async.formats.criteria import (
    BESIDE_RUBRIC,
    RUBRIC_COLUMNS,
    NegativeWeights,
    criteria_as_written,
    criteria_from,
    grading_from,
    rubric_holder,
)
from armor_async.formats.fields import Fields, RowError, Unclear, by_plain_name, is_blank, listing, lookup, plain
from armor_async.formats.messages import content_of, conversation_in, messages_from
from armor_async.formats.rows import Row, content_id
from armor_async.formats.tasks import BESIDE_QUERY, TASK_COLUMNS, has_task, task_as_written, task_from
from armor_async.formats.values import clean_text, json_ready, native
from armor_async.query import Failure, Message, Query
from armor_async.rubric import Rubric

ID_COLUMNS = (
    *("id", "uid", "uuid", "query_id", "prompt_id", "question_id", "task_id", "example_id", "sample_id", "pair_id"),
    *("session_id", "conversation_id", "conversation_hash", "key", "_id", "idx"),
)
OTHER_COLUMNS = (*BESIDE_QUERY, *BESIDE_RUBRIC, "columns")
ABSENT = object()
_READ_IN_PART = ("not_text", "bad_rubric")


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
        """Those that show where a table's header is. `OTHER_COLUMNS` may be used too."""
        found = [*(() if self.query_column else TASK_COLUMNS), *(() if self.id_column else ID_COLUMNS)]
        return [*self.named_columns(), *found, *RUBRIC_COLUMNS]

    def used_columns(self, fields: Fields) -> set[str]:
        """The plain names of those that `query` takes something from."""
        used = {plain(part) for name in self.named_columns() for part in (name, name.partition(".")[0])}
        columns = by_plain_name(fields)
        if holder := rubric_holder(columns):
            used |= {"columns", *((holder[""], *BESIDE_RUBRIC) if self.from_rubrics else ())}
        with suppress(RowError):
            if not self.id_column:
                used.update([name for name in ID_COLUMNS if id_text(columns.get(name))][:1])
        with suppress(RowError):
            if not self.query_column:
                task = _columns(fields)[0]
                task_from(task, self.first_turn, used)
                used.update([holder[""]] if holder and task != columns else [])
        return used

    def has_query_column(self, fields: Fields) -> bool:
        if self.query_column:
            return lookup(fields, self.query_column, ABSENT) is not ABSENT
        return has_task(_columns(fields)[0])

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
        if (written := self._as_written(fields, columns, criteria)) != Query("", messages, criteria):
            query = replace(query, earlier_digest=written.digest())
        return query if query.id else replace(query, id=written.digest()[:16])

    def _as_written(self, fields: Fields, columns: Fields, criteria: Rubric = ()) -> Query:
        """What a derived id is a hash of, so that a folder finds its rubric however the row comes to be read."""
        if self.query_column:
            cell = lookup(fields, self.query_column)
            messages = messages_from(cell, plain(self.query_column), self.first_turn, as_written=True)
        else:
            messages = task_as_written(columns, self.first_turn)
        written = criteria_as_written(fields, self.negative_weights) if self.from_rubrics else ()
        return Query("", messages, written or criteria)

    def failure(self, row: Row, error: RowError) -> Failure:
        """Under the id that the row would have as a query, as a folder may hold a rubric for it."""
        name = ""
        with suppress(RowError):
            name = self.given_id(row.fields)
            if not name and error.reason in _READ_IN_PART:
                name = self._as_written(row.fields, _columns(row.fields)[0]).digest()[:16]
        return Failure(name or content_id(repr(row.fields)), error.reason, f"{row.where}: {error}")

    def given_id(self, fields: Fields, columns: Fields | None = None) -> str:
        """Empty if the row has none."""
        if self.id_column:
            return id_text(lookup(fields, self.id_column))
        columns = columns or _columns(fields)[0]
        for name in ID_COLUMNS:
            if name in columns and (text := id_text(columns[name])):
                return text
        return ""

    def _messages(self, fields: Fields, columns: Fields, first_turn: bool) -> tuple[Message, ...]:
        if self.query_column:
            return messages_from(lookup(fields, self.query_column), plain(self.query_column), first_turn)
        return task_from(columns, first_turn)


class ColumnUse:
    """Which of the input's columns are used, and which are not."""

    def __init__(self) -> None:
        self._is_used: dict[str, bool] = {}

    def add(self, row: Row, layout: Layout) -> None:
        used = layout.used_columns(row.fields)
        for name in map(str, (*row.fields, *row.unread)):
            self._is_used[name] = self._is_used.get(name) or plain(name) in used

    def note(self) -> str:
        """Empty if no row had columns."""
        used, unused = (
            listing(name for name, flag in self._is_used.items() if flag is wanted) for wanted in (True, False)
        )
        return " ".join(
            f"{label}: {names}." for label, names in (("Columns used", used), ("Not used", unused)) if names
        )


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
    if not isinstance(value := native(value), Mapping):
        # A string given alone is the user's text, whatever it looks like.
        is_text = isinstance(value, str) and not is_blank(value)
        value, query_column = {"prompt": [Message("user", value)] if is_text else value}, None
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
    if said := conversation_in([cell] if isinstance(cell, Mapping) else cell):
        return content_of(said[-1], len(said))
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


def id_text(cell: Any) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, str):
        return clean_text(cell)
    if isinstance(cell, float) and cell.is_integer():  # pandas turns integers with gaps into floats
        return str(int(cell))
    if isinstance(cell, int | float | Decimal | UUID) and not isinstance(cell, bool):
        return str(cell)
    raise RowError("bad_id", f"the id should be text or a number, not {type(cell).__name__}")
