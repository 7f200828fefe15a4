"""A call, its answer and its rejection, in terms that all three wire formats share."""

from dataclasses import dataclass, field
from typing import Any, Literal

CHARS_PER_TOKEN = 4

Json = dict[str, Any]
Headers = dict[str, object]


def tokens_in(characters: int) -> int:
    return -(-characters // CHARS_PER_TOKEN)


@dataclass(slots=True)
class Prompt:
    """All of a request's text, with the offsets that matter to a prefix cache."""

    text: str = ""
    part_ends: list[int] = field(default_factory=list)
    message_ends: list[int] = field(default_factory=list)
    breakpoints: list[int] = field(default_factory=list)

    def add_message(self, content: str | list[Json], breakpoint_field: str = "") -> None:
        for part in [{"text": content}] if isinstance(content, str) else content:
            self.text += part["text"]
            self.part_ends.append(len(self.text))
            if part.get(breakpoint_field):
                self.breakpoints.append(len(self.text))
        self.message_ends.append(len(self.text))


@dataclass(slots=True)
class Call:
    model: str
    key: str
    prompt: Prompt
    role: str
    schema: Json | None
    output_cap: int | None
    effort: str | None
    parameters: Json
    flex: bool = False
    explicit_cache: bool = False
    cache_key: str | None = None


@dataclass(slots=True)
class Usage:
    """Input includes cache reads and writes; output includes reasoning."""

    input: int
    cached: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0


@dataclass(slots=True)
class Answer:
    text: str
    finish: Literal["stop", "length", "refusal"]
    usage: Usage


@dataclass
class Rejection(Exception):
    """Why a call is not served. Each wire format has a table from `cause` to its own status and words."""

    cause: str
    detail: str = ""
    dimension: str = "requests"
    limit: int | None = None
    wait: float | None = None
