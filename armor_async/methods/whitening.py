"""Weights under which criteria that move together do not count twice."""

from collections.abc import Sequence

# A few answers give a singular covariance. With a tiny ridge, criteria that never vary would take all the weight.
RIDGE = 0.1


def whitened_weights(met: Sequence[Sequence[float]]) -> list[float]:
    """(Cov + ridge)^(-1/2) times a vector of ones, clipped at zero, with a mean of 1. One row an answer."""
    import numpy as np

    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(np.array(met, float).T, bias=True)))
    weights = (axes @ (axes.sum(axis=0) / np.sqrt(variances + RIDGE))).clip(0)
    return [round(float(weight), 3) for weight in weights / weights.mean()]
