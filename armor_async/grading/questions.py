"""The four ways to ask the verifier: for verdicts or levels, on one criterion or on several."""

import re
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from math import ceil
from typing import Any, Literal, NamedTuple

from pydantic import create_model

from armor_async.models.call import Call
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import block
from armor_async.roles.role import VERIFIER, PassOrFail, Reply, Role
from armor_async.rubric import PASSING_LEVEL, Grading, Rubric

# Small models lose their place in longer lists.
MOST_IN_ONE_CALL = 10
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[\n\u3002]")
_SHORTEST_REPEAT = 30


class Level(Reply):
    reason: str
    level: Literal[0, 1, 2, 3, 4]

    @property
    def passed(self) -> bool:
        return self.level >= PASSING_LEVEL


Mark = PassOrFail | Level


@cache
def _marks(mark: type[Mark], count: int) -> type[Reply]:
    """A required field for each criterion, so that a short reply is unreadable and no mark can slip a place."""
    fields: dict[str, Any] = {_label(place): (mark, ...) for place in range(count)}
    return create_model("Marks", __base__=Reply, faults=(str, ...), **fields)


def _label(place: int) -> str:
    return f"criterion_{place + 1}"


def _role(name: str, reply: type[Reply], about: str, max_tokens: int) -> Role[Any]:
    return Role(name, "verifier", reply, ("task", "response", "counts", about), max_tokens, replaces=VERIFIER.name)


_ROLES: dict[Grading, Role[Any]] = {
    Grading("verdicts"): VERIFIER,
    Grading("levels"): _role("level_verifier", Level, "criterion", 800),
    Grading("verdicts", True): _role("one_call_verifier", _marks(PassOrFail, 1), "criteria", 2000),
    Grading("levels", True): _role("one_call_level_verifier", _marks(Level, 1), "criteria", 2000),
}
GRADING_ROLES = tuple(_ROLES.values())


def role_for(grading: Grading) -> Role[Any]:
    return _ROLES[grading]


def calls_to_grade(criteria: int, grading: Grading) -> int:
    return ceil(criteria / MOST_IN_ONE_CALL) if grading.one_call else criteria


class Question(NamedTuple):
    """One call, and the texts of the criteria that it asks about."""

    call: Call
    texts: Sequence[str]

    def marks(self, reply: Any) -> list[Mark]:
        if self.call.reply in (PassOrFail, Level):
            return [reply]
        return [getattr(reply, _label(place)) for place in range(len(self.texts))]


def questions(asker: Asker, answer: str, rubric: Rubric, *, warm_cache: bool = True) -> list[Question]:
    """A criterion that is repeated is asked once. `warm_cache` marks the text that the calls share."""
    grading, texts = asker.grading, list(dict.fromkeys(criterion.text for criterion in rubric))
    role, calls = _ROLES[grading], calls_to_grade(len(texts), grading)
    blocks = {"response": block("response", answer)}
    if "counts" in role.sees:
        blocks["counts"] = block("counts", counts_of(answer))
    repeated = ("task", *blocks) if warm_cache and calls > 1 else ("task",) if warm_cache else ()
    digest = sha256(answer.encode()).hexdigest()[:32]

    def about(part: Sequence[str]) -> Question:
        if not grading.one_call:
            own = {"criterion": block("criterion", part[0])}
            return Question(asker.call(role, blocks | own, (digest, part), repeated=repeated), part)
        lines = "\n".join(f"{_label(place)}: {' '.join(text.split())}" for place, text in enumerate(part))
        call = asker.call(role, blocks | {"criteria": block("criteria", lines)}, (digest, part), repeated=repeated)
        call.reply = _marks(Level if grading.scale == "levels" else PassOrFail, len(part))
        return Question(call, part)

    return [about(texts[len(texts) * n // calls : len(texts) * (n + 1) // calls]) for n in range(calls)]


def counts_of(answer: str) -> str:
    """Models count badly, and overlook text that is pasted twice."""
    lines = sum(bool(line.strip()) for line in answer.split("\n"))
    sentences = [text for part in _SENTENCE_END.split(answer) if len(text := part.strip()) >= _SHORTEST_REPEAT]
    repeats = sum(map(len, sentences)) - sum(map(len, set(sentences)))
    return (
        f"Words, split at spaces: {len(answer.split())}. Characters: {len(answer)}. Lines with text: {lines}. "
        f"Text that repeats an earlier sentence or line exactly: {repeats / max(1, len(answer)):.0%}."
    )
