"""Preference files: JudgeBench, RM-Bench, RewardBench, LLMBar, and any with prompt, chosen and rejected."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import orjson

from armor_async.errors import ConfigError
from armor_async.evaluation import benchmarks
from armor_async.evaluation.naming import name_of, query_key, spread, unused
from armor_async.formats import BadRow, Row, read_rows, to_query
from armor_async.formats.fields import RowError, by_plain_name, is_blank, listing
from armor_async.formats.messages import content_of, messages_from
from armor_async.formats.rows import content_id
from armor_async.query import Failure, Message

_PROMPTS = ("prompt", "question", "instruction", "query", "input", "context", "system", "system_prompt")
_LABELLED = {
    ("response_a", "response_b"): {"a>b": 0, "b>a": 1, "a": 0, "b": 1},
    ("output_1", "output_2"): {"1": 0, "2": 1, "1.0": 0, "2.0": 1},
}
_COLUMNS = (
    *_PROMPTS,
    *("messages", "chosen", "rejected", "response_a", "response_b", "output_1", "output_2", "label"),
    *("source", "response_model", "subset", "domain"),
)
_MOST_RESPONSES = 32


@dataclass(frozen=True, slots=True)
class Pair:
    """Every chosen response should outscore every rejected one. RM-Bench has three of each, and the rest one."""

    set: str
    subset: str
    messages: tuple[Message, ...]
    chosen: tuple[str, ...]
    rejected: tuple[str, ...]

    def digest(self) -> str:
        return sha256(orjson.dumps([query_key(self.messages), self.chosen, self.rejected])).hexdigest()[:16]


@dataclass(slots=True)
class Preferences:
    """`by_query` takes the sets in turn, so that a run that stops early has some of each."""

    by_query: dict[str, list[Pair]] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_pairs(sources: Sequence[str], sample: int | None = None, seed: int = 0) -> Preferences:
    found = Preferences()
    files: defaultdict[str, list[Row | BadRow]] = defaultdict(list)
    for row in read_rows(sources, columns=_COLUMNS):
        files[row.file].append(row)
    names: list[str] = []
    by_query: defaultdict[str, list[Pair]] = defaultdict(list)
    by_set: defaultdict[str, list[str]] = defaultdict(list)
    for file, rows in files.items():
        names.append(unused(name_of(file), names))
        for pair in _pairs_in(rows, names[-1], found):
            by_query[key := query_key(pair.messages)].append(pair)
            by_set[pair.set].append(key)
    if not by_query:
        raise ConfigError(" ".join([f"There are no pairs in {', '.join(sources)}.", *found.notes]))
    found.by_query = {key: by_query[key] for key in spread(map(by_set.__getitem__, sorted(by_set)), sample, seed)}
    return found


def _pairs_in(rows: Sequence[Row | BadRow], name: str, found: Preferences) -> list[Pair]:
    pairs, failures = [], []
    for row in rows:
        if isinstance(row, BadRow):
            failures.append(Failure(row.digest, row.reason, f"{row.where}: {row.detail}"))
            continue
        try:
            pairs.append(_pair(by_plain_name(row.fields), name))
        except RowError as error:
            failures.append(Failure(content_id(repr(row.fields)), error.reason, f"{row.where}: {error}"))
    if not pairs:
        columns = listing(column for row in rows[:1] if isinstance(row, Row) for column in (*row.fields, *row.unread))
        raise ConfigError(f"{failures[0].detail}. Columns: {columns}" if columns else failures[0].detail)
    found.failures += failures
    kept = [pair for pair in pairs if pair.subset not in benchmarks.OTHER_REWARDBENCH_SUBSETS]
    if left_out := len(pairs) - len(kept):
        found.notes.append(f"{left_out:,} RewardBench rows outside Chat-Hard were left out.")
    return kept


def _pair(row: Mapping[str, Any], name: str) -> Pair:
    if "chosen" in row and "rejected" in row:
        return _ranked(row, name)
    for columns, labels in _LABELLED.items():
        if all(column in row for column in columns):
            better = labels.get("".join(str(row.get("label")).lower().split()))
            if better is None:
                raise RowError("bad_label", f"the label should be {' or '.join(map(str.upper, list(labels)[:2]))}")
            if "output_1" in columns:
                name = f"llmbar/{name.lower()}"
            else:
                name = benchmarks.judgebench_set(_word(row, "source"), _word(row, "response_model")) or name
            chosen, rejected = (_responses(row[columns[side]]) for side in (better, 1 - better))
            return Pair(name, "", _prompt(row), chosen, rejected)
    raise RowError("no_pair", "a pair needs chosen and rejected, or the columns of JudgeBench or LLMBar")


def _ranked(row: Mapping[str, Any], name: str) -> Pair:
    chosen, rejected, subset = _responses(row["chosen"]), _responses(row["rejected"]), _word(row, "subset")
    history = _history(row["chosen"])
    if history != _history(row["rejected"]):
        raise RowError("bad_pair", "chosen and rejected continue different conversations")
    messages = history or _prompt(row)
    if len(chosen) == len(rejected) == 3:
        return Pair(benchmarks.rm_bench_set(_word(row, "domain"), name, subset) or name, "", messages, chosen, rejected)
    if subset in benchmarks.CHAT_HARD_WEIGHTS or subset in benchmarks.OTHER_REWARDBENCH_SUBSETS:
        return Pair(benchmarks.CHAT_HARD, subset, messages, chosen, rejected)
    return Pair(name, "", messages, chosen, rejected)


def _word(row: Mapping[str, Any], column: str) -> str:
    return str(row.get(column) or "").strip()


def _prompt(row: Mapping[str, Any]) -> tuple[Message, ...]:
    # Only these columns are passed on, so that no label or response can become part of the query.
    cells = {column: row[column] for column in _PROMPTS if column in row}
    if cells.keys().isdisjoint(_PROMPTS[:5]) and "messages" in row:
        cells["messages"] = row["messages"]
    return to_query(cells, from_rubrics=False).messages


def _is_conversation(cell: Any) -> bool:
    return isinstance(cell, list) and bool(cell) and all(isinstance(item, Mapping) for item in cell)


def _history(cell: Any) -> tuple[Message, ...]:
    """The turns before the response, where the cell holds the whole conversation."""
    return messages_from(cell, "", first_turn=False) if _is_conversation(cell) and len(cell) > 1 else ()


def _responses(cell: Any) -> tuple[str, ...]:
    if isinstance(cell, Mapping):
        cell = [cell]
    if _is_conversation(cell):
        if len(_history(cell)) != len(cell) - 1 or cell[-1].get("role") == "user":
            raise RowError("bad_pair", "a conversation should end with one reply from the assistant")
        return (content_of(cell[-1], len(cell)),)
    texts = cell if isinstance(cell, list) else [cell]
    if not texts or not all(isinstance(text, str) for text in texts):
        problem = "is missing" if is_blank(cell) else "should be text, a list of texts or a conversation"
        raise RowError("bad_pair", f"a response {problem}")
    if len(texts) > _MOST_RESPONSES:
        raise RowError("too_large", f"the row is over the limit of {_MOST_RESPONSES} responses a side")
    return tuple(texts)
