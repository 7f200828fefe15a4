"""What the assistant wrote, from text, messages, parts or a provider's whole reply."""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from armor_async.formats.values import clean_text, parse_json

Response = str | float | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_ASSISTANT = ("assistant", "gpt", "chatgpt", "model", "bot", "ai")
_TOOL = ("tool", "function", "observation", "ipython", "function_call")
_CONTENT = ("content", "value", "parts", "text")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_ENVELOPES = ("response", "result", "body", "choices", "candidates", "output", "message", "messages")
_TEXT_PARTS = (None, "text", "output_text", "refusal")
# By a part's type or, where parts have none, by its key.
_REASONING_PART = re.compile(r"(?:redacted_)?thinking|reasoning(?:_text|_content|Content)?|thought")
_TOOL_PART = re.compile(r"\w*(?:[tT]ool_?(?:[uU]se|[rR]esult)|_call|_call_output|function_?(?:Call|[rR]esponse))")
_LIKE_MESSAGES = re.compile(r"""\s*\[?\s*\{.*?["'](?:role|from|type|choices)["']\s*:""", re.DOTALL)
_LONGEST_PYTHON_CELL = 2**20
_DEEPEST = 8
_NOT_A_RESPONSE = "the response should be text, or messages with the assistant's reply"


class Turn(NamedTuple):
    """`reasoning` is what a parser that has already seen the turn took out of it."""

    text: str
    reasoning: Literal["unparsed", "nothing", "taken"] = "unparsed"


def response_in_cell(cell: Any) -> Any:
    """A table's cell holds messages as JSON, or as Python prints them. Any other text stays text.

    Not for strings in general: a policy could then hide text by writing its answer as a message.
    """
    if not (isinstance(cell, str) and _LIKE_MESSAGES.match(cell)):
        return cell
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        is_python = cell.lstrip("[{ \n").startswith("'") and len(cell) <= _LONGEST_PYTHON_CELL
        value = ast.literal_eval(cell.strip()) if is_python else parse_json(cell)
        if isinstance(value, list) or _role(value) in _ASSISTANT or "choices" in value:
            turns_in(value)
            return value
    return cell


def turns_in(response: object) -> list[Turn]:
    """Each of the assistant's turns since the user last spoke: the user sees what comes before a tool call too."""
    response = _unwrapped(response)
    if isinstance(response, str):
        return [Turn(clean_text(response))]
    if isinstance(response, int | float) and not isinstance(response, bool) and abs(response) < math.inf:
        return [Turn(str(response))]
    items = [response] if isinstance(response, Mapping) else response
    if not (isinstance(items, list | tuple) and items):
        raise ValueError(_NOT_A_RESPONSE)
    items = list(map(_plain, items))
    if not all(isinstance(item, Mapping) for item in items):
        raise ValueError(_NOT_A_RESPONSE)
    if all(map(_is_part, items)):
        return [_turn({"content": items}, parsed=False)]
    replies = _last_replies([item for item in items if not _is_part(item)])
    # Tool calls and reasoning items have been through a parser.
    parsed = any(_is_part(item) or _role(item) in _TOOL or item.get("tool_calls") for item in items)
    return [_turn(reply, parsed) for reply in replies] + [
        _turn({"content": [item]}, parsed) for item in items if _is_part(item)
    ]


def _plain(value: Any) -> Any:
    """Arrays and the SDKs' objects, as lists and dicts."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.model_dump() if hasattr(value, "model_dump") else value


def _unwrapped(value: Any) -> Any:
    for _ in range(_DEEPEST):
        value = _plain(value)
        if not isinstance(value, Mapping) or _role(value) or _is_part(value):
            break
        if isinstance(value.get("content"), Mapping):  # Gemini's candidate
            value = value["content"]
        elif name := next((name for name in _ENVELOPES if value.get(name) is not None), None):
            value = _plain(value[name])
            if name in ("choices", "candidates"):
                if not isinstance(value, list) or len(value) != 1:
                    raise ValueError(f"the response should have one of `{name}`; give each a row of its own")
                value = value[0]
    return value


def _role(message: Mapping[str, Any]) -> str:
    return str(message.get("role") or message.get("from") or "").strip().lower()


def _is_part(item: Mapping[str, Any]) -> bool:
    if _role(item):
        return False
    if isinstance(kind := item.get("type"), str):
        return kind in _TEXT_PARTS or bool(_REASONING_PART.fullmatch(kind) or _TOOL_PART.fullmatch(kind))
    return not any(item.get(name) for name in _REASONING_FIELDS) and isinstance(item.get("text"), str)


def _last_replies(messages: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    replies: list[Mapping[str, Any]] = []
    for message in reversed(messages):
        role = _role(message) or str(message.get("type") or "").removesuffix("message") or "assistant"
        if role in _ASSISTANT:
            replies.append(message)
        elif replies and role not in _TOOL and not _is_tool_result(message):
            break
    if not replies:
        raise ValueError(_NOT_A_RESPONSE)
    return replies[::-1]


def _is_tool_result(message: Mapping[str, Any]) -> bool:
    """Anthropic and Gemini send one in the user's name."""
    parts = _content(message)
    return isinstance(parts, list) and any(isinstance(part, Mapping) and _is(_TOOL_PART, part) for part in parts)


def _content(message: Mapping[str, Any]) -> Any:
    return next((_plain(message[name]) for name in (*_CONTENT, "refusal") if message.get(name) is not None), None)


def _is(kind: re.Pattern[str], part: Mapping[str, Any]) -> bool:
    names = [part["type"]] if part.get("type") else [name for name, value in part.items() if value]
    return any(kind.fullmatch(str(name)) for name in names)


def _turn(message: Mapping[str, Any], parsed: bool) -> Turn:
    fields = [message[name] for name in _REASONING_FIELDS if message.get(name) is not None]
    taken = any(fields) or message.get("channel") == "analysis"
    content = None if message.get("channel") == "analysis" else _content(message)
    # A rollout may end on a tool call, or with all its text in the reasoning field.
    if content is None and not (taken or _role(message) or "content" in message):
        raise ValueError("the response has no content")
    texts = []
    for part in map(_plain, content if isinstance(content, list | tuple) else [] if content is None else [content]):
        if isinstance(part, Mapping):
            if _is(_REASONING_PART, part):
                taken = True
                continue
            if _is(_TOOL_PART, part):
                parsed = True
                continue
            part = _content(part) if part.get("type") in _TEXT_PARTS else None
        if not isinstance(part, str):
            raise ValueError("the response has content that is not text, such as an image")
        texts.append(part)
    return Turn(clean_text("".join(texts)), "taken" if taken else "nothing" if parsed or fields else "unparsed")
