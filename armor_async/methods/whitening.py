"""Weights under which criteria that move together do not count twice."""

from collections.abc import Sequence
from itertools import count
from operator import mul

# A few answers give a singular covariance. With a tiny ridge, criteria that never vary would take all the weight.
RIDGE = 0.1


def whitened_weights(passes: Sequence[Sequence[bool]]) -> list[float]:
    """(Cov + ridge)^(-1/2) times a vector of ones, clipped at zero, with a mean of 1. One row an answer."""
    columns = [[met - sum(column) / len(column) for met in column] for column in zip(*passes, strict=True)]
    covariance = [[sum(map(mul, one, other)) / len(passes) for other in columns] for one in columns]
    # No eigenvalue exceeds this scale, so the binomial series of (1 - x)^(-1/2) converges.
    scale = RIDGE + max(sum(map(abs, row)) for row in covariance)
    weights = term = [1.0] * len(columns)
    for n in count(1):
        pulled = (sum(map(mul, row, term)) + RIDGE * own for row, own in zip(covariance, term, strict=True))
        term = [(1 - 0.5 / n) * (own - pull / scale) for own, pull in zip(term, pulled, strict=True)]
        weights = [weight + step for weight, step in zip(weights, term, strict=True)]
        if max(map(abs, term)) < 1e-7:
            break
    clipped = [max(0.0, weight) for weight in weights]
    return [round(weight * len(clipped) / sum(clipped), 3) for weight in clipped]
