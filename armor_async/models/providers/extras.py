"""The user's own body fields and headers, for every model or for one. Messages never quote them."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from hashlib import sha256

import orjson

from armor_async.errors import ConfigError
from armor_async.models.providers.spec import ModelSpec
from armor_async.models.providers.wire import Json
from armor_async.settings import Settings

_BEFORE_BODY = re.compile(r"\s*(?:([^\s{=]+)=\s*)?(?=\{)")
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)=[ \t]*([ -~]*?)\s*", re.ASCII)
_FRAMING_HEADERS = {"content-length", "content-encoding", "transfer-encoding", "connection"}
# The prompt, and what the cost cap counts on: one reply, of bounded length, from the model that was priced.
_FIXED = {
    *("model", "models", "messages", "contents", "system", "systeminstruction", "stream", "n", "bestof"),
    *("maxtokens", "maxcompletiontokens", "maxoutputtokens", "npredict", "candidatecount"),
}


@dataclass(frozen=True)
class Extras:
    """`shares_headers` is true if any of the headers was given for every model."""

    body: Json = field(default_factory=dict, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    shares_headers: bool = False

    @property
    def digest(self) -> str | None:
        """Stands for the body in files, as it may hold a secret."""
        return sha256(json.dumps(self.body, sort_keys=True).encode()).hexdigest()[:12] if self.body else None


def extras_for(spec: ModelSpec, settings: Settings, names: Collection[str]) -> Extras:
    """What is given for one model outranks what is given for all. `names` are those of the configured models."""
    scopes = (None, spec.model, spec.name)
    all_bodies = [pair for text in settings.extra_body for pair in _bodies(text.get_secret_value(), names)]
    lines = [line for text in settings.header for line in text.get_secret_value().splitlines()]
    all_headers = [_header(line, names) for line in lines if line.strip()]
    body: Json = {}
    for scope in scopes:
        for model, fields in all_bodies:
            body = _combined(body, fields) if model == scope else body
    own = {name: value for scope in scopes for model, name, value in all_headers if model == scope}
    return Extras(body, own, any(model is None for model, _, _ in all_headers))


def _bodies(text: str, names: Collection[str]) -> Iterator[tuple[str | None, Json]]:
    usage = "Write --extra-body '{\"top_k\": 20}', or 'MODEL={...}' for one model."
    position = 0
    while text[position:].strip():
        if not (start := _BEFORE_BODY.match(text, position)):
            raise ConfigError(f"--extra-body is not a JSON object. {usage}")
        try:
            fields, position = json.JSONDecoder(parse_constant=int).raw_decode(text, start.end())  # int refuses NaN
            orjson.dumps(fields)
        except (ValueError, TypeError, RecursionError) as error:
            raise ConfigError(f"--extra-body is not valid JSON ({error}). {usage}") from None
        if start[1] and start[1] not in names:
            raise ConfigError(f"--extra-body names {start[1]}, which plays no role.")
        if not isinstance(config := fields.get("generationConfig", {}), dict):
            raise ConfigError("--extra-body: generationConfig must be an object.")
        if fixed := [name for name in (*fields, *config) if name.replace("_", "").lower() in _FIXED]:
            raise ConfigError(f"--extra-body cannot set {fixed[0]}. See --model, --prompts and --max-tokens.")
        yield start[1], fields


def _combined(first: Json, second: Json) -> Json:
    """Unlike a merge, this keeps a null, which has yet to remove its field from the request."""
    both = {name for name in first.keys() & second.keys() if type(first[name]) is type(second[name]) is dict}
    return first | second | {name: _combined(first[name], second[name]) for name in both}


def _header(text: str, names: Collection[str]) -> tuple[str | None, str, str]:
    first, _, rest = text.strip().partition("=")
    model = first if first in names else None
    if not (found := _HEADER.fullmatch(rest if model else text)):
        raise ConfigError(
            "Write --header NAME=VALUE in ASCII, or MODEL=NAME=VALUE with a model that plays a role in this run."
        )
    if (name := found[1].lower()) in _FRAMING_HEADERS:
        raise ConfigError(f"--header cannot set {name}.")
    return model, name, found[2]
