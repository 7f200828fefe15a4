"""Preference accuracy, by each benchmark's own rule."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from operator import eq, gt, lt
from statistics import fmean

from armor_async.evaluation.benchmarks import CHAT_HARD_WEIGHTS, in_table_order
from armor_async.evaluation.intervals import Difference, Estimate, Observation, bootstrap, difference, mean, share

# Sums of weights such as 0.1 + 0.2 and 0.3 differ in the last place, and are still a tie.
_SAME_REWARD = 1e-9
# RM-Bench lists responses from plain to polished, so a comparison is hard when the chosen one is the plainer.
_DIFFICULTIES = {"hard": lt, "normal": eq, "easy": gt}


@dataclass(frozen=True, slots=True)
class Graded:
    """One row of a preference file under one method. A reward is None where there is an `error`."""

    method: str
    set: str
    subset: str
    query: str
    pair: str
    chosen: tuple[float | None, ...]
    rejected: tuple[float | None, ...]
    error: str | None = None

    @property
    def size(self) -> int:
        return len(self.chosen) * len(self.rejected)

    def margins(self) -> list[float]:
        return [a - b for a, b in product(self.chosen, self.rejected) if a is not None and b is not None]

    @property
    def correct(self) -> int:
        return sum(margin > _SAME_REWARD for margin in self.margins())

    @property
    def ties(self) -> int:
        return sum(abs(margin) <= _SAME_REWARD for margin in self.margins())


@dataclass(frozen=True, slots=True)
class SetAccuracy:
    """A line of `accuracy.jsonl`. `pairs` were graded; `errors` were not, and are in no other figure."""

    set: str
    method: str
    pairs: int
    accuracy: float | None
    ties: int
    errors: int
    correct: int
    queries: int
    low: float | None
    high: float | None


@dataclass(frozen=True, slots=True)
class Contrast:
    """`method` less `baseline`, on the pairs that both graded."""

    method: str
    baseline: str
    macro: Difference
    sets: dict[str, Difference]


def by_set(rows: Iterable[Graded]) -> dict[str, list[Graded]]:
    found: defaultdict[str, list[Graded]] = defaultdict(list)
    for row in rows:
        found[row.set].append(row)
    return {name: found[name] for name in in_table_order(set(found))}


def observed(rows: Iterable[Graded]) -> list[Observation]:
    """One for each row without an error. A subset of Chat-Hard has a fixed weight, which its rows share."""
    graded = [row for row in rows if not row.error]
    sizes = Counter(row.subset for row in graded)
    weights = {subset: CHAT_HARD_WEIGHTS.get(subset, size) / size for subset, size in sizes.items()}
    return [Observation(row.query, row.correct / row.size, weights[row.subset], row.set) for row in graded]


def set_accuracies(method: str, rows: Iterable[Graded]) -> list[SetAccuracy]:
    found = []
    for name, members in by_set(rows).items():
        graded, estimate = [row for row in members if not row.error], share(observed(members))
        found.append(
            SetAccuracy(
                set=name,
                method=method,
                pairs=sum(row.size for row in graded),
                accuracy=estimate.value,
                ties=sum(row.ties for row in graded),
                errors=sum(row.size for row in members if row.error),
                correct=sum(row.correct for row in graded),
                queries=estimate.queries,
                low=estimate.low,
                high=estimate.high,
            )
        )
    return found


def macro(rows: Iterable[Graded], sets: Sequence[str]) -> Estimate:
    """Has no value if a whole set is errors, as a mean of the others would not compare with another method's."""
    seen = observed(row for row in rows if row.set in sets)
    return bootstrap(seen) if {one.group for one in seen} == set(sets) else Estimate()


def suite_scores(rows: Iterable[Graded]) -> dict[str, float]:
    """The overall figures that JudgeBench and RM-Bench publish, over the sets that are there."""
    found: defaultdict[str, list[Observation]] = defaultdict(list)
    for row in rows:
        suite = row.set.rpartition("/")[0]
        if row.error:
            continue
        if suite in ("judgebench", "judgebench-claude"):
            found[suite].append(Observation(row.query, row.correct / row.size))
        elif suite == "rm-bench":
            found[suite].append(Observation(row.query, row.correct / row.size, group=row.set))
            cells = list(zip(product(range(3), repeat=2), row.margins(), strict=True))
            for level, relation in _DIFFICULTIES.items():
                right = fmean(margin > _SAME_REWARD for (i, j), margin in cells if relation(i, j))
                found[f"{suite} {level}"].append(Observation(row.query, right, group=row.set))
    return {name: score for name in sorted(found) if (score := mean(found[name])) is not None}


def contrasts(methods: Mapping[str, Sequence[Graded]], sets: Sequence[str]) -> list[Contrast]:
    """Each method against each that is listed before it."""
    found = []
    for baseline, method in combinations(methods, 2):
        before = {(row.set, row.pair): row for row in methods[baseline] if not row.error}
        after = [row for row in methods[method] if not row.error and (row.set, row.pair) in before]
        changes = [
            seen._replace(value=(row.correct - before[row.set, row.pair].correct) / row.size)
            for row, seen in zip(after, observed(after), strict=True)
        ]
        each = {name: difference([c for c in changes if c.group == name]) for name in by_set(after)}
        overall = difference([c for c in changes if c.group in sets] if each.keys() >= set(sets) else [])
        found.append(Contrast(method, baseline, overall, each))
    return found
