"""The logistic regression of outcomes on the log odds of their risks, in all groups at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_MOST_STEPS, _SETTLED = 100, 1e-9


class Fit(NamedTuple):
    values: Floats
    """For each group; NaN where no finite value fits best."""
    pulls: Floats
    """How far each row moves its group's value, for a unit of its weight."""


def recalibrate(
    log_odds: Floats,
    label: Floats,
    weight: Floats,
    group: NDArray[np.intp],
    groups: int,
    *,
    has_slope: bool,
) -> Fit:
    """The slope, or the intercept with the slope held at 1, by Newton's method."""
    from scipy.special import expit

    def total(values: Floats) -> Floats:
        return np.bincount(group, values, groups).astype(np.float64)

    def loss(line: Floats) -> Floats:
        return total(weight * np.logaddexp(0, (1 - 2 * label) * line))

    exists = _has_maximum(log_odds, label, group, groups, has_slope)
    with np.errstate(all="ignore"):
        rate = np.where(exists, total(weight * label) / total(weight), np.nan)
        value = start = np.log(rate / (1 - rate))
        if has_slope:
            value, line = 0 * start, start[group]
        else:
            value = start - total(weight * log_odds) / total(weight)
            line = log_odds + value[group]
        before = loss(line)
        for _ in range(_MOST_STEPS):
            risk = expit(line)
            spread, residual = weight * risk * (1 - risk), label - risk
            # About its weighted mean, the slope's step does not depend on the intercept's.
            x = log_odds - (total(spread * log_odds) / total(spread))[group] if has_slope else 1.0
            information = total(spread * x * x)
            step = total(weight * residual * x) / information
            shift = total(weight * residual) / total(spread) * has_slope
            is_moving = np.abs(step) + np.abs(shift) > _SETTLED * (1 + np.abs(value))
            if not is_moving.any():
                break
            move, share = shift[group] + step[group] * x, np.ones(groups)
            while (
                is_worse := (after := loss(line + share[group] * move)) > before * 1.000001
            ).any():
                share[is_worse] /= 2
            value, line, before = value + share * step, line + share[group] * move, after
        value = np.where(is_moving | ~np.isfinite(step), np.nan, value)
        return Fit(value, residual * x / information[group])


def _has_maximum(
    log_odds: Floats, label: Floats, group: NDArray[np.intp], groups: int, has_slope: bool
) -> NDArray[np.bool_]:
    """Both classes must be there; for a slope, each must outscore the other somewhere."""
    low, high = np.full((2, groups), np.inf), np.full((2, groups), -np.inf)
    place = label.astype(np.intp) * groups + group
    np.minimum.at(low.ravel(), place, log_odds)
    np.maximum.at(high.ravel(), place, log_odds)
    return np.asarray((low < high[::-1] if has_slope else np.isfinite(low)).all(0))
