"""A run's figures by round and role, as plain values. Round 0 is the initial rubric."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, get_args

import orjson

from armor_async.errors import ConfigError
from armor_async.methods.evolution import Outcome
from armor_async.settings import ROLE_KINDS
from armor_async.store.ledger import Entry, Spend
from armor_async.store.opening import Journals, of_rubrics, reading_all

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


@dataclass(slots=True)
class Use(Spend):
    """Seconds are summed over calls, so they exceed the clock's. The wait is for a quota, a free slot or the cap.

    `wall_seconds` is summed over queries, and counts a query's calls side by side once.
    """

    model_seconds: float = 0.0
    quota_wait_seconds: float = 0.0
    wall_seconds: float = 0.0

    @classmethod
    def of(cls, sums: Iterable[tuple[Entry, int]]) -> Self:
        use = cls()
        for entry, calls in sums:
            use.add(entry, calls)
            use.wall_seconds += entry.sent_at
            use.model_seconds += entry.seconds
            use.quota_wait_seconds += entry.waited
        return use


@dataclass(frozen=True, slots=True)
class RoundFigures:
    """`evolving` counts the finished queries that played this round. `mean_criteria` is over all of them, after it."""

    round: int
    evolving: int
    evolving_share: float | None
    mean_criteria: float | None
    outcomes: dict[str, int]
    total: Use
    roles: dict[str, Use]


@dataclass(frozen=True, slots=True)
class Figures:
    """`queries` counts the finished ones. Use covers every call paid for, those of failed queries included."""

    queries: int
    total: Use
    roles: dict[str, Use]
    models: dict[str, Use]
    rounds: list[RoundFigures]


def read_figures(root: Path) -> Figures:
    """For the folder of a run, with or without shards. `dataclasses.asdict` makes it JSON."""
    with reading_all(root) as journals:
        if not journals:
            raise ConfigError(f"{root} has no journal. Is it the --out folder of a run?")
        return figures_of(journals)


def figures_of(journals: Journals) -> Figures:
    sums = [item for journal in journals.values() for item in journal.sums()]
    # As sums of no calls, with the time in place of `sent_at`.
    clocks = (row for journal in journals.values() for row in journal.wall_seconds())
    sums += [(Entry(0, round, role, model, "", True, 0.0, seconds, 0), 0) for round, role, model, seconds in clocks]
    sums.sort(key=lambda item: (_place(item[0].role), item[0].role))
    queries, outcomes, growth = _played(line for journal in of_rubrics(journals).values() for line in journal.records())
    rounds, criteria = [], 0
    for number in range(max([*outcomes, *growth, *(entry.round for entry, _ in sums)], default=-1) + 1):
        own = [item for item in sums if item[0].round == number]
        evolving = outcomes[number].total() if number else queries
        criteria += growth[number]
        share, mean = (evolving / queries, criteria / queries) if queries else (None, None)
        counts: dict[str, int] = {outcome: outcomes[number][outcome] for outcome in OUTCOMES}
        rounds.append(RoundFigures(number, evolving, share, mean, counts, Use.of(own), _by("role", own)))
    return Figures(queries, Use.of(sums), _by("role", sums), _by("model", sums), rounds)


def _place(role: str) -> int:
    return next((place for place, kind in enumerate(ROLE_KINDS) if role.endswith(kind)), len(ROLE_KINDS))


def _by(field: str, sums: Iterable[tuple[Entry, int]]) -> dict[str, Use]:
    groups = defaultdict(list)
    for item in sums:
        groups[getattr(item[0], field)].append(item)
    return {name: Use.of(group) for name, group in groups.items()}


def _played(records: Iterable[bytes]) -> tuple[int, defaultdict[int, Counter[str]], Counter[int]]:
    """The number of queries, then for each round its outcomes and the criteria that it added."""
    queries = 0
    outcomes: defaultdict[int, Counter[str]] = defaultdict(Counter)
    growth: Counter[int] = Counter()
    for record in map(orjson.loads, records):
        queries += 1
        growth[0] += (size := len(record["initial_criteria"]))
        for number, played in enumerate(record["rounds"], 1):
            outcomes[number][played["outcome"]] += 1
            growth[number] += played["criteria_count"] - size
            size = played["criteria_count"]
    return queries, outcomes, growth
