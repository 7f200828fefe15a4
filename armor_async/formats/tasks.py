"""The task in a row: its query, with the system prompt, history, passage and choices that other columns hold."""

import re
from collections.abc import Iterable, Mapping
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from armor_async.formats.fields import Fields, RowError, Unclear, is_blank, listing
from armor_async.formats.messages import CONVERSATION_COLUMNS, content_of, conversation_in, messages_from
from armor_async.formats.values import clean_text, parse_cell
from armor_async.query import Message

QUERY_COLUMNS = (*CONVERSATION_COLUMNS, "prompt", "query", "question", "instruction", "input")
_LAST_RESORTS = ("problem", "text", "prompts", "queries", "questions")
_SYSTEM = ("system_prompt", "system", "system_message", "system_instruction")
_HISTORY = ("history", "chat_history", "conversation_history")
_PASSAGES = ("context", "contexts", "passage", "passages", "paragraph", "document", "documents", "article")
_CHOICES = ("choices", "options", "answer_choices")
_LETTERED = tuple(
    tuple(start + letter for letter in ascii_lowercase[:10]) for start in ("", "option_", "choice_", "op")
)
_MEDIA = tuple(
    kind + ending
    for kind in ("image", "audio", "video")
    for ending in ("", "s", "_1", "_url", "_urls", "_path", "_paths")
)
BESIDE_QUERY = frozenset(
    (*_SYSTEM, *_HISTORY, *_PASSAGES, *_CHOICES, *_MEDIA, *(name for row in _LETTERED for name in row))
)
TASK_COLUMNS = (*QUERY_COLUMNS, *_LAST_RESORTS, "context", "system", "system_prompt")
_MODEL_NAME = re.compile(r"[\w./:@+-]+|(?=.*\d)([\w.-]+ ){1,3}[\w.-]*\w", re.ASCII)
_WORD = re.compile(r"[0-9A-Za-z]+|\S")
_ALONE = "--query-column reads one column alone"


def has_task(columns: Fields) -> bool:
    return any(name in columns for name in (*QUERY_COLUMNS, *_LAST_RESORTS)) or bool(_query_cells(columns))


def task_from(columns: Fields, first_turn: bool = False, used: set[str] | None = None) -> tuple[Message, ...]:
    """`columns` has plain names. Those that go into the task are added to `used`."""
    used = set() if used is None else used
    cells = _query_cells(columns)
    if not cells and not has_task(columns):
        raise RowError("no_query", "the row has no query column, such as prompt or messages")
    messages, *others = [messages_from(cell, name, first_turn) for name, cell in (cells or {"": None}).items()]
    if any(other != messages for other in others):
        raise Unclear("unclear_query", f"{listing(cells)} could each be the query. Name one with --query-column")
    used.update(cells, ["input"] if "instruction" in cells and "input" in columns else [])
    if BESIDE_QUERY.isdisjoint(columns):
        return messages
    beside = {
        name: cell for name, cell in columns.items() if name in BESIDE_QUERY and name not in cells and _is_filled(cell)
    }
    if media := [name for name in _MEDIA if name in beside]:
        raise RowError("not_text", f"the task has {listing(media)}, and only text is supported; {_ALONE}")
    for name in (*_PASSAGES, *_HISTORY):
        if name in beside:
            if history := _history(beside[name], name):
                messages = _after(history, messages)
            elif not (isinstance(beside[name], str) and _says(messages, beside[name])):
                messages = _with(messages, _passages(beside[name], name))
            used.add(name)
    names, choices = _choices(beside)
    if choices and not _lists(messages, choices.values()):
        messages = _with(
            messages, ["\n".join(f"{label}. {text}" if label else text for label, text in choices.items())]
        )
    used.update(names)
    if first_turn:
        messages = messages_from(messages, "", first_turn)
    return with_system(messages, beside, used, is_chat=not cells.keys().isdisjoint(CONVERSATION_COLUMNS))


def with_system(messages: tuple[Message, ...], columns: Fields, used: set[str], is_chat: bool) -> tuple[Message, ...]:
    for name in _SYSTEM:
        cell = columns.get(name)
        # Beside plain text, `system` is as likely to name the model that answered.
        if _is_filled(cell) and (is_chat or name != "system" or not _MODEL_NAME.fullmatch(str(cell))):
            used.add(name)
            if messages[0].role != "system":  # a conversation's own outranks the row's
                return (Message("system", content_of({"content": cell}, 0)), *messages)
    return messages


def task_as_written(columns: Fields, first_turn: bool) -> tuple[Message, ...]:
    """All of a task that a derived id depends on. Run folders hold those ids, so this never changes."""
    cells = _query_cells(columns)
    name, cell = next(iter(cells.items()))
    messages = messages_from(cell, name, first_turn, as_written=True)
    system = columns.get("system_prompt") or (columns.get("system") if "messages" in cells else None)
    return with_system(messages, {"system_prompt": system}, set(), is_chat=True) if system else messages


