"""One row of input: a query to write a rubric for, or the reason why it is not one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import orjson

from armor_async.rubric import Grading, Rubric


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Query:
    """`messages` ends with the user's turn. With `criteria`, evolution starts from that rubric.

    `grading` is what that rubric was hardened against, where its row says. `reference` is a known good answer, which
    no policy may see. `columns` are the user's own, to carry along, `source` is the file and line, and `version`
    is the rubric's, where its row says.
    """

    id: str
    messages: tuple[Message, ...]
    criteria: Rubric = ()
    # The digest that an older folder has for this row, if that is not `digest()`: less of a row used to be read.
    earlier_digest: str = field(default="", compare=False, kw_only=True)
    grading: Grading | None = None
    reference: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict, compare=False)
    source: str = field(default="", compare=False)
    version: int | None = field(default=None, compare=False)
    rules: Rubric = field(default=(), compare=False)  # those of its criteria that were added after that version

    def digest(self) -> str:
        """Identifies the content, whatever the id."""
        content = [self.messages, [(c.text, float(c.weight), *[True] * c.required) for c in self.criteria]]
        return sha256(orjson.dumps(content)).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Failure:
    """A row without a rubric. `reason` is a short code to group by; `detail` is for people."""

    id: str
    reason: str
    detail: str
