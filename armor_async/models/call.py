"""What is asked of a model and what one attempt brings back, in no provider's terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from armor_async.usage import Usage

Dimension = Literal["requests", "tokens", "input_tokens", "output_tokens"]


@dataclass(slots=True)
class Call:
    """The user message is `shared` followed by `rest`.

    Other calls repeat each part of `shared`, so a prefix cache may end after any of them, or after `system`.
    `role` is also the name and title of the reply's JSON schema. Two calls on one subject with the same `identity`
    ask the same thing, however they are worded.
    """

    role: str
    reply: type[BaseModel]
    system: str
    shared: tuple[str, ...]
    rest: str
    max_tokens: int
    sample: int = 0
    identity: bytes = b""


class Status(StrEnum):
    OK = "ok"
    REFUSED = "refused"
    TOO_LONG = "too_long"  # for the model's context, or for a minute's token quota
    CUT_OFF = "cut_off"
    UNREADABLE = "unreadable"  # a whole reply whose text is not what the schema asks for
    SERVER_ERROR = "server_error"  # 5xx, or junk or an error inside a 200
    UNREACHABLE = "unreachable"  # never sent, so never billed
    DROPPED = "dropped"  # sent, then the connection broke: may have been billed
    TIMEOUT = "timeout"  # sent, and not answered in time: may have been billed
    RATE_LIMITED = "rate_limited"
    NO_CAPACITY = "no_capacity"  # the flex tier is full; says nothing of our quota
    OUT_OF_CREDIT = "out_of_credit"
    DAILY_QUOTA = "daily_quota"
    REJECTED = "rejected"  # another 4xx, which may be the fault of the query or of the settings
    MISCONFIGURED = "misconfigured"  # bad key, unknown model: no call can succeed


@dataclass(slots=True)
class Attempt:
    status: Status
    text: str = ""
    detail: str = ""  # for people, with the remedy if there is one; never holds a key
    usage: Usage | None = None  # what is billed; None if the provider did not say
    garbled: bool = False  # a 200 that could not be read, so it may have been billed
    flex: bool = False  # billed on the flex tier
    priority: bool = False  # billed on the priority tier
    cost: float | None = None  # dollars, if the provider said
    retry_after: float | None = None  # seconds; with DAILY_QUOTA, until the reset
    limits: Mapping[Dimension, float] | None = None  # per minute, if the reply stated any
    tokens_drawn: float | None = None  # the token quota less what the reply says is left of it
    exceeded: Dimension | None = None  # with RATE_LIMITED, if the reply named it
