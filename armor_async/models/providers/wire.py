"""What the three wire formats have in common."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import httpx
import orjson
from pydantic import BaseModel

from armor_async.models.call import Attempt, Call, Status
from armor_async.models.providers.catalog import Provider
from armor_async.models.providers.spec import Sampling
from armor_async.models.providers.traits import Traits
from armor_async.usage import Usage

Json = dict[str, Any]

_BYTES_PER_TOKEN = 4
_MAX_BREAKPOINTS = 4
_SEED_RANGE = 2**31
# Escaped backslashes and whole pairs are matched too, so that the scan steps over them.
_SURROGATE_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Template:
    """The part of a request that is the same for all calls of one role."""

    fields: Json
    system_tokens: int
    seed: int | None
    without: frozenset[str]

    def seeded(self, fields: Json, call: Call) -> Json:
        if self.seed is not None:
            fields["seed"] = (self.seed + call.sample) % _SEED_RANGE
        return fields


class Wire(ABC):
    """`extra` is the user's own fields. `without` names the optional parameters to leave out."""

    path: str
    # The fields of a template that each call adds to. The others are serialised once.
    completed_per_call: tuple[str, ...] = ()

    def __init__(self, provider: Provider, model: str, traits: Traits, flex: bool, extra: Json) -> None:
        self.provider = provider
        self.model = model
        self.traits = traits
        self.flex = flex
        self.extra = extra
        self._templates = lru_cache(maxsize=256)(self._template)

    def encode(self, call: Call, sampling: Sampling, without: frozenset[str]) -> bytes:
        body = orjson.dumps(self.body(call, self._templates(call.role, call.reply, call.system, sampling, without)))
        # orjson keeps several times the room that it used, and a body lives as long as its call.
        return bytes(memoryview(body))

    def _template(
        self, role: str, reply: type[BaseModel], system: str, sampling: Sampling, without: frozenset[str]
    ) -> Template:
        template = self.template(role, reply, system, self.traits.accepted(sampling, without), without)
        usual = {name: value for name, value in self.provider.body.items() if name not in without}
        if "{model}" not in (self.provider.path or self.path):
            usual = {"model": self.model, **usual}
        fields = merged(usual | template.fields, self.extra)
        own_seed = "seed" in self.extra or "seed" in (self.extra.get("generationConfig") or ())
        return replace(
            template,
            fields={
                name: value if name in self.completed_per_call else frozen(value) for name, value in fields.items()
            },
            seed=None if own_seed else template.seed,
        )

    def breakpoints(self, call: Call, template: Template) -> list[int]:
        """Indexes of the shared parts after which the prefix is long enough to be cached."""
        tokens = template.system_tokens
        indexes = []
        for index, part in enumerate(call.shared):
            tokens += estimate_tokens(part)
            if part and tokens >= self.traits.cache_minimum:
                indexes.append(index)
        return indexes[1 - _MAX_BREAKPOINTS :]  # one is kept for the system prompt

    def headers(self, timeout: float) -> dict[str, str]:
        return {}

    @abstractmethod
    def template(
        self, role: str, reply: type[BaseModel], system: str, sampling: Sampling, without: frozenset[str]
    ) -> Template: ...

    @abstractmethod
    def body(self, call: Call, template: Template) -> Json: ...

    @abstractmethod
    def usage(self, reply: Json) -> Usage | None: ...

    @abstractmethod
    def read(self, reply: Json, call: Call) -> Attempt:
        """Read a 200. May raise on a shape that it does not expect."""

    def bill(self, attempt: Attempt, reply: Json, headers: httpx.Headers) -> None:
        attempt.usage = self.usage(reply)


def merged(fields: Json, patch: Json) -> Json:
    """As a JSON merge patch: objects are merged, and null removes a field."""
    result = dict(fields)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict) and isinstance(result.get(name), dict):
            result[name] = merged(result[name], value)
        else:
            result[name] = value
    return result


def estimate_tokens(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // _BYTES_PER_TOKEN


def frozen(value: object) -> orjson.Fragment:
    """Serialise once what every request repeats."""
    return orjson.Fragment(orjson.dumps(value))


def user_text(call: Call) -> str:
    return "".join((*call.shared, call.rest))


def user_content(call: Call, breakpoints: list[int], marker: Json) -> str | list[Json]:
    """The user message, in blocks if a cache entry ends inside it."""
    if not breakpoints:
        return user_text(call)
    return [
        {"type": "text", "text": part, **(marker if index in breakpoints else {})}
        for index, part in enumerate((*call.shared, call.rest))
        if part
    ]


def count(fields: Json | None, name: str) -> int:
    """A token count. Providers leave zeros out, or send null."""
    value = fields.get(name) if fields else None
    return max(int(value), 0) if value else 0


def finished(outcomes: dict[str, Status], reason: str, text: str) -> Attempt:
    """An unknown reason for stopping is a failure, whatever text came with it."""
    status = outcomes.get(reason, Status.SERVER_ERROR)
    if status is not Status.OK:
        return Attempt(status, detail=f"the model stopped with {reason!r}")
    if not text or text.isspace():
        return Attempt(Status.UNREADABLE, detail="the reply is empty")
    return Attempt(Status.OK, _mend_surrogates(text) if "\\u" in text else text)


def parse_json(body: bytes) -> Any:
    """None if the body is not JSON."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        try:
            return orjson.loads(_mend_surrogates(body.decode(errors="replace")))
        except orjson.JSONDecodeError:
            return None


def _mend_surrogates(json_text: str) -> str:
    return _SURROGATE_ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], json_text)
