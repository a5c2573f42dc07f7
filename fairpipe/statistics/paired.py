"""Limits for the change in a statistic, or in its gap or ratio, between two worlds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor

from fairpipe.statistics.cluster_sums import Spread
from fairpipe.statistics.clustered import FEWEST_DEGREES, Clustered, inflation
from fairpipe.statistics.estimates import Estimates, Limits, Means, critical_z
from fairpipe.statistics.pairwise import Direction, Kind, disparity_limits

# How a change in the worst of several comparisons spends its error rate.
ON_PAIRING, ON_EACH_WORLD_ALONE, ON_RANKING = 0.7, 0.2, 0.1
_MOST_PAIRS = 10**6
# A quotient is linear enough once its denominator is this many standard errors from zero.
_STEADY = 5.0
_FEW_CARRIERS = 3.0

Part = tuple[Tensor, Tensor, Tensor]
"""Some groups, a and b: it stands for a·now − b·before in each."""


class Noise(NamedTuple):
    """Each group's sampling variance in the two worlds, and the covariance."""

    now: Tensor
    before: Tensor
    together: Tensor


@dataclass(frozen=True)
class Paired:
    """One statistic in the same groups of two worlds."""

    now: Estimates
    before: Estimates
    noise: Noise

    def take(self, groups: Tensor) -> "Paired":
        noise = Noise(*(part[..., groups] for part in self.noise))
        return Paired(self.now.take(groups), self.before.take(groups), noise)

    def grown(self, factor: float) -> "Paired":
        noise = Noise(*(part / factor for part in self.noise))
        return Paired(self.now.grown(factor), self.before.grown(factor), noise)

    def change_limits(self, alpha: float) -> Limits:
        """For each group's own change."""
        one = torch.ones_like(self.now.value)
        margin = self._margin([(torch.arange(one.shape[-1]), one, one)], alpha / 2)
        change = self.now.value - self.before.value
        return Limits(change - margin, change + margin)

    def disparity_change_limits(
        self, kind: Kind, alpha: float, reference: int | None = None, direction: Direction = None
    ) -> Limits:
        """For the change in the gap or the ratio.

        A disparity grows by no more than it does in the pair that is now truly the worst, and by
        no less than in the pair that was. So each limit is the weakest of the pairs that may be it.
        """
        alone = alpha * ON_EACH_WORLD_ALONE / 2
        low, high = unpaired_change(
            disparity_limits(kind, self.now, alone, reference, direction),
            disparity_limits(kind, self.before, alone, reference, direction),
        )
        # A ratio falls as the disparity grows.
        for_low, for_high = (self.before, self.now) if kind == "gap" else (self.now, self.before)
        return Limits(
            torch.maximum(low, self._weakest(kind, for_low, alpha, reference, direction, -1)),
            torch.minimum(high, self._weakest(kind, for_high, alpha, reference, direction, 1)),
        )

    def _weakest(
        self,
        kind: Kind,
        ranked: Estimates,
        alpha: float,
        reference: int | None,
        direction: Direction,
        sign: int,
    ) -> Tensor:
        count = ranked.value.shape[-1]
        low, high = ranked.limits(alpha * ON_RANKING / (4 * count))
        may_be_top = high >= low.amax(-1, keepdim=True)
        may_be_bottom = low <= high.amin(-1, keepdim=True)
        if reference is None:
            tops, bottoms = (
                may.reshape(-1, count).any(0).nonzero()[:, 0] for may in (may_be_top, may_be_bottom)
            )
            if len(tops) * len(bottoms) > _MOST_PAIRS:
                return torch.full_like(low[..., 0], sign * inf)
            top, bottom = torch.cartesian_prod(tops, bottoms).T
            possible = may_be_top[..., top] & may_be_bottom[..., bottom]
        elif direction:
            others = torch.arange(count)[torch.arange(count) != reference]
            low, high, own = low[..., others], high[..., others], torch.full_like(others, reference)
            if direction == "below":
                top, bottom, possible = own, others, low <= high.amin(-1, keepdim=True)
            else:
                top, bottom, possible = others, own, high >= low.amax(-1, keepdim=True)
        else:
            everyone, own = torch.arange(count), torch.full((count,), reference)
            top, bottom = torch.cat([everyone, own]), torch.cat([own, everyone])
            possible = torch.cat([may_be_top, may_be_bottom], -1)
            possible &= high[..., top] >= low[..., bottom]
        change, margin = self._pair_change(kind, top, bottom, alpha * ON_PAIRING / 2)
        reach = (sign * change + margin).nan_to_num(inf, inf)
        return sign * reach.masked_fill(~possible | (top == bottom), -inf).amax(-1)

    def _pair_change(
        self, kind: Kind, top: Tensor, bottom: Tensor, tail: float
    ) -> tuple[Tensor, Tensor]:
        values, top_slopes, bottom_slopes = [], [], []
        for world, variance in ((self.now, self.noise.now), (self.before, self.noise.before)):
            larger, smaller = world.value[..., top], world.value[..., bottom]
            if kind == "gap":
                values.append(larger - smaller)
                top_slopes.append(torch.ones_like(larger))
                bottom_slopes.append(torch.ones_like(larger))
            else:
                least = torch.maximum(_STEADY**2 * world.step, _STEADY * variance.sqrt())
                is_steady = larger >= least[..., top]
                values.append((smaller / larger).masked_fill(~is_steady, torch.nan))
                top_slopes.append(smaller / larger**2)
                bottom_slopes.append(1 / larger)
        parts = [
            (top, top_slopes[0], top_slopes[1]),
            (bottom, -bottom_slopes[0], -bottom_slopes[1]),
        ]
        return values[0] - values[1], self._margin(parts, tail)

    def _margin(self, parts: Sequence[Part], tail: float) -> Tensor:
        """Of the sum of the parts."""
        variances = []
        for groups, now_by, before_by in parts:
            now, before, together = (each[..., groups] for each in self.noise)
            own = now_by**2 * now + before_by**2 * before - 2 * now_by * before_by * together
            variances.append(own.clamp(min=0))
        steps = _steps(parts, self.now.step, self.before.step)
        return score_margin(torch.stack(variances).sum(0), steps, tail)


