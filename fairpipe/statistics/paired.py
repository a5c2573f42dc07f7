"""Limits for the change in a statistic, or in its gap or ratio, between two worlds."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor

from fairpipe.statistics.estimates import Estimates, Limits, critical_z
from fairpipe.statistics.pairwise import Direction, Kind, disparity_limits

# How a change in the worst of several comparisons spends its error rate.
ON_PAIRING, ON_EACH_WORLD_ALONE, ON_RANKING = 0.7, 0.2, 0.1
_MOST_PAIRS = 10**6
# A quotient is linear enough once its denominator is this many standard errors from zero.
_STEADY = 5.0


class Noise(NamedTuple):
    """Each group's sampling variance in the two worlds, and the covariance."""

    now: Tensor
    before: Tensor
    together: Tensor


@dataclass(frozen=True)
class Paired:
    """One statistic in the same groups of two worlds over the same rows."""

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
        margin = score_margin(*self._spread(one, one), alpha / 2)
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
        top_variance, top_step = self.take(top)._spread(*top_slopes)
        bottom_variance, bottom_step = self.take(bottom)._spread(*bottom_slopes)
        step = torch.maximum(top_step, bottom_step)
        return values[0] - values[1], score_margin(top_variance + bottom_variance, step, tail)

    def _spread(self, now_by: Tensor, before_by: Tensor) -> tuple[Tensor, Tensor]:
        """The variance of now_by·now − before_by·before, and the most that one row moves it."""
        now, before, together = self.noise
        variance = now_by**2 * now + before_by**2 * before - 2 * now_by * before_by * together
        step = torch.maximum(now_by * self.now.step, before_by * self.before.step)
        return variance.clamp(min=0), step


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