def _query_cells(columns: Fields) -> dict[str, Any]:
    cells = {name: columns[name] for name in QUERY_COLUMNS if name in columns}
    cells = cells or {name: columns[name] for name in _LAST_RESORTS if name in columns}
    if not cells and (conversation := conversation_in(columns.get("context"))):  # HelpSteer3
        return {"context": conversation}
    cells = {name: cell for name, cell in cells.items() if not is_blank(cell)}
    if len(cells) > 1:  # `turns` may be a count
        cells = {name: cell for name, cell in cells.items() if not isinstance(cell, int | float)}
    if isinstance(cells.get("instruction"), str):
        # Alpaca and Dolly keep the material that an instruction is about in a second column.
        for name in ("input", "context"):
            if isinstance(material := columns.get(name), str) and not is_blank(material):
                cells["instruction"] += "\n\n" + material
                cells.pop(name, None)
    return cells


def _is_filled(cell: Any) -> bool:
    if isinstance(cell, Mapping):
        return not all(map(is_blank, cell.values()))
    return not (is_blank(cell) or cell is False or cell in ("[]", "{}"))


def _unpacked(cell: Any) -> Any:
    """A table holds a list as text."""
    try:
        return parse_cell(cell) if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")) else cell
    except RowError:
        return cell


def _history(cell: Any, name: str) -> list[Message]:
    """From messages, or from pairs of a question and its answer."""
    turns = _unpacked(cell)
    if name in _HISTORY and isinstance(turns, list) and all(isinstance(p, list | tuple) and len(p) == 2 for p in turns):
        turns = [{"role": role, "content": pair[n]} for pair in turns for n, role in enumerate(("user", "assistant"))]
    if not (conversation := conversation_in(turns)):
        return []
    return [*messages_from([*conversation, Message("user", "?")], "", first_turn=False)[:-1]]


def _after(history: list[Message], messages: tuple[Message, ...]) -> tuple[Message, ...]:
    if messages[: len(history)] == tuple(history):
        return messages
    system = messages[:1] if messages[0].role == "system" else ()
    rest = messages[len(system) :]
    return (*system, *history, *rest[history[-1] == rest[0] :])  # a history may end with the question itself


def _passages(cell: Any, name: str) -> list[str]:
    listed = _unpacked(cell)
    texts = []
    for item in listed if isinstance(listed, list) else [cell]:
        if isinstance(item, Mapping) and _is_filled(body := item.get("text") or item.get("content")):
            item = f"{item['title']}\n{body}" if item.get("title") else body
        if not isinstance(item, str):
            if isinstance(cell, str):
                return [cell]
            raise Unclear("unclear_query", f"{name!r} may be part of the task, and is not text; {_ALONE}")
        texts.append(item)
    return texts


def _choices(columns: Fields) -> tuple[list[str], dict[str, str]]:
    """The columns that hold the choices of a multiple-choice question, and each choice by its label."""
    for name in _CHOICES:
        cell = _unpacked(columns.get(name))
        if isinstance(cell, Mapping) and isinstance(cell.get("text"), list):  # ARC
            cell = dict(zip(cell.get("label") or ascii_uppercase, cell["text"], strict=False))
        elif isinstance(cell, list) and all(isinstance(item, Mapping) for item in cell):
            cell = {
                i.get("label") or i.get("key") or a: i.get("text", i.get("value")) for a, i in _labelled(cell).items()
            }
        elif isinstance(cell, list):
            cell = _labelled(cell)
        elif isinstance(cell, str):
            return [name], {"": cell}
        # Not a request's options, nor the choices in a provider's reply.
        is_labelled = isinstance(cell, Mapping) and all(len(str(label)) <= 3 for label in cell)
        if is_labelled and (found := {str(label): str(text) for label, text in cell.items() if not is_blank(text)}):
            return [name], found
    for lettered in _LETTERED:
        names = [name for name in lettered if name in columns]
        if names[:3] == [*lettered[:3]] or (names[:2] == [*lettered[:2]] and "_" in names[0]):
            return names, {name[-1].upper(): str(columns[name]) for name in names}
    return [], {}


def _labelled(items: list[Any]) -> dict[str, Any]:
    labels = ascii_uppercase if len(items) <= len(ascii_uppercase) else map(str, range(1, len(items) + 1))
    return dict(zip(labels, items, strict=False))


def _says(messages: tuple[Message, ...], text: str) -> bool:
    return any(text.strip() in message.content for message in messages)


def _lists(messages: tuple[Message, ...], choices: Iterable[str]) -> bool:
    """By whole words, since 1 is not in 10."""
    words = f" {' '.join(_WORD.findall(messages[-1].content))} "
    return all(_says(messages, text) and f" {' '.join(_WORD.findall(text))} " in words for text in choices)


def _with(messages: tuple[Message, ...], texts: list[str]) -> tuple[Message, ...]:
    """A finished prompt may hold its passage already."""
    added = [clean_text(text) for text in texts if not _says(messages, text)]
    return (*messages[:-1], Message("user", "\n\n".join([messages[-1].content, *added])))