@dataclass(frozen=True)
class PairedClusters(Paired):
    """The same over the same clusters, which may lie in several groups."""

    covariance: Tensor
    """Of all groups' values now, and then of those before."""
    least_step: Tensor
    freedom: Tensor

    @staticmethod
    def of(now: Clustered, before: Clustered, joint: Spread) -> "PairedClusters":
        count = len(now.value)
        covariance = torch.from_numpy(joint.covariance[: 2 * count, : 2 * count])
        own = covariance.diagonal()
        noise = Noise(own[:count], own[count:], covariance.diagonal(count))
        # Where the worlds differ in a few clusters only, a whole further one may have been missed.
        carriers = torch.from_numpy(joint.carriers[2 * count :])
        rows_each = now.effective.size / torch.from_numpy(joint.clusters[:count])
        each = now.effective
        each = replace(each, skewness=None) if isinstance(each, Means) else each
        whole = each.grown(1 / rows_each.clamp(min=1)).step.nan_to_num(inf, inf)
        step = whole.where(whole < inf, now.step) * (_FEW_CARRIERS / carriers).clamp(max=1) ** 2
        freedom = torch.minimum(now.freedom, before.freedom)
        return PairedClusters(now, before, noise, covariance, step, freedom)

    def grown(self, factor: float) -> "PairedClusters":
        rows, freedom = super().grown(factor), (self.freedom + 1) * factor - 1
        own = self.covariance / factor, self.least_step / factor, freedom
        return PairedClusters(rows.now, rows.before, rows.noise, *own)

    def _margin(self, parts: Sequence[Part], tail: float) -> Tensor:
        count = len(self.freedom)
        terms = [term for g, now, before in parts for term in ((g, now), (g + count, -before))]
        variance = torch.stack([a * b * self.covariance[i, j] for i, a in terms for j, b in terms])
        freedom = torch.stack([self.freedom[groups] for groups, _, _ in parts]).amin(0)
        steps = (torch.maximum(world.step, self.least_step) for world in (self.now, self.before))
        inflated = variance.sum(0).clamp(min=0) * inflation(freedom, tail)
        margin = score_margin(inflated, _steps(parts, *steps), tail)
        return margin.masked_fill(freedom < FEWEST_DEGREES, inf)


def _steps(parts: Sequence[Part], now: Tensor, before: Tensor) -> Tensor:
    """The most that one row moves the sum of the parts."""
    moves = (
        by.abs() * step[..., groups]
        for groups, *slopes in parts
        for by, step in zip(slopes, (now, before), strict=True)
    )
    return torch.stack([*moves]).amax(0)


def unpaired_change(now: Limits, before: Limits) -> Limits:
    """Sound however the two worlds depend on each other; the two error rates add."""
    return Limits(
        (now.low - before.high).nan_to_num(-inf, inf, -inf),
        (now.high - before.low).nan_to_num(inf, inf, -inf),
    )


def score_margin(variance: Tensor, step: Tensor, tail: float) -> Tensor:
    """A score interval with a continuity correction.

    A true change further off by m means more rows that differ, and up to step·m more variance.
    So the margin has width even where no row was seen to differ.
    """
    z = critical_z(tail)
    drift = z**2 * step / 2
    return (drift + (drift**2 + z**2 * variance).sqrt() + step / 2).nan_to_num(inf, inf)
