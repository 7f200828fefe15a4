"""The files that `armor score` and `armor export` read: rubrics in any format, and responses matched to them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from armor_async.errors import ConfigError
from armor_async.formats import BadRow, Row, read_rows
from armor_async.formats.fields import RowError, Unclear, listing
from armor_async.formats.queries import ABSENT, Layout
from armor_async.query import Failure, Message, Query
from armor_async.scoring import Reasoning, Score, answer_of
from armor_async.scoring.healthbench import Tags, tags_in
from armor_async.scoring.items import Item
from armor_async.store.folder import RunFolder

# Not `answer`, which is usually a reference.
RESPONSE_COLUMNS = ("response", "completion", "output", "submission")
_HEAD = 100


@dataclass(frozen=True, slots=True)
class RubricRow:
    query: Query
    tags: Tags | None


@dataclass(frozen=True, slots=True)
class ResponseRow:
    """`work` is a Score, with an error, if there is nothing to grade."""

    fields: dict[str, Any]
    work: Item | Score
    tags: Tags | None = None


def rubrics_file(source: str) -> str:
    """A run's folder stands for its rubrics."""
    folder = RunFolder(Path(source))
    return str(folder.rubrics) if "://" not in source and folder.rubrics.is_file() else source


def refuse_to_overwrite(out: Path, *sources: str) -> None:
    if out.exists() and not out.is_file():
        raise ConfigError(f"--out should be an ordinary file, and {out} is not.")
    for source in sources:
        with suppress(OSError, ValueError):
            if out.samefile(Path(source).expanduser()):
                raise ConfigError(f"{out} is an input, and would be overwritten. Use another --out.")


def read_rubrics(source: str, layout: Layout) -> Iterator[RubricRow | Failure]:
    """Raises ConfigError at the start if the file's first rows hold no rubric."""
    rows = (_rubric_row(row, layout) for row in read_rows([source], columns=[*layout.columns(), "example_tags"]))
    head = list(islice(rows, _HEAD))
    if not any(isinstance(row, RubricRow) for row in head):
        first = head[0].detail if head and isinstance(head[0], Failure) else "the file has no rows"
        raise ConfigError(f"Found no rubrics: {first}")
    return chain(head, rows)


def _rubric_row(row: Row | BadRow, layout: Layout) -> RubricRow | Failure:
    if isinstance(row, BadRow):
        return Failure(row.digest, row.reason, f"{row.where}: {row.detail}")
    if layout.id_column and row.get(layout.id_column, ABSENT) is ABSENT:
        return Failure("", "bad_id", f"{row.where}: there is no column {layout.id_column!r}")
    name = ""
    try:
        name = layout.given_id(row.fields)
        query = layout.query(row.fields)
    except Unclear as error:
        raise ConfigError(f"{row.where}: {error}.") from None
    except RowError as error:
        return Failure(name, error.reason, f"{row.where}: {error}")
    return RubricRow(query, tags_in(row.fields, query.criteria))


class RubricIndex:
    """Finds a response's rubric: by its id or, if it has none, by its query."""

    def __init__(self, rows: Iterator[RubricRow | Failure]) -> None:
        self._rubrics: dict[str | tuple[Message, ...], RubricRow | Score] = {}
        for row in rows:
            if isinstance(row, Failure):
                self._add(row.id, Score.failed("bad_rubric", row.detail))
            else:
                self._add(row.query.id, row)
                self._add(row.query.messages, row)

    def _add(self, key: str | tuple[Message, ...], row: RubricRow | Score) -> None:
        if (first := self._rubrics.setdefault(key, row)) is not row and _content(first) != _content(row):
            kind = "id" if isinstance(key, str) else "query"
            self._rubrics[key] = Score.failed("unclear_rubric", f"two different rubrics have this {kind}")

    def find(self, row: Row, layout: Layout) -> RubricRow | Score:
        try:
            name = layout.given_id(row.fields)
            if not name and not layout.has_query_column(row.fields):
                return Score.failed("no_id", f"{row.where} has neither an id nor a query")
            found = self._rubrics.get(name or layout.query(row.fields).messages)
        except RowError as error:
            return Score.failed(error.reason, f"{row.where}: {error}")
        return found or Score.failed("no_rubric", f"no rubric has the {'id' if name else 'query'} of {row.where}")


def _content(row: RubricRow | Score) -> object:
    return (row.query.messages, row.query.criteria) if isinstance(row, RubricRow) else row


def read_responses(
    source: str, rubrics: RubricIndex, *, id_column: str | None, column: str | None, reasoning: Reasoning
) -> Iterator[ResponseRow]:
    """Raises ConfigError at the start if the file has no column of responses."""
    layout = Layout(id_column=id_column, from_rubrics=False)
    names = (column,) if column else RESPONSE_COLUMNS
    # Columns are named to find a table's header. Parquet would leave the others out of the output.
    wanted = () if source.lower().endswith((".parquet", ".pq")) else (*names, *layout.columns())
    rows = read_rows([source], columns=wanted)
    head: list[Row | BadRow] = []
    for row in islice(rows, _HEAD):
        head.append(row)
        if isinstance(row, Row) and (found := [name for name in names if row.get(name, ABSENT) is not ABSENT]):
            if len(found) > 1 and found[0] != "response":
                raise ConfigError(f"{listing(found)} could each be the response. Name one with --response-column.")
            return (_response_row(row, rubrics, layout, found[0], reasoning) for row in chain(head, rows))
    if not (columns := listing(name for row in head if isinstance(row, Row) for name in row.fields)):
        raise ConfigError(next((f"{r.where}: {r.detail}" for r in head if isinstance(r, BadRow)), "No responses."))
    raise ConfigError(f"The responses have no column {names[0]!r}. Name one with --response-column. Columns: {columns}")


def _response_row(
    row: Row | BadRow, rubrics: RubricIndex, layout: Layout, column: str, reasoning: Reasoning
) -> ResponseRow:
    if isinstance(row, BadRow):
        return ResponseRow({}, Score.failed(row.reason, f"{row.where}: {row.detail}"))
    rubric = rubrics.find(row, layout)
    if isinstance(rubric, Score):
        return ResponseRow(row.fields, rubric)
    try:
        return ResponseRow(row.fields, Item(rubric.query, answer_of(row.get(column), reasoning)), rubric.tags)
    except ValueError as error:
        return ResponseRow(row.fields, Score.failed("bad_response", f"{row.where}: {error}"))
