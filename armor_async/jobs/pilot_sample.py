"""A random sample that speaks for a whole input, however skewed its lengths.

Priority sampling (Duffield, Lund and Thorup) draws each query with a chance in proportion to its likely cost, in one
pass. The ratio estimator then scales what the sample used by what is known of the whole: its count and its length.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from math import exp, fsum, sqrt
from typing import NamedTuple

from armor_async.query import Failure, Query

# A call's instructions and reply cost about as much as this many bytes of query. A wrong guess only widens the range.
_OVERHEAD_BYTES = 6000
_Z = 1.96


class Range(NamedTuple):
    value: float
    low: float
    high: float


def size_of(query: Query) -> int:
    return _OVERHEAD_BYTES + sum(len(message.content.encode()) for message in query.messages)


@dataclass(frozen=True, slots=True)
class Sample:
    """Each of `queries` stands for `weights` queries of the `population`."""

    queries: list[Query]
    weights: list[float]
    population: int
    population_size: int
    unreadable: int

    def total(self, values: Sequence[float], *, by_length: bool) -> Range:
        """The population's sum, with a 95% interval, from a value for each sampled query."""
        sizes = [size_of(query) if by_length else 1 for query in self.queries]
        rows = list(zip(self.weights, values, sizes, strict=True))
        scale = (self.population_size if by_length else self.population) / fsum(w * size for w, _, size in rows)
        total = scale * fsum(w * value for w, value, _ in rows)
        if not total:
            return Range(0, 0, 0)
        ratio = total / (self.population_size if by_length else self.population)
        free = max(1, sum(weight > 1 for weight in self.weights) - 1)
        variance = fsum(w * (w - 1) * (value - ratio * size) ** 2 for w, value, size in rows) * (free + 1) / free
        student = _Z + 2.4 / free + 3 / free**2
        # Costs are skewed, so the interval is symmetric in their logarithm.
        spread = exp(student * scale * sqrt(variance) / total)
        return Range(total, total / spread, total * spread)


def draw(rows: Iterable[Query | Failure], count: int, seed: int) -> Sample:
    """With the same seed, a smaller sample lies within a larger one."""
    population = population_size = unreadable = 0

    def ranked() -> Iterator[tuple[float, int, Query]]:
        nonlocal population, population_size, unreadable
        for row in rows:
            if isinstance(row, Failure):
                unreadable += 1
                continue
            population += 1
            population_size += (size := size_of(row))
            luck = int.from_bytes(blake2b(f"{seed}:{row.id}".encode(), digest_size=8, person=b"pilot").digest())
            yield luck / 2**64 / size, population, row

    lowest = heapq.nsmallest(count + 1, ranked())
    queries = [query for _, _, query in lowest[:count]]
    if len(lowest) <= count:
        weights = [1.0] * len(queries)
    else:
        weights = [max(1.0, 1 / (lowest[count][0] * size_of(query))) for query in queries]
    return Sample(queries, weights, population, population_size, unreadable)
