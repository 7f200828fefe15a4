"""Data as it appears in a prompt: verbatim, between tags that it cannot close."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

from armor_async.query import Message
from armor_async.rubric import TOP_LEVEL, Criterion, Verdict


class Worded(NamedTuple):
    """Text that this package words from data. A reply is filed under the `facts`, so a new wording costs nothing."""

    text: str
    facts: object


def block(name: str, text: str) -> str:
    # The code comes from the text, so that prompts repeat exactly for the journal and for prefix caches.
    number = crc32(text.encode())
    while (code := f"{number:08x}") in text:
        number = (number + 1) % 2**32
    return f"<{name}-{code}>\n{text}\n</{name}-{code}>"


def conversation(messages: Sequence[Message]) -> str:
    if len(messages) == 1:
        return messages[0].content
    return "\n".join(block(message.role, message.content) for message in messages)


def blocks(name: str, texts: Iterable[str]) -> Worded:
    facts = list(texts)
    return Worded("\n".join(block(name, text) for text in facts), facts)


def _line(number: int, text: str, weight: float) -> str:
    return f"{number}. {text}{' (a fault)' if weight < 0 else ''}"


def facts_of(rubric: Sequence[Criterion]) -> list[tuple[str, float]]:
    return [(criterion.text, float(criterion.weight)) for criterion in rubric]


def numbered(rubric: Sequence[Criterion]) -> Worded:
    return Worded("\n".join(_line(number, c.text, c.weight) for number, c in enumerate(rubric, 1)), facts_of(rubric))


def graded(verdicts: Sequence[Verdict]) -> Worded:
    lines = (f"{_line(number, v.criterion, v.weight)}\n   {_told(v)}" for number, v in enumerate(verdicts, 1))
    return Worded("\n".join(lines), [(v.criterion, v.verdict, v.level) for v in verdicts])


def _told(verdict: Verdict) -> str:
    if verdict.verdict is None:
        return "Not graded."
    level = "" if verdict.level is None else f", level {verdict.level} of {TOP_LEVEL}"
    return f"{verdict.verdict}{level}: {verdict.reason}"
