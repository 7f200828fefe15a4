"""Finding a column however its name was typed, and the ways in which a row can disappoint."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

Fields = Mapping[str, Any]


class RowError(ValueError):
    """`reason` is a code to group by. The message never quotes the row, which may hold personal data."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Unclear(RowError):
    """The row can be read in more than one way, and an option says which."""


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def plain(name: str) -> str:
    """`Question ID` and `question_id` are one name."""
    return _plain(name) if len(name) < 100 else name


def by_plain_name(fields: Fields) -> dict[str, Any]:
    """Where two names differ only in spelling, the one that is already plain wins."""
    found: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(name, str) and ((key := plain(name)) == name or key not in found):
            found[key] = value
    return found


def lookup(fields: Fields, name: str, default: Any = None) -> Any:
    """A column by its exact name, by any spelling of it, or by a dotted path, in which a number counts from 0."""
    if name in fields:
        return fields[name]
    columns = by_plain_name(fields)
    if plain(name) in columns:
        return columns[plain(name)]
    outer, _, inner = name.partition(".")
    nested = columns.get(plain(outer))
    if isinstance(nested, list):
        nested = {str(position): item for position, item in enumerate(nested)}
    return lookup(nested, inner, default) if inner and isinstance(nested, Mapping) else default


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    # pandas writes a missing cell as NaN, the one value that differs from itself.
    return value is None or value == [] or value != value


def truth(cell: object, what: str) -> bool:
    """As JSON, a spreadsheet or a person writes it. A blank is false."""
    word = "no" if is_blank(cell) else str(cell).strip().lower().removesuffix(".0")
    if word not in ("true", "yes", "y", "1", "false", "no", "n", "0"):
        raise RowError("bad_rubric", f"{what} should be true or false")
    return word in ("true", "yes", "y", "1")


def listing(names: Iterable[str]) -> str:
    """Names for a message: few, short, and with control characters escaped."""
    shown = [repr(str(name)[:40]) for name in dict.fromkeys(names)]
    return ", ".join(shown[:40]) + (", ..." if len(shown) > 40 else "")
