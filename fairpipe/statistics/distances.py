"""Distances between two weighted distributions. NumPy and SciPy load where they are used."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from torch import Tensor

from fairpipe.base.errors import InputError


def total_variation(
    p_weights: Sequence[Fraction | float] | Tensor, q_weights: Sequence[Fraction | float] | Tensor
) -> Fraction | float:
    """Half the summed differences of two distributions, given as weights of the same values.

    Exact for whole numbers and fractions, and NaN if either side weighs nothing.
    """
    p, q = _listed(p_weights), _listed(q_weights)
    if len(p) != len(q):
        raise InputError(f"tv needs two weights for each value, but got {len(p)} and {len(q)}")
    if not all(0 <= weight < math.inf for weight in (*p, *q)):
        raise InputError("tv needs weights that are finite and not negative")
    if not any(p) or not any(q):
        return math.nan
    if any(isinstance(weight, float) for weight in (*p, *q)):
        p_sum, q_sum = math.fsum(p), math.fsum(q)
        return min(
            1.0, math.fsum(abs(a / p_sum - b / q_sum) for a, b in zip(p, q, strict=True)) / 2
        )
    p_total, q_total = sum(p), sum(q)
    apart = sum(abs(a * q_total - b * p_total) for a, b in zip(p, q, strict=True))
    return Fraction(apart, 2 * p_total * q_total)


def infinity_wasserstein(x: Tensor, x_weights: Tensor, y: Tensor, y_weights: Tensor) -> float:
    """The least possible longest move in a transport of points `x` (N, D) onto points `y` (M, D).

    NaN if either side weighs nothing. Whole weights are matched exactly; with others, shares
    within 1e-12 count as equal. With D > 1, more than `transport.MAX_PAIRS` pairs of distinct
    points are refused.
    """
    from fairpipe.statistics import transport

    if x.ndim != 2 or y.ndim != 2 or not 0 < x.shape[1] == y.shape[1]:
        shapes = f"{tuple(x.shape)} and {tuple(y.shape)}"
        raise InputError(f"winf needs points of shapes (N, D) and (M, D), not {shapes}")
    sides = [_carrying(x, x_weights), _carrying(y, y_weights)]
    if any(len(points) == 0 for points, _ in sides):
        return math.nan
    arrays = [tensor.detach().cpu().double().numpy() for side in sides for tensor in side]
    return transport.longest_move(*arrays)


def _listed(weights: Sequence[Fraction | float] | Tensor) -> list[Any]:
    return weights.tolist() if isinstance(weights, Tensor) else list(weights)


def _carrying(points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The points that have any weight to move."""
    if weights.shape != (len(points),):
        found = tuple(weights.shape)
        raise InputError(f"winf needs weights of shape ({len(points)},), not {found}")
    if not (weights.isfinite() & (weights >= 0)).all():
        raise InputError("winf needs weights that are finite and not negative")
    if not weights.all():
        points, weights = points[weights > 0], weights[weights > 0]
    if not points.isfinite().all():
        raise InputError("winf needs finite values; filter out the rows with infinite ones")
    return points, weights
