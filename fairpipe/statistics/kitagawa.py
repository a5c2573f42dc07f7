"""The difference of two ratios of sums, split into the mix of strata and the rest.

Kitagawa's symmetric split (1955): where w is a stratum's share of a side's denominator and r its
ratio, the difference is Σ (w₁ − w₀)(r₁ + r₀)/2, the mix, plus Σ (r₁ − r₀)(w₁ + w₀)/2. Each
feature gets its Shapley value in the game where a set of features is worth the mix over its strata.
"""

from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Split:
    features: Floats
    """Each feature's part of the mix."""
    rest: float
    matched: float
    """The share of the denominators, in the mean of both sides, whose stratum has both."""


def split(numerators: Floats, denominators: Floats, *, extrapolate: bool = False) -> Split:
    """Side 1 less side 0. The arrays are (2, levels of the first feature, of the second, …).

    A stratum with one side only counts as mix. With `extrapolate`, its sides are taken to differ
    as those of the other strata do on average.
    """
    count = numerators.ndim - 1
    tops, bottoms = _with_totals(numerators), _with_totals(denominators)
    has_both = (bottoms != 0).all(0)
    weights = has_both * (bottoms[0] / bottoms[0].flat[-1] + bottoms[1] / bottoms[1].flat[-1]) / 2
    ratios = np.divide(tops, bottoms, out=np.zeros_like(tops), where=has_both)
    rest, matched = _by_set(weights * (ratios[1] - ratios[0])), _by_set(weights)
    if extrapolate:
        rest = np.divide(rest, matched, out=np.zeros_like(rest), where=matched > 0)

    parts = np.zeros(count)
    others = np.indices((2,) * (count - 1)).sum(0) if count else 0
    chances = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
    for axis in range(count):
        parts[axis] = (chances[others] * (rest.take(0, axis) - rest.take(1, axis))).sum()
    return Split(parts, float(rest.flat[-1]), float(matched.flat[-1]))


def _with_totals(sums: Floats) -> Floats:
    """With a level that ignores each feature, so that one array has the strata of all sets."""
    for axis in range(1, sums.ndim):
        sums = np.concatenate([sums, sums.sum(axis, keepdims=True)], axis)
    return sums


def _by_set(values: Floats) -> Floats:
    """The sum over each set's strata, at an index that has 1 for each feature in the set."""
    values = np.asarray(values)
    for axis in range(values.ndim):
        values = np.flip(np.add.reduceat(values, [0, values.shape[axis] - 1], axis), axis)
    return values
