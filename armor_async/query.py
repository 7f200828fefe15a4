"""One row of input: a query to write a rubric for, or the reason why it is not one."""

from dataclasses import dataclass
from hashlib import sha256

import orjson

from armor_async.rubric import Rubric


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Query:
    """`messages` ends with the user's turn. With `criteria`, evolution starts from that rubric."""

    id: str
    messages: tuple[Message, ...]
    criteria: Rubric = ()

    def digest(self) -> str:
        """Identifies the content, whatever the id."""
        content = [self.messages, [(c.text, float(c.weight)) for c in self.criteria]]
        return sha256(orjson.dumps(content)).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Failure:
    """A row without a rubric. `reason` is a short code to group by; `detail` is for people."""

    id: str
    reason: str
    detail: str
