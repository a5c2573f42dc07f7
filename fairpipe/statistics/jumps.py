"""The one place in a series where a share changes most."""

from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike

LEAST_TRIALS = 30
# Six standard errors: chance gives that at one of a thousand places about twice in a million.
LEAST_DEVIANCE = 36.0
LEAST_DIFFERENCE = 0.1
LEAST_FACTOR = 2.0


@dataclass(frozen=True)
class Jump:
    at: int
    """The first position after it."""
    before: float
    after: float


def find_jump(hits: ArrayLike, trials: ArrayLike) -> Jump | None:
    """The likeliest split into two shares, among those beyond chance and large enough to matter."""
    counts = torch.stack([torch.tensor(each, dtype=torch.float64) for each in (hits, trials)])
    total = counts.sum(1, keepdim=True)
    left = counts.cumsum(1)[:, :-1]
    right = total - left
    deviance = 2 * (_likelihood(left) + _likelihood(right) - _likelihood(total))
    before, after = left[0] / left[1], right[0] / right[1]
    low, high = torch.minimum(before, after), torch.maximum(before, after)
    matters = (high - low >= LEAST_DIFFERENCE) | (high >= LEAST_FACTOR * low)
    is_sure = (torch.minimum(left[1], right[1]) >= LEAST_TRIALS) & (deviance >= LEAST_DEVIANCE)
    if not (matters & is_sure).any():
        return None
    at = int(deviance.where(matters & is_sure, 0.0).argmax())
    return Jump(at + 1, float(before[at]), float(after[at]))


def _likelihood(counts: torch.Tensor) -> torch.Tensor:
    hits, trials = counts
    misses = (trials - hits).clamp(min=0)
    return torch.xlogy(hits, hits / trials) + torch.xlogy(misses, misses / trials)
