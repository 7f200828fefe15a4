"""A JSON file: a list of rows, which is streamed, or an object that holds or is a row."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from armor_async.formats.containers.lines import Lines, as_fields
from armor_async.formats.fields import RowError, plain
from armor_async.formats.rows import MAX_DOCUMENT, MAX_ROW, NOT_UTF8, TOO_LARGE, BadRow, Row
from armor_async.formats.values import DECODER, TOO_DEEP, cleaned, count_brackets, is_unicode, not_json

_CHUNK = 1 << 18
_LONGEST_TOKEN = 16  # an error this near the end of the buffer may only mean that it ends too soon
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_ROW_LISTS = ("data", "rows", "records", "items", "examples", "queries", "prompts", "questions", "pairs", "responses")


class _Scanner:
    """Takes JSON values off the front of a stream. Nothing after a syntax error can be trusted, so it is final."""

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        self.line = 1
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        passed = 0
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            passed += len(self._text) - self._at
            self._move(len(self._text))
            if passed > MAX_ROW:
                raise self.lines.refusal(TOO_LARGE, self.line)
            if not self._extend():
                return ""
        self._move(found.start())
        return found.group()

    def take(self, mark: str) -> bool:
        if found := self.peek() == mark:
            self._at += 1
        return found

    def value(self, limit: int) -> tuple[Any, str]:
        """The next value, and its text."""
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise self.lines.refusal(TOO_DEEP, self.line) from None
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or len(self._text) - error.pos < _LONGEST_TOKEN
                if cut and self._extend_value(limit):
                    continue
                raise self.lines.refusal(f"not valid JSON: {error.msg}", self._line_at(error.pos)) from None
            except ValueError as error:
                raise self.lines.refusal(not_json(error), self.line) from None
            if isinstance(value, int | float) and len(self._text) - end < _LONGEST_TOKEN and self._extend_value(limit):
                continue
            text = self._text[self._at : end]
            self._move(end)
            return value, text

    def _extend_value(self, limit: int) -> bool:
        if len(self._text) - self._at > limit:
            raise self.lines.refusal(f"a value is over the limit of {limit:,} characters; use JSONL", self.line)
        try:
            count_brackets(self._text[self._at :])
        except RowError as error:
            raise self.lines.refusal(error, self.line) from None
        return self._extend()

    def _extend(self) -> bool:
        more = self.lines.read(max(_CHUNK, (len(self._text) - self._at) // 2))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _line_at(self, position: int) -> int:
        return self.line + self._text.count("\n", self._at, position)

    def _move(self, position: int) -> None:
        self.line, self._at = self._line_at(position), position


def document_rows(lines: Lines, wanted: Collection[str]) -> Iterator[Row | BadRow]:
    scanner = _Scanner(lines)
    while scanner.peek():
        if scanner.take("["):
            yield from _list_rows(scanner)
            continue
        line = scanner.line
        value, text = scanner.value(MAX_DOCUMENT)
        if (inner := _rows_inside(value, wanted)) is None:
            yield _row(value, text, lines.file, line)
        elif is_unicode(text):
            yield from (_row(item, "", lines.file, line) for item in inner)
        else:
            raise lines.refusal(NOT_UTF8, line)


def _list_rows(scanner: _Scanner) -> Iterator[Row | BadRow]:
    while not scanner.take("]"):
        line = scanner.line
        yield _row(*scanner.value(MAX_ROW), scanner.lines.file, line)
        if not scanner.take(",") and scanner.peek() != "]":
            cause = "expected ',' or ']'" if scanner.peek() else "the file ends inside the list"
            raise scanner.lines.refusal(f"not valid JSON: {cause}", scanner.line)


def _rows_inside(value: Any, wanted: Collection[str]) -> list[Any] | None:
    if not isinstance(value, dict):
        return None
    items = value.get("items")
    if isinstance(items, list) and items and all(isinstance(item, dict) and "submission" in item for item in items):
        # An autorubric dataset, whose items inherit its prompt and rubric.
        shared = {name: value.get(name) for name in ("prompt", "rubric")}
        return [shared | {name: cell for name, cell in item.items() if cell is not None} for item in items]
    lists = [rows for name, rows in value.items() if plain(name) in _ROW_LISTS and isinstance(rows, list)]
    is_a_row = any(plain(name) in wanted and plain(name) not in _ROW_LISTS for name in value)
    return lists[0] if len(lists) == 1 and not is_a_row else None


def _row(value: Any, text: str, file: str, line: int) -> Row | BadRow:
    try:
        if len(text) > MAX_ROW:
            raise RowError("too_large", TOO_LARGE)
        if not is_unicode(text):
            raise RowError("broken_row", NOT_UTF8)
        return Row(as_fields(cleaned(value)), file, line)
    except RowError as error:
        return BadRow.of(file, line, error, text)
