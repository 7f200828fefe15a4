"""A cell as the task to be answered: a conversation that ends with the user's turn."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from armor_async.formats.fields import RowError, is_blank
from armor_async.formats.values import clean_text, parse_cell
from armor_async.query import Message

_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}
CONVERSATION_COLUMNS = ("messages", "conversation", "conversations", "conversation_input", "turns")
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_LIST_AS_TEXT = re.compile(r"""\s*\[\s*[{"'\]]""")
_MESSAGES_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:.*\}\s*\]\s*""", re.DOTALL)


def conversation_in(cell: Any) -> list[Any]:
    """The messages in a cell, which may hold them as text. Empty if it holds anything else."""
    if isinstance(cell, str) and _MESSAGES_AS_TEXT.fullmatch(cell):
        with suppress(RowError):
            cell = parse_cell(cell)
    return cell if isinstance(cell, list) and all(map(_stated_role, cell)) else []


def messages_from(cell: Any, column: str, first_turn: bool, *, as_written: bool = False) -> tuple[Message, ...]:
    """`column` is the cell's plain name. `as_written`, text is taken for a list only in a column of conversations."""
    if isinstance(cell, str):
        if column in CONVERSATION_COLUMNS and _LIST_AS_TEXT.match(cell):
            cell = parse_cell(cell)
        elif not as_written:
            cell = conversation_in(cell) or cell
    if column == "turns" and isinstance(cell, list) and cell and not _stated_role(cell[0]):
        # MT-Bench lists the user's turns alone, and the later ones answer replies that we do not have.
        cell = cell[0].get("content") if isinstance(cell[0], Mapping) else cell[0]
    if is_blank(cell):
        raise RowError("empty_query", "the query is empty")
    if isinstance(cell, str):
        return (Message("user", clean_text(cell)),)
    if not isinstance(cell, list | tuple):
        raise RowError("bad_query", f"the query should be text or a list of messages, not {type(cell).__name__}")
    return _conversation(cell, first_turn)


def _conversation(items: Sequence[Any], first_turn: bool) -> tuple[Message, ...]:
    items = [{"role": item.role, "content": item.content} if isinstance(item, Message) else item for item in items]
    roles = [role_of(item, number) for number, item in enumerate(items, 1)]
    if "user" not in roles:
        raise RowError("empty_query", "the conversation has no user message")
    end = roles.index("user") + 1 if first_turn else len(roles) - roles[::-1].index("user")
    messages = tuple(Message(roles[index], content_of(items[index], index + 1)) for index in range(end))
    if is_blank(messages[-1].content):
        raise RowError("empty_query", f"the {'first' if first_turn else 'last'} user message is empty")
    return messages


def _stated_role(item: Any) -> Any:
    return item.get("role") or item.get("from") if isinstance(item, Mapping) else None


def role_of(item: Any, number: int) -> str:
    stated = _stated_role(item)
    if not isinstance(stated, str):
        raise RowError("bad_query", f"message {number} should have a role and content")
    if role := _ROLES.get(stated.strip().lower()):
        return role
    raise RowError("bad_query", f"the role of message {number} is not user, assistant, system or tool")


def content_of(item: Mapping[str, Any], number: int) -> str:
    if item.get("tool_calls") or item.get("function_call"):
        raise RowError("not_text", f"message {number} is a tool call; only text is supported")
    if item.get("images"):
        raise RowError("not_text", f"message {number} has images; only text is supported")
    for name in ("content", "value", "parts", "text"):
        content = item.get(name)
        if isinstance(content, str):
            return clean_text(content)
        if isinstance(content, list):
            return clean_text("\n".join(_part_text(part, number) for part in content))
        if content is not None:
            raise RowError("not_text", f"the content of message {number} is not text")
    if "content" not in item:
        raise RowError("bad_query", f"message {number} has no content")
    return ""


def _part_text(part: Any, number: int) -> str:
    is_text = isinstance(part, Mapping) and part.get("type") in _TEXT_PARTS
    text = (
        next((part[name] for name in ("text", "value", "content") if part.get(name) is not None), None)
        if is_text
        else part
    )
    if not isinstance(text, str):
        raise RowError("not_text", f"message {number} has a part that is not text, such as an image")
    return text
