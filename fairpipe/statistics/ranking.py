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
    if not (len(low) and len(high)):
        return np.nan, np.nan
    # A tie counts half: it is below in one search and not in the other.
    places = [low.searchsorted(high, side) for side in _SIDES]
    if low_weights is None:
        outscored, whole = np.add(*places), 2.0 * len(low)
    else:
        running = np.concatenate([[0.0], low_weights.cumsum()])
        outscored, whole = running[places[0]] + running[places[1]], 2 * running[-1]
    total = len(high) if high_weights is None else high_weights.sum()
    if not (whole and total):
        return np.nan, np.nan
    summed = outscored.sum() if high_weights is None else outscored @ high_weights
    area = min(float(summed / (whole * total)), 1.0)
    beaten = np.bincount(places[0], high_weights, len(low) + 1).astype(np.float64)
    beaten += np.bincount(places[1], high_weights, len(low) + 1)
    beaten = beaten.cumsum(out=beaten)[:-1]
    beaten /= 2 * total
    of_positives = _spread(outscored / whole, area, high_weights, power) / total**2
    return area, of_positives + _spread(beaten, 1 - area, low_weights, power) / (whole / 2) ** 2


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
