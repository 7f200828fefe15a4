"""95% intervals. The query is the unit, since all that is measured on one query shares its rubric."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import fsum, sqrt
from statistics import fmean
from typing import NamedTuple

RESAMPLES = 4000
_Z = 1.959964
_DRAWS_AT_ONCE = 2_000_000


class Observation(NamedTuple):
    query: str
    value: float
    weight: float = 1
    group: str = ""


@dataclass(frozen=True, slots=True)
class Estimate:
    """`value` is None with nothing observed, and the bounds with too little."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    queries: int = 0


def mean(observations: Iterable[Observation]) -> float | None:
    """The weighted mean within each group, then the plain mean over groups."""
    groups: defaultdict[str, list[Observation]] = defaultdict(list)
    for seen in observations:
        groups[seen.group].append(seen)
    means = [fsum(o.value * o.weight for o in group) / fsum(o.weight for o in group) for group in groups.values()]
    return fmean(means) if means else None


def share(observations: Sequence[Observation]) -> Estimate:
    """Wilson's interval, for one group of values from 0 to 1. Unlike a bootstrap, it does not collapse at 0 of 30."""
    if (value := mean(observations)) is None:
        return Estimate()
    weights: defaultdict[str, float] = defaultdict(float)
    for seen in observations:
        weights[seen.query] += seen.weight
    size = fsum(weights.values()) ** 2 / fsum(weight**2 for weight in weights.values())  # Kish's effective size
    centre = value + _Z**2 / (2 * size)
    margin = _Z * sqrt(max(0.0, value * (1 - value)) / size + _Z**2 / (4 * size**2))
    low, high = (min(1.0, max(0.0, round(end / (1 + _Z**2 / size), 12))) for end in (centre - margin, centre + margin))
    return Estimate(value, low, high, len(weights))


def bootstrap(observations: Sequence[Observation]) -> Estimate:
    """A percentile interval for `mean`, from resampling whole queries within each group."""
    import numpy as np

    ordered = sorted(observations, key=lambda seen: (seen.query, seen.group))
    queries = {query: row for row, query in enumerate(dict.fromkeys(seen.query for seen in ordered))}
    groups = {group: column for column, group in enumerate(sorted({seen.group for seen in ordered}))}
    sums = np.zeros((2, len(groups), len(queries)))
    for seen in ordered:
        column, row = groups[seen.group], queries[seen.query]
        sums[0, column, row] += seen.value * seen.weight
        sums[1, column, row] += seen.weight
    present = sums[1] > 0
    if not ordered or present.sum(axis=1).min() < 2:
        return Estimate(mean(ordered), queries=len(queries))

    random = np.random.default_rng(0)
    totals = np.zeros((RESAMPLES, 2, len(groups)))
    homes = present.argmax(axis=0)  # a query in two groups is drawn with the first, and counts in both
    for home in np.unique(homes):
        members = sums[:, :, homes == home].reshape(2 * len(groups), -1).T
        # Queries come out in few distinct ways, so it is enough to draw how often each way occurs.
        ways = Counter(map(tuple, members.tolist()))
        values, chances = np.array(list(ways)), np.array(list(ways.values())) / len(members)
        # Drawing n - 1 (Rao and Wu) undoes the bootstrap's understatement of variance in small groups.
        draws = max(1, len(members) - 1)
        for part in np.array_split(totals, min(RESAMPLES, 1 + RESAMPLES * len(ways) // _DRAWS_AT_ONCE)):
            times = random.multinomial(draws, chances, size=len(part)) * (len(members) / draws)
            part += np.einsum("rw,wv->rv", times, values).reshape(part.shape)
    with np.errstate(invalid="ignore"):
        low, high = np.quantile(np.nanmean(totals[:, 0] / totals[:, 1], axis=1), [0.025, 0.975])
    return Estimate(mean(ordered), round(float(low), 12), round(float(high), 12), len(queries))


@dataclass(frozen=True, slots=True)
class Difference:
    """`higher` and `lower` count the queries that differ. An interval that rests on a handful says little."""

    value: float | None
    low: float | None
    high: float | None
    queries: int
    higher: int
    lower: int


def difference(changes: Sequence[Observation]) -> Difference:
    """Each value is one side's result less the other's, on the same item."""
    by_query: defaultdict[str, float] = defaultdict(float)
    for change in changes:
        by_query[change.query] += change.value * change.weight
    totals = [round(total, 9) for total in by_query.values()]
    found = bootstrap(changes)
    higher, lower = sum(total > 0 for total in totals), sum(total < 0 for total in totals)
    return Difference(found.value, found.low, found.high, found.queries, higher, lower)
