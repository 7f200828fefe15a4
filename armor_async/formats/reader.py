"""The queries that a run works on: read, named, deduplicated, sampled, limited and sharded, in that order."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple, get_args

from armor_async.errors import ConfigError
from armor_async.formats.containers import count_rows, rows_of
from armor_async.formats.criteria import NegativeWeights, rubric_holder
from armor_async.formats.fields import RowError, Unclear, by_plain_name, listing
from armor_async.formats.ids import distinct_id, hashed
from armor_async.formats.input_digest import InputDigest
from armor_async.formats.queries import ABSENT, OTHER_COLUMNS, ColumnUse, Layout, named_cell
from armor_async.formats.rows import HEAD, BadRow, Row
from armor_async.formats.sources import Source, resolve
from armor_async.formats.tally import Tally
from armor_async.query import Failure, Query


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection(Layout):
    """`limit` and `sample` count rows, broken ones included. `shard` is (index, count), with the index from 0."""

    limit: int | None = None
    sample: int | None = None
    seed: int = 0
    dedupe: bool = False
    drop_near_duplicates: bool = False
    shard: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if any(size is not None and size < 1 for size in (self.limit, self.sample)):
            raise ConfigError("--limit and --sample should be at least 1")
        if self.shard and not 0 <= self.shard[0] < self.shard[1]:
            raise ConfigError("--shard I/N needs 0 <= I < N")
        if self.negative_weights not in (None, *get_args(NegativeWeights)):
            raise ConfigError("--negative-weights should be fault, merit or drop")


class _Named(NamedTuple):
    item: Query | Failure
    renamed: bool


def shard_of(query_id: str, shards: int) -> int:
    """The same on every machine and in every version."""
    return int.from_bytes(hashed(query_id, b"shard")) % shards


class QueryReader:
    """Yields a Query or a Failure for each selected row, under an id that no other has.

    `renamed` and `dropped` count this shard's repeated ids and duplicate queries so far. With a shard, `input_digest`
    covers the rows of all shards. `columns` goes by each file's first rows, and is known once a row is yielded.
    """

    def __init__(self, sources: Sequence[str], selection: Selection | None = None) -> None:
        self.selection = selection or Selection()
        self.renamed = 0
        self.dropped = 0
        self.columns = ColumnUse()
        self.input_digest = InputDigest()
        self._sources = resolve(sources)

    def count(self) -> int | None:
        """How many rows are selected, over all shards. Duplicates are not foreseen."""
        total: int | None = 0
        for source in self._sources:
            rows = count_rows(source, self.selection.columns())
            if rows is None or total is None:
                total = None
                break
            total += rows
        sizes = [size for size in (total, self.selection.sample, self.selection.limit) if size is not None]
        return min(sizes) if sizes else None

    def __iter__(self) -> Iterator[Query | Failure]:
        self.renamed = self.dropped = 0
        self.input_digest = InputDigest()
        # A mistake in the last file should show before anything is paid for the first.
        for source in self._sources:
            if not source.once:
                for _ in islice(self._read(source), HEAD):
                    pass
        with ExitStack() as opened:
            named = self._named(opened.enter_context(closing(Tally())))
            if self.selection.drop_near_duplicates:
                named = self._without_near_duplicates(named, opened)
            if self.selection.sample:
                named = _sample(named, self.selection.sample, self.selection.seed)
            for item, renamed in islice(named, self.selection.limit):
                if self.selection.shard:
                    self.input_digest.add(item)
                if self._in_shard(item.id):
                    self.renamed += renamed
                    yield item

    def _in_shard(self, query_id: str) -> bool:
        shard = self.selection.shard
        return shard is None or shard_of(query_id, shard[1]) == shard[0]

    def _named(self, seen: Tally) -> Iterator[_Named]:
        for row, item in chain.from_iterable(map(self._read, self._sources)):
            name = distinct_id(item.id, seen)
            # An autorubric dataset repeats its query for each submission that it grades.
            dedupe = self.selection.dedupe or (isinstance(row, Row) and self._is_submission(row, item))
            if dedupe and isinstance(item, Query) and seen.add(hashed(item.digest(), b"content")) > 1:
                self.dropped += self._in_shard(name)
            else:
                yield _Named(item, False) if name == item.id else _Named(replace(item, id=name), True)

    def _without_near_duplicates(self, rows: Iterator[_Named], opened: ExitStack) -> Iterator[_Named]:
        from armor_async.formats.near_duplicates import NearDuplicates

        index = opened.enter_context(closing(NearDuplicates()))
        for row in rows:
            if isinstance(row.item, Query) and index.repeats(row.item):
                self.dropped += self._in_shard(row.item.id)
            else:
                yield row

    def _read(self, source: Source) -> Iterator[tuple[Row | BadRow, Query | Failure]]:
        rows = rows_of(source, self.selection.columns(), OTHER_COLUMNS)
        for number, row in enumerate(chain(_checked_head(rows, source, self.selection), rows)):
            if isinstance(row, BadRow):
                yield row, row.failure()
                continue
            if number < HEAD:
                self.columns.add(row, self.selection)
            try:
                yield row, self.selection.query(row.fields, row.where)
            except RowError as error:
                if isinstance(error, Unclear) and number < HEAD:
                    raise ConfigError(f"{row.where}: {error}. {_column_list([row])}") from None
                yield row, self.selection.failure(row, error)

    def _is_submission(self, row: Row, item: Query | Failure) -> bool:
        return "submission" in row.fields and isinstance(item, Query) and not self.selection.given_id(row.fields)


def _checked_head(rows: Iterator[Row | BadRow], source: Source, layout: Layout) -> list[Row | BadRow]:
    """Reads no more rows than it takes to see that the file has the columns that are needed."""
    head: list[Row | BadRow] = []
    lacking: list[str] | None = None
    for row in islice(rows, HEAD):
        head.append(row)
        if isinstance(row, Row):
            lacking = [need for need in _lacking(row, layout) if lacking is None or need in lacking]
            if not lacking:
                return head
    if lacking:
        raise ConfigError(f"{source.name}: {lacking[0]}. {_column_list(head)}")
    if head and isinstance(first := head[0], BadRow):
        raise ConfigError(f"{first.where}: {first.detail}")
    raise ConfigError(f"{source.name} has no rows")


def _lacking(row: Row, layout: Layout) -> Iterator[str]:
    if not layout.query_column and not layout.has_query_column(row.fields):
        yield "no query column was found. Name one with --query-column"
    for name in layout.named_columns():
        if named_cell(row.fields, name, ABSENT) is ABSENT:
            yield f"there is no column {name!r}"
    if layout.from_rubrics and rubric_holder(by_plain_name(row.fields)) is None:
        yield "--from-rubrics found no list of criteria"


def _column_list(rows: Sequence[Row | BadRow]) -> str:
    return "Columns: " + listing(name for row in rows if isinstance(row, Row) for name in (*row.fields, *row.unread))


def _sample(rows: Iterator[_Named], size: int, seed: int) -> Iterator[_Named]:
    """The rows whose ids hash lowest, in input order, so a smaller sample lies within a larger one."""
    chosen = heapq.nsmallest(size, enumerate(rows), key=lambda entry: hashed(f"{seed}:{entry[1].item.id}", b"sample"))
    for _, row in sorted(chosen, key=lambda entry: entry[0]):
        yield row
