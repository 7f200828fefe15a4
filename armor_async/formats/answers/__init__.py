"""The answer within a policy's output: all that a user would see, and nothing else.

layouts     finds the assistant's turns in text, messages, parts or a provider's reply
policy      how a policy marks its reasoning, from a setting or a templated prompt
markup      takes reasoning, tool traffic and end tokens out of a turn
"""

from dataclasses import dataclass

from armor_async.formats.answers.layouts import Response, response_in_cell, turns_in
from armor_async.formats.answers.markup import visible
from armor_async.formats.answers.policy import (
    Reasoning,
    UnclearAnswer,
    exported_reasoning,
    format_for,
    format_named,
    stated_reasoning,
)

__all__ = [
    "Answer",
    "Marked",
    "Reasoning",
    "Response",
    "UnclearAnswer",
    "answer_of",
    "exported_reasoning",
    "format_named",
    "response_in_cell",
    "stated_reasoning",
]


class Answer(str):
    """A response that is already the answer, and is graded as it stands."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Marked:
    """A response with its own policy's format, which outranks the reader's setting."""

    response: object
    reasoning: str


def answer_of(response: object, reasoning: str = "auto", prompt: str = "", *, strict: bool = True) -> str:
    """Raises ValueError if this is no response, and UnclearAnswer if the answer depends on what was not stated.

    `prompt` is the templated prompt. Without `strict`, markup that is foreign to a known format is ordinary text.
    """
    if isinstance(response, Marked):
        reasoning, response = response.reasoning, response.response
    if isinstance(response, Answer):
        return str(response)
    policy = format_for(reasoning, prompt)
    return "\n\n".join(text for turn in turns_in(response) for text in visible(turn, policy, strict) if text)
