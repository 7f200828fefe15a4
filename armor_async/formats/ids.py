"""Queries' ids: keeping them distinct, choosing by them, and files that list them."""

from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path

from armor_async.errors import ConfigError
from armor_async.formats.tally import Tally
from armor_async.query import Message, Query


def hashed(text: str, purpose: bytes) -> bytes:
    """The same on every machine and in every version. Choices made for different purposes are independent."""
    return blake2b(text.encode(), digest_size=16, person=purpose).digest()


def query_key(messages: Sequence[Message]) -> str:
    """The same in every file and folder, whatever the row's id and the blanks around its text."""
    return Query("", tuple(Message(m.role, m.content.strip()) for m in messages)).digest()[:16]


def distinct_id(name: str, seen: Tally) -> str:
    """A repeated id gets a suffix: #2, #3..."""
    while (times := seen.add(hashed(name, b"id"))) > 1:
        name = f"{name}#{times}"
    return name


def in_validation(name: str, share: float) -> bool:
    return int.from_bytes(hashed(name, b"validation")) < share * 2**128


def read_ids(path: Path) -> frozenset[str]:
    """One id a line."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8, with one id a line.") from None
    return frozenset(filter(None, map(str.strip, lines)))
