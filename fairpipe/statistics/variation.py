"""Limits for sums of absolute differences, such as the total variation."""

from math import inf, log, pi, sqrt

import torch
from torch import Tensor

from fairpipe.statistics.estimates import Limits, Rates, critical_z
from fairpipe.statistics.paired import (
    ON_EACH_WORLD_ALONE,
    ON_PAIRING,
    ON_RANKING,
    score_margin,
    unpaired_change,
)
from fairpipe.statistics.pairwise import End, least_difference

MOST_CATEGORIES_TO_ENUMERATE = 10


def variation_limits(weights: Tensor, squares: Tensor, alpha: float) -> Limits:
    """From Σw and Σw², each (2, categories). The two sides may share rows."""
    if weights.shape[-1] <= MOST_CATEGORIES_TO_ENUMERATE:
        low, high = _by_events(weights, squares, alpha)
    else:
        low, high = _by_concentration(weights, squares, alpha)
    return Limits(low.clamp(0, 1), high.clamp(0, 1))


def absolute_sum_limits(value: Tensor, noise: Tensor, step: Tensor, alpha: float) -> Limits:
    """For Σ|d| of at most 1, from the variance of each d and the most that one row moves it.

    Chance inflates the sum, most of all where every d is truly 0, and the lower limit allows for
    that. The truth is the sum under the true signs, which no others exceed, so the upper need not.
    """
    variance = noise.sum(-1)
    margin = score_margin(variance, step, alpha / 2)
    inflation = (noise.sqrt().sum(-1) + critical_z(alpha / 2) * variance.sqrt()) * sqrt(2 / pi)
    below = torch.maximum(margin, inflation + step)
    return Limits((value - below).clamp(min=0), (value + margin).clamp(max=1))


def variation_change_limits(
    members: Tensor, weights: Tensor, squares: Tensor, alpha: float
) -> Limits:
    """For the change between two worlds over the same rows, with few categories.

    `members` is (world, side, category, cell): 1 where the cell's rows count there, with the world
    of now first. As with a gap, each limit is that of the weakest set that may be the worst.
    """
    count = members.shape[-2]
    sets, sums = _all_sets(count).to(weights), (members @ weights, members @ squares)
    events = _rates_of(sets, *sums)
    pulls = sets.T @ members - events.share[..., None] * members.sum(-2, keepdim=True)
    variance = _now_less_before(pulls / events.total[..., None]) ** 2 @ squares
    margin = score_margin(variance, events.step.sum(1).amax(0), alpha * ON_PAIRING / 2)
    change = _now_less_before(events.share)

    # The worst set holds just the categories in which the first side has the larger share.
    low, high = _rates_of(torch.eye(count).to(sets), *sums).limits(alpha * ON_RANKING / (4 * count))
    is_in, is_out = (low[:, 0] > high[:, 1]).to(sets), (high[:, 0] < low[:, 1]).to(sets)
    ruled_out_now, ruled_out_before = is_in @ (1 - sets) + is_out @ sets > 0
    alone = variation_limits(*sums, alpha * ON_EACH_WORLD_ALONE / 2)
    least, most = unpaired_change(*map(Limits, *alone))
    return Limits(
        torch.maximum(least, (change - margin).masked_fill(ruled_out_before, inf).amin()),
        torch.minimum(most, (change + margin).masked_fill(ruled_out_now, -inf).amax()),
    )


def _now_less_before(by_world_and_side: Tensor) -> Tensor:
    differences = by_world_and_side[:, 0] - by_world_and_side[:, 1]
    return differences[0] - differences[1]


def _all_sets(count: int) -> Tensor:
    """(categories, sets): 1 where the set holds the category."""
    return (torch.arange(2**count) >> torch.arange(count)[:, None]) & 1


def _rates_of(sets: Tensor, weights: Tensor, squares: Tensor) -> Rates:
    return Rates(weights @ sets, weights @ (1 - sets), squares @ sets, squares @ (1 - sets))


def _by_events(weights: Tensor, squares: Tensor, alpha: float) -> Limits:
    """Total variation is the largest difference in the probability of any set of categories."""
    count = weights.shape[-1]
    events = _rates_of(_all_sets(count).to(weights), weights, squares)

    def least(tail: float, first: int, second: int) -> Tensor:
        share, (low, high) = events.share, events.limits(tail)
        return least_difference(
            End(share[..., first, :], (share - low)[..., first, :]),
            End(share[..., second, :], (high - share)[..., second, :]),
        )

    sharing = 1 if count <= 2 else 2**count - 2
    return Limits(least(alpha / 2 / sharing, 0, 1).amax(-1), -least(alpha / 2, 1, 0).amin(-1))


def _by_concentration(weights: Tensor, squares: Tensor, alpha: float) -> Limits:
    """McDiarmid's inequality. Chance inflates the distance, so only the lower limit pays for it."""
    totals = weights.sum(-1, keepdim=True)
    shares, noise = weights / totals, squares / totals**2
    distance = (shares[..., 0, :] - shares[..., 1, :]).abs().sum(-1) / 2
    inflation = noise.sqrt().sum((-2, -1))
    swing = noise.sum((-2, -1)) / 2
    return Limits(
        distance - inflation - 3 * (swing * log(4 / alpha)).sqrt(),
        distance + (swing * log(2 / alpha)).sqrt(),
    )
