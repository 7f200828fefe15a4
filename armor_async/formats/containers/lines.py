"""Text a line at a time in bounded memory, and the two formats with a row on each line."""

import io
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from armor_async.errors import ConfigError
from armor_async.formats.fields import RowError
from armor_async.formats.rows import (
    MAX_BLANK_LINES,
    MAX_DOCUMENT,
    MAX_ROW,
    MAX_SKIPPED,
    NOT_UTF8,
    TOO_LARGE,
    BadRow,
    Row,
)
from armor_async.formats.values import is_unicode, parse_json

_CHUNK = 1 << 20


class BlankRun:
    """Blank rows yield nothing, so an endless run of them would look like a hang."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._rows = self._size = 0

    def note(self, blank: bool, size: int) -> None:
        self._rows, self._size = (self._rows + 1, self._size + size) if blank else (0, 0)
        if self._rows > MAX_BLANK_LINES or self._size > MAX_DOCUMENT:
            limit = f"{MAX_BLANK_LINES:,} lines or {MAX_DOCUMENT:,} characters"
            raise ConfigError(f"{self._file}: a run of blank rows is over the limit of {limit}")


class Lines:
    """Only CR and LF end a line: U+2028 is text. Bytes that are not UTF-8 spoil their own row and no other."""

    def __init__(self, stream: Any, file: str) -> None:
        self.file = file
        self.number = 0
        self._text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape", newline="")
        self._ahead: deque[str] = deque()
        self._blanks = BlankRun(file)
        self._skipped = 0

    def ahead(self) -> Iterator[str]:
        """The coming lines that are not blank, without using them up."""
        yield from [line for line in self._ahead if not line.isspace()]
        held = sum(map(len, self._ahead))
        while held <= MAX_ROW and (line := self._readline()):
            self._ahead.append(line)
            held += len(line)
            if not line.isspace():
                yield line

    def __iter__(self) -> Iterator[str]:
        """Lines with their endings. Of one longer than MAX_ROW, only a start that is also longer."""
        while line := self._ahead.popleft() if self._ahead else self._readline():
            self.number += 1
            yield line
            if len(line) > MAX_ROW:
                self._skip_rest(line)

    def read(self, size: int) -> str:
        held = "".join(self._ahead)
        self._ahead = deque([held[size:]] if len(held) > size else [])
        return held[:size] or self._text.read(size)

    def refusal(self, cause: object, line: int | None = None) -> ConfigError:
        return ConfigError(f"{self.file}, line {line or self.number}: {cause}")

    def _readline(self) -> str:
        line = self._text.readline(MAX_ROW + 1)
        self._blanks.note(line.isspace(), len(line))
        return line

    def _skip_rest(self, part: str) -> None:
        self._skipped += len(part)
        while part and not part.endswith(("\n", "\r")) and self._skipped <= MAX_SKIPPED:
            part = self._text.readline(_CHUNK)
            self._skipped += len(part)
        if self._skipped > MAX_SKIPPED:
            raise self.refusal(f"{TOO_LARGE}, and such rows come to more than {MAX_SKIPPED:,}")


def as_fields(value: Any) -> dict[str, Any]:
    """A bare string or message list is a row of one column."""
    if isinstance(value, dict):
        return value
    if isinstance(value, str | list):
        return {"text" if isinstance(value, str) else "messages": value}
    raise RowError("broken_row", "expected an object, a string or a list of messages")


def json_rows(lines: Lines) -> Iterator[Row | BadRow]:
    # Files joined with cat keep their byte order marks.
    return _rows(lines, lambda line: as_fields(parse_json(line.removeprefix("\ufeff"))))


def text_rows(lines: Lines) -> Iterator[Row | BadRow]:
    return _rows(lines, as_fields)


def _rows(lines: Lines, parse: Callable[[str], dict[str, Any]]) -> Iterator[Row | BadRow]:
    for line in lines:
        text = line.rstrip("\r\n")
        try:
            if len(line) > MAX_ROW:
                raise RowError("too_large", TOO_LARGE)
            if not is_unicode(text):
                raise RowError("broken_row", NOT_UTF8)
            if not line.isspace():
                yield Row(parse(text), lines.file, lines.number)
        except RowError as error:
            yield BadRow.of(lines.file, lines.number, error, text)
