"""Limits for the worst comparison of groups whose values come from one fit, and so err together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fairpipe.statistics.estimates import FEWEST_ROWS_FOR_A_MEAN, critical_z
from fairpipe.statistics.paired import score_margin
from fairpipe.statistics.pairwise import Direction

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Ends = tuple[Floats, Floats]
PairLimits = Callable[[Indices, Indices, float], Ends]
"""For the groups on top and below, and a tail: limits of a comparison that is worse if larger."""

_FEWEST_UNITS = 2.5
# The skewness that the limits of any mean allow for.
_SKEWNESS = 3.0


def ordered_pairs(count: int, reference: int | None, direction: Direction) -> Indices:
    """(2, pairs): the groups that must not be much higher, and those that they meet."""
    everyone = np.arange(count)
    if reference is None:
        return np.stack(np.nonzero(everyone[:, None] != everyone))
    below = np.stack([np.full(count - 1, reference), np.delete(everyone, reference)])
    return np.hstack(
        {"below": [below], "above": [below[::-1]], None: [below, below[::-1]]}[direction]
    )


def worst_limits(
    of_pairs: PairLimits, count: int, alpha: float, reference: int | None, direction: Direction
) -> tuple[float, float]:
    """As in `pairwise`, any pair may show a disparity, so they share the lower limit's tail."""
    top, bottom = ordered_pairs(count, reference, direction)
    with np.errstate(all="ignore"):
        low = of_pairs(top, bottom, alpha / 2 / (1 if count == 2 else len(top)))[0]
        high = of_pairs(top, bottom, alpha / 2)[1]
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    return float(low.max()), float(high.max())


class Sampling(NamedTuple):
    """Each row stands for cases that are alike."""

    weight: Floats
    squared_weight: Floats
    cluster: Indices | None

    def by_cluster(self, columns: Floats) -> Floats:
        assert self.cluster is not None
        return np.stack([np.bincount(self.cluster, self.weight * c) for c in columns.T], axis=1)

    def covariance(self, pulls: Floats, *, is_clustered: bool) -> Floats:
        """The sandwich, from how far a unit of each row's weight moves each value."""
        if is_clustered:
            sums = self.by_cluster(pulls)
            return sums.T @ sums
        return (pulls.T * self.squared_weight) @ pulls


@dataclass(frozen=True, eq=False)
class Joint:
    values: Floats
    covariance: Floats
    units: Floats
    """How many independent rows or clusters of like weight each value rests on."""
    step: Floats
    """How far one more of them may move it; NaN where they set no limit."""
    of_outcomes: Floats
    """The part of each variance that few outcomes may understate."""

    @staticmethod
    def of(
        values: Floats,
        levers: Floats,
        residuals: Floats,
        rows: Sampling,
        is_share: bool,
        of_mix: Floats | None = None,
    ) -> "Joint":
        """A lever is how far a row's outcome moves a value, for a unit of the row's weight.
        `of_mix` is how far the row moves it by being among those that are averaged over."""
        reach = np.abs(levers) * (rows.squared_weight / rows.weight)[:, None]
        cases, pulls = rows.weight**2 / rows.squared_weight, levers * residuals
        squares = cases @ reach**2
        step, units = cases @ reach**3 / squares, squares**2 / (cases @ reach**4)
        is_sound = is_share | ((cases @ reach) ** 2 / squares >= FEWEST_ROWS_FOR_A_MEAN)
        if rows.cluster is not None:
            reach = rows.by_cluster(np.abs(levers))
            units = np.minimum(units, (reach**2).sum(0) ** 2 / (reach**4).sum(0))

        def covariance_of(pulls: Floats) -> Floats:
            alone = rows.covariance(pulls, is_clustered=False)
            if rows.cluster is None:
                return alone
            # A fit follows its few clusters, whose residuals then understate their errors.
            scale = units / (units - 1).clip(1)
            found = rows.covariance(pulls, is_clustered=True) * np.outer(scale, scale)
            return np.asarray(found + np.diag((alone.diagonal() - found.diagonal()).clip(0)))

        own = covariance_of(pulls)
        covariance, variance = (
            own if of_mix is None else covariance_of(pulls + of_mix),
            own.diagonal(),
        )
        with np.errstate(all="ignore"):
            effect = np.nan_to_num(variance / (rows.squared_weight @ pulls**2), nan=1)
            step = step * effect if is_share else _SKEWNESS * np.sqrt(variance / units)
        is_sound &= (units >= _FEWEST_UNITS) & (step > 0)
        return Joint(values, covariance, units, np.where(is_sound, step, np.nan), variance)

    def take(self, groups: Indices) -> "Joint":
        parts = self.units[groups], self.step[groups], self.of_outcomes[groups]
        return Joint(self.values[groups], self.covariance[np.ix_(groups, groups)], *parts)

    def grown(self, factor: float) -> "Joint":
        parts = self.units * factor, self.step / factor, self.of_outcomes / factor
        return Joint(self.values, self.covariance / factor, *parts)

    def own_limits(self, tail: float) -> Ends:
        everyone = np.arange(len(self.values))
        margin = np.sqrt(self._squared_margins(everyone, everyone, tail)[0])
        return self.values - margin, self.values + margin

    def gap_limits(self, top: Indices, bottom: Indices, tail: float) -> Ends:
        of_top, of_bottom, together = self._squared_margins(top, bottom, tail)
        gap = self.values[top] - self.values[bottom]
        margin = np.sqrt(of_top + of_bottom - 2 * together)
        return gap - margin, gap + margin

    def negated_ratio_limits(self, top: Indices, bottom: Indices, tail: float) -> Ends:
        """Fieller's limits for bottom / top; NaN unless the top is shown not to be zero."""
        of_top, of_bottom, together = self._squared_margins(top, bottom, tail)
        high, low = self.values[top], self.values[bottom]
        a, b, c = high**2 - of_top, high * low - together, low**2 - of_bottom
        root = np.sqrt(np.where(a > 0, b * b - a * c, np.nan))
        return -(b + root) / a, -(b - root) / a

    def disparity_limits(
        self, kind: str, alpha: float, reference: int | None, direction: Direction
    ) -> tuple[float, float]:
        of_pairs = self.gap_limits if kind == "gap" else self.negated_ratio_limits
        low, high = worst_limits(of_pairs, len(self.values), alpha, reference, direction)
        if kind == "gap":
            return (low if direction else max(low, 0)), high
        return max(-high, 0), max(-low if direction else min(-low, 1), 0)

    def _squared_margins(
        self, top: Indices, bottom: Indices, tail: float
    ) -> tuple[Floats, Floats, Floats]:
        """Student's, with each group's own widened as a score interval; and their covariance."""
        from scipy.special import stdtrit

        student = stdtrit(np.minimum(self.units[top], self.units[bottom]) - 1, tail)

        def own(groups: Indices) -> Floats:
            unsure, step = (
                student**2 * self.of_outcomes[groups],
                torch.from_numpy(self.step[groups]),
            )
            widened = score_margin(torch.from_numpy(unsure / critical_z(tail) ** 2), step, tail)
            squared: Floats = student**2 * self.covariance[groups, groups] + widened.numpy() ** 2
            return squared - unsure

        return own(top), own(bottom), student**2 * self.covariance[top, bottom]
