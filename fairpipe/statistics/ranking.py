"""The AUC of very many rows: each group's scores are sorted class by class, and merged."""

from collections.abc import Iterable
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fairpipe.statistics import scores

_MOST_GROUPS_ONE_BY_ONE = 500
_STRETCH = 1 << 16
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


class Scored(NamedTuple):
    score: NDArray[np.float64]
    pile: NDArray[Any]
    """2·group + label; or 2·groups for a row that counts nowhere."""
    weight: NDArray[np.float64] | None


def auc_in_batches(batches: Iterable[Scored], groups: int, power: int) -> NDArray[np.float64]:
    """(2, groups): `scores.auc` and DeLong's variance, with one more copy of the scores.

    A weight counts in the variance with this power: 1 for counts, and 2 for sampling weights.
    """
    if groups > _MOST_GROUPS_ONE_BY_ONE:
        return _all_at_once(batches, groups, power)
    piles: list[list[NDArray[np.float64]]] = [[] for _ in range(2 * groups)]
    for batch in batches:
        order = np.argsort(batch.pile, kind="stable")
        columns = [each.take(order) for each in (batch.score, batch.weight) if each is not None]
        ends = np.bincount(batch.pile, minlength=2 * groups).cumsum()[: 2 * groups]
        for pile, piece in zip(piles, np.split(np.stack(columns), ends, axis=1), strict=False):
            pile.append(piece)
    both = (np.concatenate(pile, axis=1) for pile in piles)
    return np.array([_area(next(both), next(both), power) for _ in range(groups)]).reshape(-1, 2).T


def _area(
    negatives: NDArray[np.float64], positives: NDArray[np.float64], power: int
) -> tuple[float, float]:
    """Each has a row of scores, and perhaps one of weights."""
    (low, low_weights), (high, high_weights) = _in_order(negatives), _in_order(positives)
    lows, highs = (
        len(x) if w is None else w.sum() for x, w in ((low, low_weights), (high, high_weights))
    )
    if not (lows and highs):
        return np.nan, np.nan
    outscored = _outscored(high, low, low_weights)
    summed = outscored.sum() if high_weights is None else outscored @ high_weights
    area = min(float(summed / (lows * highs)), 1.0)
    noise = _spread(outscored, area * lows, high_weights, power)
    noise += _spread(_outscored(low, high, high_weights), (1 - area) * highs, low_weights, power)
    return area, noise / (float(lows) * highs) ** 2


def _outscored(
    own: NDArray[np.float64], others: NDArray[np.float64], weights: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """The weight of the others that lies below each. Both are in order."""
    running = None if weights is None else np.concatenate([[0.0], weights.cumsum()])
    found = np.zeros(len(own))
    # A tie counts half: it is below in one search and not in the other.
    for start, side in product(range(0, len(own), _STRETCH), _SIDES):
        places = others.searchsorted(own[start : start + _STRETCH], side)
        found[start : start + _STRETCH] += (places if running is None else running[places]) / 2
    return found


def _in_order(rows: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
    if len(rows) == 1:
        rows.sort()
        return rows[0], None
    scores, weights = rows[:, rows[0].argsort()]
    return scores, weights


def _spread(
    placements: NDArray[np.float64], mean: float, weights: NDArray[np.float64] | None, power: int
) -> float:
    placements -= mean
    placements *= placements
    return float(placements.sum() if weights is None else placements @ weights**power)


def pulls_of(rows: Scored, areas: NDArray[np.float64]) -> NDArray[np.float64]:
    """(2, rows): how far each pulls its group's AUC, and its share of what that rests on."""
    (score, pile, weight), groups = rows, len(areas)
    counts, pile = pile < 2 * groups, pile.astype(np.intp)
    group, label = np.divmod(pile[counts], 2)
    weight = np.ones(len(group)) if weight is None else weight[counts]
    classes = np.bincount(pile[counts], weight, 2 * groups).reshape(groups, 2)
    x, y, w, g = map(torch.from_numpy, (score[counts], label.astype(np.float64), weight, group))
    apart = scores.placements(x, y, w, g, groups).numpy() - areas[group]
    found = np.zeros((2, len(pile)))
    # The smaller class counts for more.
    found[:, counts] = [apart, classes[group, 1 - label] / classes.sum(1)[group]]
    found[:, counts] /= classes[group, label]
    return found


def joined(batches: Iterable[Scored]) -> Scored:
    score, pile, weight = zip(*batches, strict=True)
    weights = None if weight[0] is None else np.concatenate(weight)
    return Scored(np.concatenate(score), np.concatenate(pile), weights)


def _all_at_once(batches: Iterable[Scored], groups: int, power: int) -> NDArray[np.float64]:
    rows = joined(batches)
    weight = np.ones(len(rows.score)) if rows.weight is None else rows.weight
    group, label = map(torch.from_numpy, np.divmod(rows.pile.astype(np.int64), 2))
    score, known = torch.from_numpy(rows.score), group.masked_fill(group == groups, -1)
    areas = scores.auc(score, label.double(), torch.from_numpy(weight), known, groups).numpy()
    squares = weight**power * pulls_of(rows, areas)[0] ** 2
    return np.stack([areas, np.bincount(group, squares, groups + 1)[:groups]])
