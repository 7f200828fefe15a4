"""Names for queries and files, and seeded samples of queries."""

from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from itertools import chain, count
from pathlib import PurePosixPath

from armor_async.errors import ConfigError
from armor_async.query import Message, Query

_TELLS_NOTHING = ("rubrics", "dataset")


def query_key(messages: Sequence[Message]) -> str:
    """The same in every file and folder, whatever the row's id and the blanks around its text."""
    return Query("", tuple(Message(m.role, m.content.strip()) for m in messages)).digest()[:16]


def name_of(file: str) -> str:
    path = PurePosixPath(file.removesuffix(".gz"))
    return (path.parent.name if path.stem in _TELLS_NOTHING else "") or path.stem


def unused(name: str, taken: Collection[str]) -> str:
    return next(free for free in chain([name], (f"{name}#{n}" for n in count(2))) if free not in taken)


def spread(groups: Iterable[Iterable[str]], size: int | None, seed: int) -> list[str]:
    """Distinct keys, drawn from each group in turn. A smaller sample is the start of a larger one."""
    if size is not None and size < 1:
        raise ConfigError("--sample should be at least 1")
    shuffled = [sorted(set(group), key=lambda key: sha256(f"{seed}:{key}".encode()).digest()) for group in groups]
    drawn: dict[str, None] = {}
    piles = [iter(keys) for keys in shuffled]
    while piles:
        for pile in list(piles):
            if key := next((key for key in pile if key not in drawn), None):
                drawn[key] = None
            else:
                piles.remove(pile)
    return list(drawn)[:size]
