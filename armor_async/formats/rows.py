"""What every format yields, and the limits on it."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from armor_async.formats.fields import RowError, lookup
from armor_async.query import Failure

HEAD = 100  # rows that show a file's layout; trouble further down is one row's failure
MAX_ROW = 16_000_000  # characters; a million-token context holds about a quarter of this
MAX_DOCUMENT = 64_000_000  # characters in a JSON file that is one object, which cannot be streamed
MAX_SKIPPED = 256_000_000  # characters of oversized rows, after which the file is refused
MAX_DEPTH = 100
MAX_BRACKETS = 1_000_000  # a parsed `[]` takes thirty times the memory of its text
MAX_COMMAS = 4_000_000
MAX_BLANK_LINES = 2_000_000  # together; a spreadsheet can save half as many

TOO_LARGE = f"the row is over the limit of {MAX_ROW:,} characters"
NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8"


@dataclass(frozen=True, slots=True)
class Row:
    """`line` counts `unit`s from 1. `unread` names the columns left on disk. `in_table`, every cell is text."""

    fields: dict[str, Any]
    file: str
    line: int
    unread: tuple[str, ...] = ()
    unit: str = "line"
    in_table: bool = False

    def get(self, name: str, default: Any = None) -> Any:
        """A field, whatever the case and spacing of its name. `a.b` looks inside `a`."""
        return lookup(self.fields, name, default)

    @property
    def where(self) -> str:
        return f"{self.file}, {self.unit} {self.line}"


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row that could not be parsed. `digest` identifies its content without revealing it."""

    file: str
    line: int
    reason: str
    detail: str
    digest: str
    unit: str = "line"

    @classmethod
    def of(cls, file: str, line: int, error: RowError, content: str, unit: str = "line") -> "BadRow":
        return cls(file, line, error.reason, str(error), content_id(content), unit)

    @property
    def where(self) -> str:
        return f"{self.file}, {self.unit} {self.line}"

    def failure(self) -> Failure:
        return Failure(self.digest, self.reason, f"{self.where}: {self.detail}")


def content_id(content: str) -> str:
    return sha256(content.encode(errors="surrogatepass")).hexdigest()[:16]
