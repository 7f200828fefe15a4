"""A JSON file: a list of rows, which is streamed, or an object that holds or is a row."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from armor_async.errors import ConfigError
from armor_async.formats.containers.lines import Lines, as_fields
from armor_async.formats.fields import RowError, plain
from armor_async.formats.rows import MAX_BRACKETS, MAX_COMMAS, MAX_DOCUMENT, MAX_ROW, NOT_UTF8, BadRow, Row
from armor_async.formats.values import TOO_DEEP, cleaned, is_unicode

_CHUNK = 1 << 16
_ROW_LISTS = (
    "data",
    "rows",
    "records",
    "items",
    "examples",
    "queries",
    "prompts",
    "questions",
    "pairs",
    "responses",
    "rules",
)
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


class _Feed:
    """The parser's input. It builds a value whole, so the limits are kept here, to within a chunk."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self.refused = ""
        self.begin_value(MAX_DOCUMENT)

    def begin_value(self, limit: int) -> None:
        self._limits = {"characters": limit, "opening brackets": MAX_BRACKETS, "commas": MAX_COMMAS}
        self._counts = dict.fromkeys(self._limits, 0)

    def __iter__(self) -> Iterator[bytes]:
        held = ""
        while (more := self._lines.read(_CHUNK)) or held:
            # The parser refuses a lone surrogate, so each is replaced, and no escape may be cut in two.
            text = held + more
            whole = max(text.rfind(mark) for mark in ' ",') + 1 if more else len(text)
            text, held = text[:whole], text[whole:]
            for what, count in zip(
                self._counts, (len(more), more.count("[") + more.count("{"), more.count(",")), strict=True
            ):
                self._counts[what] += count
                if self._counts[what] > self._limits[what]:
                    self.refused = f"a value is over the limit of {self._limits[what]:,} {what}; use JSONL"
            if not is_unicode(text):
                self.refused = NOT_UTF8
            if self.refused:
                return
            if text:
                yield _ESCAPES.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text).encode()


def document_rows(lines: Lines, wanted: Collection[str]) -> Iterator[Row | BadRow]:
    """Nothing after a syntax error can be trusted, so it is final."""
    feed, number, cause = _Feed(lines), 1, ""
    try:
        for value in _values(feed, wanted):
            try:
                yield Row(as_fields(cleaned(value)), lines.file, number, unit="row")
            except RowError as error:
                yield BadRow.of(lines.file, number, error, repr(value), unit="row")
            number += 1
    except RecursionError:
        cause = TOO_DEEP
    except (ValueError, StopIteration, RuntimeError) as error:
        cause = f"not valid JSON: {error}"
    if cause or feed.refused:
        raise ConfigError(f"{lines.file}, row {number}: {feed.refused or cause}")


def _values(feed: _Feed, wanted: Collection[str]) -> Iterator[Any]:
    import json_stream

    for document in json_stream.load_many(iter(feed)):
        if isinstance(document, json_stream.base.StreamingJSONList):
            feed.begin_value(MAX_ROW)
            for item in document:
                yield json_stream.to_standard_types(item)
                feed.begin_value(MAX_ROW)
        else:
            yield from _rows_in(json_stream.to_standard_types(document), wanted)
        feed.begin_value(MAX_DOCUMENT)


def _rows_in(value: Any, wanted: Collection[str]) -> list[Any]:
    if not isinstance(value, dict) or not value:
        return [value]
    items = value.get("items")
    if isinstance(items, list) and items and all(isinstance(item, dict) and "submission" in item for item in items):
        # An autorubric dataset, whose items inherit its prompt and rubric.
        shared = {name: value.get(name) for name in ("prompt", "rubric")}
        return [shared | {name: cell for name, cell in item.items() if cell is not None} for item in items]
    is_a_row = any(plain(name) in wanted and plain(name) not in _ROW_LISTS for name in value)
    lists = [rows for name, rows in value.items() if plain(name) in _ROW_LISTS and isinstance(rows, list)]
    if len(lists) == 1 and not is_a_row:
        return lists[0]
    if not all(isinstance(inner, dict) for inner in value.values()):
        return [value]
    if not is_a_row:
        return [{"id": name} | row for name, row in value.items()]
    index = next(iter(value.values())).keys()
    if all(map(str.isdigit, index)) and all(column.keys() == index for column in value.values()):  # pandas' to_json()
        return [{name: column[key] for name, column in value.items()} for key in index]
    return [value]
