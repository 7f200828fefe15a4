"""Tokens, in one convention for every provider."""

from typing import NamedTuple


class Usage(NamedTuple):
    """`input` includes cache reads and writes; `output` includes reasoning."""

    input: int = 0
    cached: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
