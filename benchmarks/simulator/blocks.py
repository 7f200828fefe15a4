"""Finds the data in a prompt, so that the wording around it has no effect."""

import re
from collections.abc import Iterator

_OPENING = re.compile(r"<([a-z][a-z_]*)-([0-9a-f]{8})>\n")
_NUMBER = re.compile(r"^\d+\. ", re.MULTILINE)


def blocks_in(text: str) -> Iterator[tuple[str, str]]:
    """The name and content of each outermost `<name-xxxxxxxx>` block."""
    position = 0
    while opening := _OPENING.search(text, position):
        position = opening.end()
        end = text.find(f"\n</{opening[1]}-{opening[2]}>", position - 1)
        if end >= 0:
            yield opening[1], text[position:end]
            position = end


class Content:
    """What a prompt means. A block that is absent reads as empty."""

    def __init__(self, seed: int, text: str) -> None:
        self.seed = seed
        self.text = text
        self.blocks = list(blocks_in(text))
        self._by_name = dict(self.blocks)

    def __getitem__(self, name: str) -> str:
        return self._by_name.get(name, "")

    @property
    def round(self) -> int:
        history = self["history"]
        return sum(name == "attempt" for name, _ in blocks_in(history)) if history else 0

    @property
    def criteria(self) -> list[str]:
        return [text.strip() for text in _NUMBER.split(self["rubric"])[1:]]
