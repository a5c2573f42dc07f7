"""The AUC of very many rows: each group's scores are sorted class by class, and merged."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fairpipe.statistics import scores

_MOST_GROUPS_ONE_BY_ONE = 500
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


class Scored(NamedTuple):
    score: NDArray[np.float64]
    pile: NDArray[Any]
    """2·group + label; or 2·groups for a row that counts nowhere."""
    weight: NDArray[np.float64] | None


def auc_in_batches(batches: Iterable[Scored], groups: int) -> NDArray[np.float64]:
    """As `scores.auc`, in the memory of one more copy of the scores."""
    if groups > _MOST_GROUPS_ONE_BY_ONE:
        return _all_at_once(batches, groups)
    piles: list[list[NDArray[np.float64]]] = [[] for _ in range(2 * groups)]
    for batch in batches:
        order = np.argsort(batch.pile, kind="stable")
        columns = [each.take(order) for each in (batch.score, batch.weight) if each is not None]
        ends = np.bincount(batch.pile, minlength=2 * groups).cumsum()[: 2 * groups]
        for pile, piece in zip(piles, np.split(np.stack(columns), ends, axis=1), strict=False):
            pile.append(piece)
    both = (np.concatenate(pile, axis=1) for pile in piles)
    return np.array([_area(next(both), next(both)) for _ in range(groups)], np.float64)


def _area(negatives: NDArray[np.float64], positives: NDArray[np.float64]) -> float:
    """Each has a row of scores, and perhaps one of weights."""
    if len(negatives) == 1:
        negatives.sort()
        positives.sort()
        # A tie counts half: it is below in one search and not in the other.
        below = sum(int(negatives[0].searchsorted(positives[0], s).sum()) for s in _SIDES)
        pairs = negatives.size * positives.size
        return below / (2 * pairs) if pairs else np.nan
    (low, low_weights), (high, high_weights) = (
        x[:, x[0].argsort()] for x in (negatives, positives)
    )
    running = np.concatenate([[0.0], low_weights.cumsum()])
    if not (running[-1] and high_weights.any()):
        return np.nan
    outscored = sum(running[low.searchsorted(high, side)] for side in _SIDES) / (2 * running[-1])
    return min(float(np.average(outscored, weights=high_weights)), 1.0)


def _all_at_once(batches: Iterable[Scored], groups: int) -> NDArray[np.float64]:
    filled = (
        b if b.weight is not None else b._replace(weight=np.ones(len(b.score))) for b in batches
    )
    score, pile, weight = (np.concatenate(column) for column in zip(*filled, strict=True))
    group, label = map(torch.from_numpy, np.divmod(pile.astype(np.int64), 2))
    group[group == groups] = -1
    return scores.auc(
        torch.from_numpy(score), label.double(), torch.from_numpy(weight), group, groups
    ).numpy()
