"""A file of responses, each matched to its rubric."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

from armor_async.errors import ConfigError
from armor_async.formats.answers import answer_of, response_in_cell
from armor_async.formats.containers import read_rows
from armor_async.formats.fields import RowError, Unclear, by_plain_name, listing, plain
from armor_async.formats.ids import query_key
from armor_async.formats.messages import messages_from
from armor_async.formats.queries import ABSENT, Layout, id_text
from armor_async.formats.rows import HEAD, BadRow, Row
from armor_async.formats.rubrics import RubricRow
from armor_async.formats.sources import resolve
from armor_async.formats.tasks import QUERY_COLUMNS, task_from
from armor_async.formats.values import json_ready
from armor_async.query import Failure, Message

# Not `answer`, which is usually a reference.
RESPONSE_COLUMNS = ("response", "completion", "output", "submission")
_OWN_IDS = ("id", "uid", "uuid")
_QUERY_IDS = ("query_id", "prompt_id", "question_id", "task_id", "example_id")
_SUFFIX = re.compile(r"(#\d+)+$")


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
    """The rubrics by id and by query. Ids that a run made distinct, such as 7 and 7#2, are also under the first."""

    def __init__(self, rows: Iterable[RubricRow | Failure]) -> None:
        self.by_id: defaultdict[str, list[RubricRow | Failure]] = defaultdict(list)
        self.by_stem: defaultdict[str, list[RubricRow | Failure]] = defaultdict(list)
        self.by_query: defaultdict[str, list[RubricRow | Failure]] = defaultdict(list)
        for row in rows:
            name = row.id if isinstance(row, Failure) else row.query.id
            self.by_id[name].append(row)
            self.by_stem[_SUFFIX.sub("", name)].append(row)
            if isinstance(row, RubricRow):
                self.by_query[query_key(row.query.messages)].append(row)

    def spelled(self, name: str) -> str:
        """pandas writes whole numbers as 7.0 in a column that has gaps."""
        whole = name.removesuffix(".0")
        spellings = (name, whole, f"{whole}.0") if whole.isdigit() else ()
        return next((one for one in spellings if one in self.by_stem), name)


class _Matcher:
    """Finds each response's rubric: by its id, which its own query must bear out, or failing an id by its query."""

    def __init__(self, index: _Index, source: str, head: list[Row], id_column: str | None, column: str) -> None:
        self._index, self._source, self._column = index, source, column
        self.layout = Layout(id_column=id_column, from_rubrics=False)
        known = index.by_id.keys() | index.by_stem.keys()
        # A row's `id` may be the response's own. The first rows show which columns hold the ids of rubrics.
        self._id_columns = {
            name for row in head for name, text in self._ids(row).items() if index.spelled(text) in known
        }

    def _ids(self, row: Row) -> dict[str, str]:
        with suppress(RowError):
            columns = {} if self.layout.id_column else by_plain_name(row.fields)
            if own := [name for name in _OWN_IDS if name in columns and id_text(columns[name])]:
                return {name: text for name in (own[0], *_QUERY_IDS) if (text := id_text(columns.get(name)))}
            return {"id": text} if (text := self.layout.given_id(row.fields)) else {}
        return {}

    def find(self, row: Row) -> RubricRow:
        if not self.layout.given_id(row.fields):
            if not self.layout.has_query_column(row.fields):
                raise RowError("no_id", "the row has neither an id nor a query")
            keys = map(query_key, [self.layout.query(row.fields).messages, *self._queries(row)])
            return _only(next(filter(None, map(self._index.by_query.get, keys)), []), "query")
        ids = {name: self._index.spelled(text) for name, text in self._ids(row).items()}
        ids = {name: text for name, text in ids.items() if name in self._id_columns} or ids
        named = [found for text in ids.values() for found in self._index.by_id.get(text, ())]
        kin = [found for text in ids.values() for found in self._index.by_stem.get(text, ())]
        if (named or kin) and (queries := self._queries(row)):
            return self._borne_out(named, kin, queries)
        if len(set(ids.values())) > 1:
            raise Unclear(
                "unclear_rubric", f"{listing(ids)} could each name the rubric. Name one with --response-id-column"
            )
        return _only(named + kin if len(kin) > len(named) and not self._has_suffixes else named, "id")

    def _queries(self, row: Row) -> list[tuple[Message, ...]]:
        """Each way of reading the row's own query. One that cannot be read says nothing against its id."""
        columns = by_plain_name(row.fields)
        found = []
        if names := [name for name in QUERY_COLUMNS if name in columns and name != plain(self._column)]:
            with suppress(RowError):
                found.append(task_from({name: cell for name, cell in columns.items() if name != plain(self._column)}))
        for name in names:
            with suppress(RowError):
                found.append(messages_from(columns[name], name, first_turn=False))
        return found

    def _borne_out(
        self, named: list[RubricRow | Failure], kin: list[RubricRow | Failure], queries: list[tuple[Message, ...]]
    ) -> RubricRow:
        same = next(filter(None, (self._index.by_query.get(query_key(query)) for query in queries)), [])
        for fits in (same.__contains__, lambda one: _is_like(one, queries, loosely=not same)):
            if found := [*filter(fits, named)] or [*filter(fits, kin)]:
                return _only(found, "id and query")
        if failed := [one for one in named if isinstance(one, Failure)]:
            return _only(failed, "id")
        raise RowError("wrong_query", "the rubric with this row's id is for another query than the row's own")

    @cached_property
    def _has_suffixes(self) -> bool:
        """Whether the responses go by the run's own ids, so that 7 means the first query of that id."""
        if self._source == "-" or any(source.once for source in resolve([self._source])):
            return False
        rows = read_rows([self._source], columns=self.layout.columns())
        ids = (text for row in rows if isinstance(row, Row) for text in self._ids(row).values())
        return any(_SUFFIX.search(text) and text in self._index.by_id for text in ids)


