"""The one place in a series where a share changes most."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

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
    left = counts.cumsum(1)[:, :-1]
    right = counts.sum(1, keepdim=True) - left
    if not (evidence := _evidence(left, right)).any():
        return None
    at = int(evidence.argmax())
    return Jump(at + 1, *(float(side[0, at] / side[1, at]) for side in (left, right)))


def has_risen(hits: ArrayLike, trials: ArrayLike) -> NDArray[np.bool_]:
    """Whether each of many shares has jumped up. The first axis is before and after."""
    before, after = torch.tensor(np.array([hits, trials], np.float64)).unbind(1)
    return ((_evidence(before, after) > 0) & (after[0] / after[1] > before[0] / before[1])).numpy()


def _evidence(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """From the hits and trials of each side: the deviance of a jump, and 0 where there is none."""
    deviance = 2 * (_likelihood(left) + _likelihood(right) - _likelihood(left + right))
    before, after = left[0] / left[1], right[0] / right[1]
    low, high = torch.minimum(before, after), torch.maximum(before, after)
    matters = (high - low >= LEAST_DIFFERENCE) | (high >= LEAST_FACTOR * low)
    is_sure = (torch.minimum(left[1], right[1]) >= LEAST_TRIALS) & (deviance >= LEAST_DEVIANCE)
    return deviance.where(matters & is_sure, 0.0)


def _likelihood(counts: torch.Tensor) -> torch.Tensor:
    hits, trials = counts
    misses = (trials - hits).clamp(min=0)
    return torch.xlogy(hits, hits / trials) + torch.xlogy(misses, misses / trials)
