"""Which reader a file goes to."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

from armor_async.errors import ConfigError
from armor_async.formats.containers.documents import document_rows
from armor_async.formats.containers.lines import Lines, json_rows, text_rows
from armor_async.formats.containers.parquet import parquet_count, parquet_rows
from armor_async.formats.containers.tables import table_rows
from armor_async.formats.fields import plain
from armor_async.formats.rows import NOT_UTF8, BadRow, Row
from armor_async.formats.sources import Source, resolve
from armor_async.formats.values import is_unicode

_SAMPLES, _SAMPLE_BYTES = 256, 2**16
_COUNTED_BY_LINE = 256_000_000  # bytes; more would hold up the start of a run
_COUNTED_BY_PARSING = 4_000_000
_LIST_OF_ROWS = re.compile(r'\[\s*($|[{\["\]])')
_LIST_OF_MESSAGES = re.compile(r'\[\s*\{\s*"(role|content|from)"')
_BARE_HEADER = re.compile(r'[\w"]*([,;\t][\w"]+)*')


def read_rows(
    sources: Sequence[str], *, columns: Collection[str] = (), others: Collection[str] | None = ()
) -> Iterator[Row | BadRow]:
    """The rows of every file, in order. A missing or unreadable source is a ConfigError, raised at once.

    A table's header is the first line with one of `columns`. Of Parquet, only they and `others` are read, or
    everything if `others` is None.
    """
    return chain.from_iterable(rows_of(source, columns, others) for source in resolve(sources))


def rows_of(source: Source, columns: Collection[str], others: Collection[str] | None = ()) -> Iterator[Row | BadRow]:
    wanted = _plain_names(columns)
    with source.open() as stream:
        if source.format == "parquet" or (source.format is None and stream.peek(5).startswith(b"PAR1\x15")):
            yield from parquet_rows(stream, source.name, () if others is None else wanted | _plain_names(others))
            return
        lines = Lines(stream, source.name)
        match _text_format(source.format, lines, wanted):
            case "jsonl":
                yield from json_rows(lines)
            case "json":
                yield from document_rows(lines, wanted)
            case "text":
                yield from text_rows(lines)
            case table:
                yield from table_rows(lines, wanted, "\t" if table == "tsv" else ",")


def _plain_names(columns: Collection[str]) -> set[str]:
    return {plain(part) for name in columns for part in (name, name.partition(".")[0])}


def _text_format(named: str | None, lines: Lines, wanted: Collection[str]) -> str:
    """A pipe has no extension, .json and .jsonl are often swapped, and Excel saves tables as .txt."""
    first = next(lines.ahead(), "").strip()
    if "\0" in first and not is_unicode(first):
        raise ConfigError(f"{lines.file}: {NOT_UTF8}")
    if named in ("csv", "tsv"):
        return named
    if first == "{" or (_LIST_OF_ROWS.match(first) and (named != "text" or first == "[" or first.endswith("}]"))):
        return "jsonl" if named != "json" and _LIST_OF_MESSAGES.match(first) else "json"
    whole_object = first.startswith('{"') and first.endswith("}")
    if named == "json":
        return "jsonl" if whole_object and any(islice(lines.ahead(), 1, 2)) else "json"
    if named == "jsonl" or whole_object or (named is None and first.startswith("{")):
        return "jsonl"
    if len(first) < 10_000 and _BARE_HEADER.fullmatch(first):
        return "csv" if any(plain(name) in wanted for name in re.findall(r"\w+", first)) else "text"
    return "text"


def count_rows(source: Source, columns: Collection[str]) -> int | None:
    """An estimate or None where counting would be slow, and None where it would use up a pipe."""
    if source.size is None:
        return None
    zipped = source.name.lower().endswith(".gz")
    if source.format == "parquet":
        if zipped:
            return None
        with source.open() as stream:
            return parquet_count(stream, source.name)
    with source.open() as stream:
        lines = Lines(stream, source.name)
        by_line = _text_format(source.format, lines, _plain_names(columns)) in ("jsonl", "text")
        if source.size * (8 if zipped else 1) > (_COUNTED_BY_LINE if by_line else _COUNTED_BY_PARSING):
            return _estimated_lines(source, source.size) if by_line and not zipped else None
        if by_line and source.format:
            return sum(not line.isspace() for line in lines)
    return sum(1 for _ in rows_of(source, columns))


def _estimated_lines(source: Source, size: int) -> int:
    """From samples all through the file, since rows are often sorted by source or length."""
    with source.open() as stream:
        breaks = read = 0
        for sample in range(_SAMPLES):
            stream.seek(size * sample // _SAMPLES)
            chunk = stream.read(_SAMPLE_BYTES)
            breaks, read = breaks + chunk.count(b"\n"), read + len(chunk)
    return round(size * breaks / read) if read else 0
