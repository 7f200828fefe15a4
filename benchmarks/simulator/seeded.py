"""Chance and filler text as pure functions of their arguments, the same in every process."""

import random
from hashlib import sha256
from itertools import accumulate
from typing import TypeVar

from .calls import CHARS_PER_TOKEN

T = TypeVar("T")

_VOCABULARY = """the a each every answer step claim example method result source unit figure term reader request limit
case reason states explains gives names covers omits checks compares supports follows clear correct short complete
relevant exact main final with without before after about for and or because while"""
_WORDS = random.Random(0).choices(_VOCABULARY.split(), k=8192)
_STARTS = list(accumulate((len(word) + 1 for word in _WORDS[:4096]), initial=0))
_FILLER = " ".join(_WORDS)


def digest(*parts: object) -> int:
    return int.from_bytes(sha256("\0".join(map(str, parts)).encode()).digest()[:8])


def chance(*parts: object) -> float:
    """Uniform between 0 and 1, both left out."""
    return ((digest(*parts) >> 12) + 0.5) / 2**52


def pick(shares: dict[T, float], *parts: object) -> T:
    point = chance(*parts) * sum(shares.values())
    return next(choice for choice, bound in zip(shares, accumulate(shares.values()), strict=True) if point <= bound)


def tag(*parts: object) -> str:
    return f"{digest(*parts) >> 32:08x}"


def prose(tokens: int, *parts: object) -> str:
    """One sentence of about `tokens` tokens. It ends in a serial number, which keeps sentences distinct."""
    number = digest(*parts)
    start = _STARTS[number % len(_STARTS)]
    length = int(tokens * CHARS_PER_TOKEN * (0.7 + (number >> 16) % 61 / 100))
    words = _FILLER[start : start + max(length - 7, 12)].rpartition(" ")[0]
    return f"{words.capitalize()} {number >> 32:08x}."
