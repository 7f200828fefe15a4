"""An export's rows as JSONL, JSON or Parquet, with the same columns in every row."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

import orjson

from armor_async.errors import ConfigError
from armor_async.formats.exports import Json
from armor_async.store.files import json_line, replace_file

_ROWS_PER_GROUP = 2000


class Split:
    """Rows wait in `spool`, since the last of them may bring a new column, or a column's first value."""

    def __init__(self, path: Path, spool: IO[bytes]) -> None:
        self.path = path
        self.rows = 0
        self.columns: Json = {}
        self._spool = spool

    def add(self, row: Json) -> None:
        self._spool.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
        self.columns |= dict.fromkeys(row)
        self.rows += 1

    def read(self, columns: Json) -> Iterator[Json]:
        self._spool.seek(0)
        return (columns | orjson.loads(line) for line in self._spool)


def write_splits(splits: Sequence[Split]) -> None:
    """Each file is replaced whole or not at all."""
    columns = {name: None for split in splits for name in split.columns}
    suffix = splits[0].path.suffix.lower()
    schema = _schema(row for split in splits for row in split.read(columns)) if suffix == ".parquet" else None
    for split in splits:
        rows = split.read(columns)
        if schema is not None:
            replace_file(split.path, _parquet(rows, schema))
        else:
            replace_file(split.path, _dataset(rows) if suffix == ".json" else (json_line(row) + b"\n" for row in rows))


def _dataset(rows: Iterable[Json]) -> Iterator[bytes]:
    yield b'{\n"prompt": null,\n"rubric": null,\n"items": ['
    for index, row in enumerate(rows):
        yield (b",\n" if index else b"\n") + json_line(row)
    yield b"\n]}\n"


def _groups(rows: Iterator[Json]) -> Iterator[list[Json]]:
    return iter(lambda: list(islice(rows, _ROWS_PER_GROUP)), [])


def _schema(rows: Iterator[Json]) -> Any:
    import pyarrow

    schema = pyarrow.schema([])
    for group in _groups(rows):
        for name in group[0]:
            try:
                found = pyarrow.schema([(name, pyarrow.array([row[name] for row in group]).type)])
                schema = pyarrow.unify_schemas([schema, found], promote_options="permissive")
            except (pyarrow.ArrowException, OverflowError) as error:
                raise ConfigError(f"Parquet cannot hold the column {name!r} ({error}). Export to .jsonl.") from None
    return schema


def _parquet(rows: Iterator[Json], schema: Any) -> Iterator[bytes]:
    import pyarrow
    import pyarrow.parquet

    written = io.BytesIO()
    try:
        with pyarrow.parquet.ParquetWriter(written, schema) as writer:
            for group in _groups(rows):
                writer.write_table(pyarrow.Table.from_pylist(group, schema))
                yield written.getvalue()
                written.seek(0)
                written.truncate()
    except pyarrow.ArrowException as error:
        raise ConfigError(f"Parquet cannot hold these rows ({error}). Export to .jsonl.") from None
    yield written.getvalue()
