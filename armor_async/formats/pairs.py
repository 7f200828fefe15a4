"""A row of a preference file: JudgeBench, RM-Bench, RewardBench, LLMBar, HH, or any with chosen and rejected."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from armor_async.formats.answers import answer_of, response_in_cell
from armor_async.formats.containers import read_rows
from armor_async.formats.fields import Fields, RowError, by_plain_name, is_blank
from armor_async.formats.messages import conversation_in, messages_from, role_of
from armor_async.formats.rows import BadRow, Row, content_id
from armor_async.formats.tasks import BESIDE_QUERY, TASK_COLUMNS, has_task, task_from, with_system
from armor_async.query import Failure, Message

_LABELLED = {
    ("response_a", "response_b"): {"a>b": 0, "b>a": 1, "a": 0, "b": 1},
    ("output_1", "output_2"): {"1": 0, "2": 1, "1.0": 0, "2.0": 1},
}
_COLUMNS = (*TASK_COLUMNS, "chosen", "rejected", *(name for names in _LABELLED for name in names), "label")
_PROMPTS = ("prompt", "question", "instruction", "query", "input")
_HH_TURN = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_MOST_RESPONSES = 32

Task = tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class PairRow:
    """`chosen` and `rejected` are answers, as `answer_of` gives them."""

    messages: Task
    chosen: tuple[str, ...]
    rejected: tuple[str, ...]


def read_pair_rows(
    sources: Sequence[str], reasoning: str = "auto", others: Sequence[str] = ()
) -> Iterator[tuple[Row | BadRow, PairRow | Failure]]:
    """`others` are any more columns that the caller reads."""
    for row in read_rows(sources, columns=_COLUMNS, others=(*BESIDE_QUERY, *others)):
        try:
            yield row, row.failure() if isinstance(row, BadRow) else _pair(row, reasoning)
        except ValueError as error:
            assert isinstance(row, Row)
            yield (
                row,
                Failure(content_id(repr(row.fields)), getattr(error, "reason", "bad_pair"), f"{row.where}: {error}"),
            )


def _pair(row: Row, reasoning: str) -> PairRow:
    columns = by_plain_name(row.fields)
    (history, chosen), (other, rejected) = (_side(columns[name], row.in_table) for name in _sides(columns))
    if history != other:
        raise RowError("bad_pair", "chosen and rejected continue different conversations")
    # Only these columns are passed on, so that no label or response can become part of the query.
    task = {name: columns[name] for name in (*TASK_COLUMNS, *BESIDE_QUERY) if name in columns}
    if not history and not has_task(task):
        history, chosen, rejected = _transcripts(chosen, rejected)
    if not task.keys().isdisjoint(_PROMPTS):
        task.pop("messages", None)  # UltraFeedback's is a copy of `chosen`
    messages = with_system(history, task, set(), is_chat=True) if history else task_from(task)
    return PairRow(messages, *(tuple(_answer(one, reasoning) for one in side) for side in (chosen, rejected)))


def _answer(response: Any, reasoning: str) -> str:
    """With the blanks around it, if they are all that would go: an eval's saved verdicts are found by this text."""
    answer = answer_of(response, reasoning)
    return response if isinstance(response, str) and response.strip() == answer else answer


def _sides(columns: Fields) -> tuple[str, str]:
    """The names of the better response's column, and the worse one's."""
    if "chosen" in columns and "rejected" in columns:
        return "chosen", "rejected"
    for names, labels in _LABELLED.items():
        if all(name in columns for name in names):
            better = labels.get("".join(str(columns.get("label")).lower().split()))
            if better is None:
                raise RowError("bad_label", f"the label should be {' or '.join(map(str.upper, list(labels)[:2]))}")
            return names[better], names[1 - better]
    raise RowError("no_pair", "a pair needs chosen and rejected, or the columns of JudgeBench or LLMBar")


def _side(cell: Any, in_table: bool) -> tuple[Task, list[Any]]:
    """The turns before the response, where the cell holds the whole conversation, and the responses."""
    cell = response_in_cell(cell) if in_table else cell
    if cell is None or (not isinstance(cell, str) and is_blank(cell)):
        raise RowError("bad_pair", "a response is missing")
    if not isinstance(cell, list):
        return (), [cell]
    if conversation_in(cell) and "user" in (roles := [role_of(item, n) for n, item in enumerate(cell, 1)]):
        if roles[-1] == "user":
            raise RowError("bad_pair", "a conversation should end with a reply from the assistant")
        return messages_from(cell, "", first_turn=False), [cell]
    if len(cell) > _MOST_RESPONSES and not isinstance(cell[0], Mapping):
        raise RowError("too_large", f"the row is over the limit of {_MOST_RESPONSES} responses a side")
    return (), [cell] if isinstance(cell[0], Mapping) else cell


def _transcripts(chosen: list[Any], rejected: list[Any]) -> tuple[Task, list[Any], list[Any]]:
    """Anthropic's HH writes each side as one text. A reply may itself hold "Human:", so the shared start decides."""
    one, other = chosen[0], rejected[0]
    if not (isinstance(one, str) and isinstance(other, str) and _HH_TURN.match(one)):
        return (), chosen, rejected
    turns = [
        turn for turn in _HH_TURN.finditer(one) if turn[1] == "Assistant" and other.startswith(one[: turn.end(1) + 1])
    ]
    if not turns:
        raise RowError("bad_pair", "chosen and rejected continue different conversations")
    parts = _HH_TURN.split(one[: turns[-1].start()])[1:]
    said = [{"role": role, "content": text} for role, text in zip(parts[::2], parts[1::2], strict=True)]
    start = turns[-1].end(1) + 1
    return messages_from(said, "", first_turn=False), [one[start:].lstrip()], [other[start:].lstrip()]
