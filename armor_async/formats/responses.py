"""A file of responses, each matched to its rubric."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from armor_async.errors import ConfigError
from armor_async.formats.answers import Reasoning, answer_of
from armor_async.formats.containers import read_rows
from armor_async.formats.fields import RowError, listing
from armor_async.formats.queries import ABSENT, Layout
from armor_async.formats.rows import HEAD, BadRow, Row
from armor_async.formats.rubrics import RubricRow
from armor_async.formats.values import json_ready
from armor_async.query import Failure, Message

# Not `answer`, which is usually a reference.
RESPONSE_COLUMNS = ("response", "completion", "output", "submission")


@dataclass(frozen=True, slots=True)
class ResponseRow:
    """`rubric` is a Failure if there is nothing to grade."""

    fields: dict[str, Any]
    rubric: RubricRow | Failure
    answer: str = ""

    def joined(self, added: dict[str, Any]) -> dict[str, Any]:
        """The row as JSON can hold it, with `added`. A value of its own that is in the way becomes `input_NAME`."""
        row: dict[str, Any] = json_ready(self.fields)
        for name in added:
            if row.get(name) not in (None, ""):
                free = name
                while free in row:
                    free = f"input_{free}"
                row[free] = row[name]
        return row | added


class _Index:
    """Finds a response's rubric: by its id or, if it has none, by its query."""

    def __init__(self, rows: Iterable[RubricRow | Failure]) -> None:
        self._rubrics: dict[str | tuple[Message, ...], RubricRow | RowError] = {}
        for row in rows:
            if isinstance(row, Failure):
                self._add(row.id, RowError("bad_rubric", row.detail))
            else:
                self._add(row.query.id, row)
                self._add(row.query.messages, row)

    def _add(self, key: str | tuple[Message, ...], row: RubricRow | RowError) -> None:
        if (first := self._rubrics.setdefault(key, row)) is not row and _content(first) != _content(row):
            kind = "id" if isinstance(key, str) else "query"
            self._rubrics[key] = RowError("unclear_rubric", f"two different rubrics have this {kind}")

    def find(self, row: Row, layout: Layout) -> RubricRow:
        name = layout.given_id(row.fields)
        if not name and not layout.has_query_column(row.fields):
            raise RowError("no_id", "the row has neither an id nor a query")
        found = self._rubrics.get(name or layout.query(row.fields).messages)
        if not isinstance(found, RubricRow):
            raise found or RowError("no_rubric", f"no rubric has this row's {'id' if name else 'query'}")
        return found


def _content(row: RubricRow | RowError) -> object:
    return (row.query.messages, row.query.criteria) if isinstance(row, RubricRow) else row


def read_responses(
    source: str,
    rubrics: Iterable[RubricRow | Failure],
    *,
    id_column: str | None = None,
    column: str | None = None,
    reasoning: Reasoning = "auto",
) -> Iterator[ResponseRow]:
    """Raises ConfigError at once if the file has no column of responses."""
    index, layout = _Index(rubrics), Layout(id_column=id_column, from_rubrics=False)
    names = (column,) if column else RESPONSE_COLUMNS
    rows = read_rows([source], columns=(*names, *layout.columns()), all_columns=True)
    head: list[Row | BadRow] = []
    for row in islice(rows, HEAD):
        head.append(row)
        if isinstance(row, Row) and (found := [name for name in names if row.get(name, ABSENT) is not ABSENT]):
            if len(found) > 1 and found[0] != "response":
                raise ConfigError(f"{listing(found)} could each be the response. Name one with --response-column.")
            return (_read(row, index, layout, found[0], reasoning) for row in chain(head, rows))
    if not (columns := listing(name for row in head if isinstance(row, Row) for name in row.fields)):
        raise ConfigError(next((row.failure().detail for row in head if isinstance(row, BadRow)), "No responses."))
    raise ConfigError(f"The responses have no column {names[0]!r}. Name one with --response-column. Columns: {columns}")


def _read(row: Row | BadRow, index: _Index, layout: Layout, column: str, reasoning: Reasoning) -> ResponseRow:
    if isinstance(row, BadRow):
        return ResponseRow({}, row.failure())
    try:
        return ResponseRow(row.fields, index.find(row, layout), answer_of(row.get(column), reasoning))
    except RowError as error:
        return ResponseRow(row.fields, layout.failure(row, error))
    except ValueError as error:
        return ResponseRow(row.fields, layout.failure(row, RowError("bad_response", str(error))))
