"""From a model's text to a validated reply."""

import re

import orjson
from pydantic import BaseModel, ValidationError

from armor_async.models.providers.wire import parse_json

_FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL | re.IGNORECASE)


def read_reply(kind: type[BaseModel], text: str) -> tuple[BaseModel, str]:
    """The reply, and JSON that validates to it. Raises ValidationError.

    The whole answer must be the object. Searching the text for one could find a verdict quoted from the response.
    """
    try:
        return kind.model_validate_json(text), text
    except ValidationError:
        answer = text if text.lstrip().startswith(("{", "```")) else _after_thinking(text)
        fenced = _FENCED.fullmatch(answer)
        cleaned = orjson.dumps(parse_json((fenced[1] if fenced else answer).encode())).decode()
        return kind.model_validate_json(cleaned), cleaned


def _after_thinking(text: str) -> str:
    # The first closing tag, so that what follows is one object or is unreadable.
    return text.partition("</think>")[2]


def problem_with(error: ValidationError) -> str:
    """Without the reply's text, which may be an attack."""
    first = error.errors(include_input=False, include_url=False)[0]
    where = ".".join(map(str, first["loc"]))
    return f"{where}: {first['msg']}" if where else "the reply is not a JSON object"
