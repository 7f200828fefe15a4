"""Preference pairs, sorted into their benchmarks' sets and sampled by query."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import orjson

from armor_async.errors import ConfigError
from armor_async.evaluation import benchmarks
from armor_async.evaluation.naming import name_of, spread, unused
from armor_async.formats import BadRow, Row
from armor_async.formats.fields import listing
from armor_async.formats.ids import query_key
from armor_async.formats.pairs import PairRow, read_pair_rows
from armor_async.query import Failure, Message

_Read = tuple[Row | BadRow, PairRow | Failure]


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


def read_pairs(
    sources: Sequence[str], sample: int | None = None, seed: int = 0, reasoning: str = "auto"
) -> Preferences:
    found = Preferences()
    files: defaultdict[str, list[_Read]] = defaultdict(list)
    for row, read in read_pair_rows(sources, reasoning, ("source", "response_model", "subset", "domain")):
        files[row.file].append((row, read))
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


def _pairs_in(rows: Sequence[_Read], name: str, found: Preferences) -> list[Pair]:
    failures = [read for _, read in rows if isinstance(read, Failure)]
    pairs = [
        Pair(*_set_of(row, read, name), read.messages, read.chosen, read.rejected)
        for row, read in rows
        if isinstance(row, Row) and isinstance(read, PairRow)
    ]
    if not pairs:
        columns = listing((*first.fields, *first.unread)) if isinstance(first := rows[0][0], Row) else ""
        raise ConfigError(f"{failures[0].detail}. Columns: {columns}" if columns else failures[0].detail)
    found.failures += failures
    kept = [pair for pair in pairs if pair.subset not in benchmarks.OTHER_REWARDBENCH_SUBSETS]
    if left_out := len(pairs) - len(kept):
        found.notes.append(f"{left_out:,} RewardBench rows outside Chat-Hard were left out.")
    return kept


def _set_of(row: Row, pair: PairRow, name: str) -> tuple[str, str]:
    """The pair's set and subset. `name` is its file's."""

    def word(column: str) -> str:
        return str(row.get(column) or "").strip()

    if row.get("chosen") is None:
        if row.get("response_a") is None:
            return f"llmbar/{name.lower()}", ""
        return benchmarks.judgebench_set(word("source"), word("response_model")) or name, ""
    subset = word("subset")
    if len(pair.chosen) == len(pair.rejected) == 3:
        return benchmarks.rm_bench_set(word("domain"), name, subset) or name, ""
    if subset in benchmarks.CHAT_HARD_WEIGHTS or subset in benchmarks.OTHER_REWARDBENCH_SUBSETS:
        return benchmarks.CHAT_HARD, subset
    return name, ""
