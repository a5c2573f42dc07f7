"""Measures of scores, for every group at once.

Each argument is (N,). `label` is 0 or 1, and `group` holds codes below `n_groups`. Rows with a
NaN, a negative code or no weight count nowhere. Results are (n_groups,), NaN where undefined.
"""

import torch
from torch import Tensor

from fairpipe.base.errors import InputError


def auc(score: Tensor, label: Tensor, weight: Tensor, group: Tensor, n_groups: int) -> Tensor:
    """The chance that a positive row outscores a negative one of its group; a tie counts half."""
    score, label, weight, group = _usable(score, label, weight, group)
    ties = _Ties(score, group, n_groups)
    outscored, negatives = ties.outscored(weight * (1 - label))
    pairs = _sums(weight * label, group, n_groups) * negatives
    area = (_sums(weight * label * outscored, group, n_groups) / pairs).clamp(0, 1)
    return area.masked_fill(pairs == 0, torch.nan)


def placements(
    score: Tensor, label: Tensor, weight: Tensor, group: Tensor, n_groups: int
) -> Tensor:
    """(N,): the share of the other class that each row is rightly ordered against.

    Their mean over either class is the AUC, as in DeLong's method. Every row must be usable.
    """
    ties = _Ties(score, group, n_groups)
    negatives_below, negatives = ties.outscored(weight * (1 - label))
    positives_below, positives = ties.outscored(weight * label)
    return torch.where(
        label > 0, negatives_below / negatives[group], 1 - positives_below / positives[group]
    )


class _Ties:
    """The runs of equal scores, in order within each group."""

    def __init__(self, score: Tensor, group: Tensor, n_groups: int) -> None:
        order = score.argsort()
        if n_groups > 1:
            order = order[group[order].argsort(stable=True)]
        score, group = score[order], group[order]
        starts = torch.ones_like(group, dtype=torch.bool)
        starts[1:] = (score[1:] != score[:-1]) | (group[1:] != group[:-1])
        self._of_row = torch.empty_like(order).scatter_(0, order, starts.cumsum(0) - 1)
        self._group, self._n_groups = group[starts], n_groups

    def outscored(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The weight below each row in its group, and each group's whole, on a scale of its own."""
        group, n_groups = self._group, self._n_groups
        tied = _sums(weight, self._of_row, len(group))
        # One running sum serves all groups, so heavy ones must not drown the light. Scaling by a
        # power of two rounds nothing.
        tied = tied.ldexp(-_sums(tied, group, n_groups).frexp().exponent[group])
        before = tied.cumsum(0) - tied
        group_start = torch.searchsorted(group, torch.arange(n_groups, device=group.device))
        below = before - before[group_start[group]] + tied / 2
        return below[self._of_row], _sums(tied, group, n_groups)


def calibration_error(
    score: Tensor, label: Tensor, weight: Tensor, group: Tensor, n_groups: int, bins: int = 10
) -> Tensor:
    """The weighted mean of |mean score − mean label| over equal bins of [0, 1].

    A bin holds its upper edge, as in scikit-learn. A group with a score outside [0, 1] is
    undefined, because such scores are not probabilities.
    """
    if bins < 1:
        raise InputError(f"calibration needs at least one bin, not {bins}")
    score, label, weight, group = _usable(score, label, weight, group)
    if not score.is_floating_point():
        score = score.double()
    # In the score's own type, a stored 0.3 is on the edge and not just past it.
    edges = (torch.arange(1, bins, dtype=torch.float64, device=score.device) / bins).to(score.dtype)
    cell = group * bins + torch.bucketize(score.contiguous(), edges)
    excess = _sums(weight * (score - label), cell, n_groups * bins).view(n_groups, bins)
    error = excess.abs().sum(1) / _sums(weight, group, n_groups)
    return error.index_fill(0, group[(score < 0) | (score > 1)], torch.nan)


def _usable(
    score: Tensor, label: Tensor, weight: Tensor, group: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    shapes = [tuple(column.shape) for column in (score, label, weight, group)]
    if score.ndim != 1 or len(set(shapes)) > 1:
        raise InputError(f"score, label, weight and group must all have shape (N,), not {shapes}")
    keep = ~score.isnan() & ~label.isnan() & (weight > 0) & (group >= 0)
    if not keep.all():
        score, label, weight, group = score[keep], label[keep], weight[keep], group[keep]
    return score, label.double(), weight.double(), group.long()


def _sums(values: Tensor, index: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).index_add(0, index, values)
