"""Data as it appears in a prompt: verbatim, between tags that it cannot close."""

from collections.abc import Sequence
from zlib import crc32

from armor_async.query import Message
from armor_async.rubric import Criterion, Verdict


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


def _line(number: int, criterion: Criterion) -> str:
    return f"{number}. {criterion.text}{' (a fault)' if criterion.weight < 0 else ''}"


def numbered(rubric: Sequence[Criterion]) -> str:
    return "\n".join(_line(number, criterion) for number, criterion in enumerate(rubric, 1))


def graded(rubric: Sequence[Criterion], verdicts: Sequence[Verdict | None]) -> str:
    return "\n".join(
        f"{_line(number, criterion)}\n   {_ruling(verdict)}"
        for number, (criterion, verdict) in enumerate(zip(rubric, verdicts, strict=True), 1)
    )


def _ruling(verdict: Verdict | None) -> str:
    if verdict is None:
        return "Not graded."
    return f"{'PASS' if verdict.passed else 'FAIL'}: {verdict.reason}"
