"""Where a gap between two groups sits: the cases without which it would be smaller.

That covers cases in which the groups are treated differently, and those which are treated badly
and are mostly of one group. A gap that is the same everywhere sits nowhere. The error rate is
divided among all segments that are tried.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from fairpipe.statistics.kitagawa import Floats

TOP, BOTTOM, TOP_TOP, TOP_BOTTOM, BOTTOM_BOTTOM, CASES = range(6)
"""The first axis of all sums: what cases add to the numerator and the denominator, the products of
the two, and their number. The second axis is the lower group and the higher."""

ALPHA = 0.01
MOST_SEGMENTS = 5
LEAST_PART = 0.1
"""Of the gap. In millions of rows, far less would be beyond chance and of no interest."""

Conditions = NDArray[np.bool_]
"""(conditions, levels of one feature)"""


@dataclass(frozen=True)
class Segment:
    conditions: tuple[tuple[int, int], ...]
    """Each a feature, and a row of its conditions."""
    contribution: float
    """By how much the gap shrinks without it, once the segments before it are gone."""
    sums: Floats
    evidence: float


def gap(sums: Floats) -> Floats:
    with np.errstate(all="ignore"):
        ratios = sums[TOP] / sums[BOTTOM]
    return np.asarray(ratios[1] - ratios[0])


def variance(sums: Floats) -> Floats:
    """Of the gap, by the delta method."""
    with np.errstate(all="ignore"):
        return np.asarray(_squares(sums, 1 / sums[BOTTOM], sums[TOP] / sums[BOTTOM] ** 2).sum(0))


def totals(sums: Floats, *kept: int) -> Floats:
    """Summed over all features but these."""
    return np.asarray(sums.sum(tuple(a for a in range(2, sums.ndim) if a - 2 not in kept)))


def find_segments(
    sums: Floats,
    conditions: Sequence[Conditions],
    *,
    least: float,
    alpha: float = ALPHA,
    inflation: float = 1.0,
) -> Iterator[Segment]:
    """Of one or two conditions. `least` cases must be inside, and as many of each group outside.

    `inflation` is the most by which dependence among cases multiplies a variance.
    """
    floor = LEAST_PART * float(gap(totals(sums)))
    for _ in range(MOST_SEGMENTS):
        whole = totals(sums)
        if not float(gap(whole)) >= max(floor, 2 * math.sqrt(inflation * float(variance(whole)))):
            return
        standing = _standing(sums, conditions, floor, least, alpha, inflation)
        if (best := max(standing, key=lambda each: each.evidence, default=None)) is None:
            return
        yield best
        sums = sums * ~_members(best, conditions, sums.ndim - 2)


def _standing(
    sums: Floats,
    conditions: Sequence[Conditions],
    floor: float,
    least: float,
    alpha: float,
    inflation: float,
) -> Iterator[Segment]:
    """The strongest of each feature, and of each pair of features."""
    whole, features = totals(sums), range(len(conditions))
    alone: dict[int, Floats] = {}
    searches = [[*combinations(features, depth)] for depth in (1, 2) if depth <= len(features)]
    for search in searches:
        tried = sum(math.prod(len(conditions[axis]) for axis in axes) for axes in search)
        critical = -ndtri(alpha / len(searches) / tried)
        for axes in search:
            inside = totals(sums, *axes)
            for axis in axes:
                inside = np.einsum("mgl...,cl->mg...c", inside, conditions[axis])
            around = whole.reshape(*whole.shape, *(1,) * len(axes))
            shrinks, z = _without(around, inside)
            stands = (z >= critical * inflation**0.5) & (shrinks >= floor)
            stands &= np.minimum(inside[CASES].sum(0), (around - inside)[CASES].min(0)) >= least
            if len(axes) == 1:
                alone[axes[0]] = shrinks
            else:
                # Else one condition could pick the group and the other the outcome, in a fair feed.
                stands &= np.minimum.outer(alone[axes[0]], alone[axes[1]]) >= shrinks / 2
            if stands.any():
                # A second condition has to earn its place, as the search among pairs is wider.
                evidence = np.where(stands, z**2 / inflation - critical**2, -np.inf)
                at = int(evidence.argmax())
                rows = map(int, np.unravel_index(at, evidence.shape))
                own = inside.reshape(*whole.shape, -1)[..., at]
                chosen = tuple(zip(axes, rows, strict=True))
                yield Segment(chosen, float(shrinks.flat[at]), own, float(evidence.flat[at]))


def _without(whole: Floats, inside: Floats) -> tuple[Floats, Floats]:
    """By how much the gap shrinks, and by how many standard errors."""
    outside = whole - inside
    with np.errstate(all="ignore"):
        on_top, on_bottom = 1 / whole[BOTTOM], whole[TOP] / whole[BOTTOM] ** 2
        # A few cases that are all alike would seem to be known exactly.
        share = inside[BOTTOM_BOTTOM] / whole[BOTTOM_BOTTOM]
        own = np.maximum(
            _squares(inside, on_top, on_bottom), share * _squares(whole, on_top, on_bottom)
        )
        on_top = on_top - 1 / outside[BOTTOM]
        on_bottom = on_bottom - outside[TOP] / outside[BOTTOM] ** 2
        shrinks = gap(whole) - gap(outside)
        return shrinks, shrinks / np.sqrt((own + _squares(outside, on_top, on_bottom)).sum(0))


def _squares(sums: Floats, on_top: Floats, on_bottom: Floats) -> Floats:
    """Σ (on_top · top − on_bottom · bottom)² over the cases."""
    crossed = 2 * on_top * on_bottom * sums[TOP_BOTTOM]
    squares = on_top**2 * sums[TOP_TOP] - crossed + on_bottom**2 * sums[BOTTOM_BOTTOM]
    return np.asarray(squares.clip(0))


def _members(segment: Segment, conditions: Sequence[Conditions], features: int) -> Conditions:
    inside = np.ones((1,) * features, bool)
    for axis, row in segment.conditions:
        inside = inside & conditions[axis][row].reshape(-1, *(1,) * (features - axis - 1))
    return inside
