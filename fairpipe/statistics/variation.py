"""Limits for the total variation between two distributions over categories."""

from math import log

import torch
from torch import Tensor

from fairpipe.statistics.estimates import Limits, Rates
from fairpipe.statistics.pairwise import End, least_difference

_MOST_CATEGORIES_TO_ENUMERATE = 10


def variation_limits(weights: Tensor, squares: Tensor, alpha: float) -> Limits:
    """From Σw and Σw², each (2, categories). The two sides may share rows."""
    if weights.shape[-1] <= _MOST_CATEGORIES_TO_ENUMERATE:
        low, high = _by_events(weights, squares, alpha)
    else:
        low, high = _by_concentration(weights, squares, alpha)
    return Limits(low.clamp(0, 1), high.clamp(0, 1))


def _by_events(weights: Tensor, squares: Tensor, alpha: float) -> Limits:
    """Total variation is the largest difference in the probability of any set of categories."""
    count = weights.shape[-1]
    inside = ((torch.arange(2**count) >> torch.arange(count)[:, None]) & 1).to(weights)
    outside = 1 - inside
    events = Rates(weights @ inside, weights @ outside, squares @ inside, squares @ outside)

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