def _is_like(rubric: RubricRow | Failure, queries: list[tuple[Message, ...]], loosely: bool) -> bool:
    """A row may give only the last turns of its query or, `loosely`, a part of it or the query in a template."""
    if isinstance(rubric, Failure):
        return False
    own = rubric.query.messages
    return any(own[-len(one) :] == one or (loosely and (_within(own, one) or _within(one, own))) for one in queries)


def _within(inner: tuple[Message, ...], outer: tuple[Message, ...]) -> bool:
    """Whether all that the user says in one is in the other."""
    text = "".join("".join(message.content for message in outer).split())
    return all("".join(message.content.split()) in text for message in inner if message.role == "user")


def _only(found: Sequence[RubricRow | Failure], key: str) -> RubricRow:
    if not found:
        raise RowError("no_rubric", f"no rubric has this row's {key}")
    if (
        len({(r.query.messages, r.query.criteria, r.query.grading) if isinstance(r, RubricRow) else r for r in found})
        > 1
    ):
        remedy = "; give each response its query too" if key == "id" else ""
        raise RowError("unclear_rubric", f"two different rubrics have this {key}{remedy}")
    if isinstance(found[0], Failure):
        raise RowError("bad_rubric", found[0].detail)
    return found[0]


def read_responses(
    source: str,
    rubrics: Iterable[RubricRow | Failure],
    *,
    id_column: str | None = None,
    column: str | None = None,
    reasoning: str = "auto",
) -> Iterator[ResponseRow]:
    """Raises ConfigError at once if the file has no column of responses."""
    index, names = _Index(rubrics), (column,) if column else RESPONSE_COLUMNS
    rows = read_rows([source], columns=(*names, *Layout(id_column=id_column).columns()), others=None)
    head = list(islice(rows, HEAD))
    if not (good := [row for row in head if isinstance(row, Row)]):
        raise ConfigError(next((row.failure().detail for row in head if isinstance(row, BadRow)), "No responses."))
    columns = f"Columns: {listing(name for row in good for name in row.fields)}"
    found = next(filter(None, ([name for name in names if row.get(name, ABSENT) is not ABSENT] for row in good)), [])
    if not found:
        raise ConfigError(f"The responses have no column {names[0]!r}. Name one with --response-column. {columns}")
    if len(found) > 1 and found[0] != "response":
        raise ConfigError(f"{listing(found)} could each be the response. Name one with --response-column.")
    matcher = _Matcher(index, source, good, id_column, found[0])

    def read(row: Row | BadRow, in_head: bool = False) -> ResponseRow:
        if isinstance(row, BadRow):
            return ResponseRow({}, row.failure())
        try:
            rubric, cell = matcher.find(row), row.get(found[0])
            return ResponseRow(
                row.fields, rubric, answer_of(response_in_cell(cell) if row.in_table else cell, reasoning)
            )
        except ValueError as error:
            if in_head and isinstance(error, Unclear):
                raise ConfigError(f"{row.where}: {error}. {columns}") from None
            cause = RowError(getattr(error, "reason", "bad_response"), str(error))
            return ResponseRow(row.fields, matcher.layout.failure(row, cause))

    return chain([read(row, in_head=True) for row in head], map(read, rows))
