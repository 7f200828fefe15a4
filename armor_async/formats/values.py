"""JSON values within the limits, holding only text that can be written out again."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from armor_async.formats.fields import RowError
from armor_async.formats.rows import MAX_BRACKETS, MAX_COMMAS, MAX_DEPTH

# Not orjson, which rejects lone surrogates and pandas' NaN, and rounds long integer ids.
_DECODER = json.JSONDecoder(strict=False)
TOO_DEEP = f"the row is nested deeper than the limit of {MAX_DEPTH} levels"
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# Strings, which are passed over, then what numpy prints that Python cannot read back.
_PRINTED = re.compile(
    r"""(?P<end>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[}\]\d.])(?P<gap>\s+(?=[-\d'"{\[]))?"""
    r"""|\b(?:array|np\.\w+)(?=\()|,\s*dtype=[^)]*|(?P<nan>\bnan\b)"""
)
_LONGEST_PRINTED = 1_000_000  # characters; a syntax tree takes hundreds of times the memory of its text


def is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def clean_text(text: str) -> str:
    """Lone surrogates become U+FFFD."""
    return text if is_unicode(text) else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _count_brackets(text: str) -> int:
    """Refuses text with so many values that parsing it would take too much memory."""
    brackets = text.count("[") + text.count("{")
    if brackets > MAX_BRACKETS:
        raise RowError("too_large", f"the row is over the limit of {MAX_BRACKETS:,} opening brackets")
    if len(text) > MAX_COMMAS and text.count(",") > MAX_COMMAS:
        raise RowError("too_large", f"the row is over the limit of {MAX_COMMAS:,} commas")
    return brackets


def parse_json(text: str) -> Any:
    brackets = _count_brackets(text)
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise RowError("too_large", TOO_DEEP) from None
    except ValueError as error:
        raise RowError("broken_row", _not_json(error)) from None
    return _cleaned(value, MAX_DEPTH) if brackets > MAX_DEPTH or _SURROGATE_ESCAPE.search(text) else value


def parse_cell(text: str) -> Any:
    """A list or an object in a cell of text: as JSON, or as Python, pandas or numpy prints it."""
    try:
        return parse_json(text)
    except RowError as error:
        if len(text) > _LONGEST_PRINTED:
            raise
        try:
            with warnings.catch_warnings(action="ignore"):  # of unknown escapes
                return cleaned(ast.literal_eval(_PRINTED.sub(_as_literal, text.strip())))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise error from None


def _as_literal(found: re.Match[str]) -> str:
    return "None" if found["nan"] else (found["end"] or "") + ("," if found["gap"] else "")


def native(value: Any, levels: int = MAX_DEPTH) -> Any:
    """Without the arrays, scalars, rows and missing values of numpy and pandas."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if not levels:
        raise RowError("too_large", TOO_DEEP)
    if isinstance(value, list | tuple):
        return [native(item, levels - 1) for item in value]
    is_array = hasattr(value, "tolist")
    is_row = is_array and hasattr(value, "items") and all(isinstance(name, str) for name in value.index)
    if is_row or isinstance(value, Mapping):
        return {name: native(item, levels - 1) for name, item in value.items()}
    if is_array:
        return native(value.tolist(), levels - 1)
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def _not_json(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return "not valid JSON: a number has too many digits"


def json_ready(value: Any) -> Any:
    """What JSON readers cannot hold, such as a decimal, bytes or a 30-digit id, becomes text, and NaN null."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, Mapping):
        return {str(name): json_ready(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or (isinstance(value, int) and -(2**63) <= value < 2**64):
        return value
    return value.isoformat() if isinstance(value, date | time) else str(value)


def cleaned(value: Any) -> Any:
    return _cleaned(value, MAX_DEPTH)


def _cleaned(value: Any, levels: int) -> Any:
    if isinstance(value, str):
        return clean_text(value)
    if not isinstance(value, list | dict):
        return value
    if not levels:
        raise RowError("too_large", TOO_DEEP)
    if isinstance(value, list):
        return [_cleaned(item, levels - 1) for item in value]
    return {clean_text(name): _cleaned(item, levels - 1) for name, item in value.items()}
