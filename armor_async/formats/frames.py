"""Queries that are already in memory: lists, streams, DataFrames, Arrow tables and Hugging Face Datasets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from armor_async.formats.fields import RowError
from armor_async.formats.ids import distinct_id
from armor_async.formats.queries import ID_COLUMNS, ColumnUse, Layout, to_query
from armor_async.formats.rows import HEAD, Row
from armor_async.formats.tally import Tally
from armor_async.formats.values import native
from armor_async.query import Failure, Query


def rows_in(table: Any) -> Any:
    """Iterating over a DataFrame or an Arrow table gives its columns, where rows are meant."""
    if hasattr(table, "itertuples"):
        index = table.index.name
        table = table.reset_index() if index in ID_COLUMNS and index not in table.columns else table
        return (dict(zip(table.columns, row, strict=True)) for row in table.itertuples(index=False, name=None))
    if hasattr(table, "iter_rows"):
        return table.iter_rows(named=True)
    if hasattr(table, "to_batches"):
        return (row for batch in table.to_batches(max_chunksize=256) for row in batch.to_pylist())
    if hasattr(table, "with_format") and getattr(table, "format", {}).get("type") in ("pandas", "polars", "arrow"):
        return table.with_format(None)  # a Dataset, whose rows would each be a table
    return table


class ValueReader:
    """Makes a Query or a Failure of each value in turn, under an id that no other has."""

    def __init__(self) -> None:
        self.columns = ColumnUse()
        self._seen = Tally()
        self._number = 0

    def read(self, value: Any) -> Query | Failure:
        self._number += 1
        where = f"item {self._number}"
        item: Query | Failure
        try:
            if isinstance(value := native(value), Mapping) and self._number <= HEAD:
                self.columns.add(Row(dict(value), "", self._number), Layout())
            query = to_query(value)
            item = replace(query, source=query.source or where)
        except RowError as error:
            given = value.get("id") if isinstance(value, Mapping) else None
            item = Failure(f"item-{self._number}" if given is None else str(given), error.reason, f"{where}: {error}")
        return replace(item, id=distinct_id(item.id, self._seen))

    def close(self) -> None:
        self._seen.close()
