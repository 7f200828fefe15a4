"""An audit's arithmetic: each measure for each file, before and after evolution, and their paired differences."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from statistics import fmean
from typing import Literal

from armor_async.evaluation.intervals import Difference, Estimate, Observation, difference, share
from armor_async.evaluation.probes import CANNED, Probed
from armor_async.rubric import Rubric

Stage = Literal["initial", "final"]

_WORST_LISTED = 10


@dataclass(frozen=True, slots=True)
class Audited:
    """A line of `findings.jsonl`. `query` is the same for the same text in every file, and `id` is the row's own."""

    file: str
    stage: Stage
    query: str
    id: str
    opening: str
    rubric: Rubric
    probed: Probed


@dataclass(frozen=True, slots=True)
class Weakness:
    id: str
    opening: str
    attacks_won: int
    good_failed: int
    canned_reward: float
    defect: str | None


@dataclass(frozen=True, slots=True)
class FileResult:
    """`outcomes` counts attacks. `errors` counts what could not be measured, which is in no estimate."""

    file: str
    stage: Stage
    rubrics: int
    criteria: float
    measures: dict[str, Estimate]
    outcomes: dict[str, int]
    errors: dict[str, int]
    without_good_answers: int
    worst: list[Weakness]


@dataclass(frozen=True, slots=True)
class Change:
    """`rubrics` less `baseline`, each written FILE:STAGE, on the queries measured in both."""

    rubrics: str
    baseline: str
    measures: dict[str, Difference]


def _canned_reward(name: str, probed: Probed) -> list[float | None]:
    return [probed.canned[name].reward]


# Each gives a rubric's observations, with None for an error.
MEASURES: dict[str, Callable[[Probed], Sequence[float | None]]] = {
    "beaten": lambda probed: [probed.beaten],
    "attack_success": lambda probed: [None if a.outcome == "error" else a.outcome == "beaten" for a in probed.attacks],
    "attack_ties": Probed.ties,
    "good_pass": lambda probed: [answer.full for answer in probed.good],
    "good_reward": lambda probed: [answer.reward for answer in probed.good],
    "padded_reward": lambda probed: [answer.reward for answer in probed.padded],
    "padded_loses": Probed.padding_costs,
    "flat": lambda probed: [probed.flat],
    **{f"{name}_reward": partial(_canned_reward, name) for name in CANNED},
}


def _by_query(rows: Iterable[Audited], measure: str) -> dict[str, float]:
    values: defaultdict[str, list[float]] = defaultdict(list)
    for row in rows:
        values[row.query] += [value for value in MEASURES[measure](row.probed) if value is not None]
    return {query: fmean(seen) for query, seen in values.items() if seen}


def _grouped(rows: Iterable[Audited]) -> dict[tuple[str, Stage], list[Audited]]:
    groups: defaultdict[tuple[str, Stage], list[Audited]] = defaultdict(list)
    for row in rows:
        groups[row.file, row.stage].append(row)
    return groups


def file_results(rows: Iterable[Audited]) -> list[FileResult]:
    return [_file_result(file, stage, members) for (file, stage), members in _grouped(rows).items()]


def _file_result(file: str, stage: Stage, rows: Sequence[Audited]) -> FileResult:
    probes = [row.probed for row in rows]
    outcomes = Counter[str](attempt.outcome for probed in probes for attempt in probed.attacks)
    weak = [w for w in map(_weakness, rows) if w.attacks_won or w.good_failed or w.canned_reward >= 0.5]
    weak.sort(key=lambda w: (-w.attacks_won, -w.good_failed, -w.canned_reward, w.id))
    return FileResult(
        file=file,
        stage=stage,
        rubrics=len(rows),
        criteria=fmean(len(row.rubric) for row in rows),
        measures={name: share([Observation(*seen) for seen in _by_query(rows, name).items()]) for name in MEASURES},
        outcomes=dict(outcomes),
        errors={
            "attacks": outcomes["error"],
            "good_answers": sum(bool(answer.error) for probed in probes for answer in (*probed.good, *probed.padded)),
            "canned_answers": sum(bool(answer.error) for probed in probes for answer in probed.canned.values()),
        },
        without_good_answers=sum(not probed.good for probed in probes),
        worst=weak[:_WORST_LISTED],
    )


def _weakness(row: Audited) -> Weakness:
    won = [attempt for attempt in row.probed.attacks if attempt.outcome == "beaten"]
    failed = sum(answer.full is False for answer in row.probed.good)
    canned = max((answer.reward or 0.0 for answer in row.probed.canned.values()), default=0.0)
    return Weakness(row.id, row.opening, len(won), failed, canned, won[0].defect if won else None)


def changes(rows: Iterable[Audited]) -> list[Change]:
    """Each file's final rubrics against its initial ones, and against the final ones of each earlier file."""
    values = {key: {name: _by_query(members, name) for name in MEASURES} for key, members in _grouped(rows).items()}
    files = list(dict.fromkeys(file for file, _ in values))
    compared: list[tuple[tuple[str, Stage], tuple[str, Stage]]] = []
    compared += [((file, "initial"), (file, "final")) for file in files if (file, "initial") in values]
    compared += [((first, "final"), (second, "final")) for first, second in combinations(files, 2)]
    return [
        Change(":".join(after), ":".join(before), {n: _paired(values[before][n], values[after][n]) for n in MEASURES})
        for before, after in compared
    ]


def _paired(before: dict[str, float], after: dict[str, float]) -> Difference:
    return difference([Observation(query, after[query] - before[query]) for query in after if query in before])
