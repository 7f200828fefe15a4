"""Parquet, a few rows at a time and only the columns that are wanted."""

import gzip
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from armor_async.errors import ConfigError
from armor_async.formats.fields import RowError, plain
from armor_async.formats.rows import MAX_ROW, MAX_SKIPPED, TOO_LARGE, BadRow, Row

_CHUNK = 1 << 20
_MAX_COPY = 500_000_000  # bytes of piped or gzipped Parquet, which has to go to disk first
_MAX_EXPANSION = 200
_BATCH_BYTES = 64_000_000
_BATCH_ROWS = 256
_MESSAGE_FIELDS = ("role", "content", "tool_calls", "reasoning_content", "reasoning", "thinking")


@contextmanager
def _opened(stream: Any, file: str) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with ExitStack() as stack:
        if isinstance(stream, gzip.GzipFile) or not stream.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            while chunk := stream.read(_CHUNK):
                if copy.tell() > _MAX_COPY or not (copy.tell() or chunk.startswith(b"PAR1")):
                    raise ConfigError(f"{file}: not Parquet, or over {_MAX_COPY:,} bytes once unzipped or piped")
                copy.write(chunk)
            stream = copy
        try:
            yield stack.enter_context(pyarrow.parquet.ParquetFile(stream, buffer_size=_CHUNK, pre_buffer=False))
        except pyarrow.ArrowException as error:
            raise ConfigError(f"{file}: not readable as Parquet: {error}") from None


def parquet_count(stream: Any, file: str) -> int:
    with _opened(stream, file) as parquet:
        return int(parquet.metadata.num_rows)


def parquet_rows(stream: Any, file: str, wanted: Collection[str]) -> Iterator[Row | BadRow]:
    with _opened(stream, file) as parquet:
        leaves = _leaves(parquet, wanted)
        unread = tuple(name for name in parquet.schema_arrow.names if wanted and plain(name) not in wanted)
        number = 0
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            if not group.num_rows:
                continue
            size = _batch_size([group.column(leaf) for leaf in leaves], group.num_rows, f"{file}, row {number + 1}")
            for batch in parquet.reader.iter_batches(size, [index], column_indices=leaves, use_threads=False):
                for fields in _fields(batch):
                    number += 1
                    if isinstance(fields, RowError):
                        yield BadRow.of(file, number, fields, str(fields), unit="row")
                    else:
                        yield Row(fields, file, number, unread, unit="row")


def _leaves(parquet: Any, wanted: Collection[str]) -> list[int]:
    """The stored columns to read. WildChat keeps hashed IPs and headers in each message: they stay on disk."""
    paths = parquet.reader.column_paths
    if not wanted:
        return list(range(len(paths)))
    with_roles = {path[0] for path in paths if path[1:2] == ["list"] and path[3:] == ["role"]}
    conversations = with_roles & {path[0] for path in paths if path[3:4] == ["content"]}
    return [
        leaf
        for leaf, path in enumerate(paths)
        if plain(path[0]) in wanted
        if path[0] not in conversations or path[3] in _MESSAGE_FIELDS
    ]


def _batch_size(columns: list[Any], rows: int, where: str) -> int:
    """Judged from the footer, since a page is unpacked whole before its rows can be measured."""
    widest = 1
    for column in columns:
        size = column.total_uncompressed_size
        expansion = size / max(column.total_compressed_size, 1)
        if size > MAX_SKIPPED and (size / rows > MAX_ROW or expansion > _MAX_EXPANSION):
            raise ConfigError(f"{where}: a column unpacks to {size:,} bytes; the limit for a row is {MAX_ROW:,}")
        # Every row may repeat one value as large as the whole dictionary.
        dictionary = column.data_page_offset - column.dictionary_page_offset if column.has_dictionary_page else 0
        widest = max(widest, size // rows, int(dictionary * expansion))
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES // widest))


def _fields(batch: Any) -> Iterator[dict[str, Any] | RowError]:
    error = RowError("too_large", TOO_LARGE)
    if batch.nbytes <= MAX_ROW:
        try:
            yield from batch.to_pylist()
            return
        except (ValueError, OverflowError):
            error = RowError("broken_row", "a cell holds text that is not UTF-8, or a date out of range")
    if batch.num_rows == 1:
        yield error
        return
    for index in range(batch.num_rows):
        yield from _fields(batch.slice(index, 1))
