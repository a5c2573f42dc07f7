"""How much the rows whose group is unknown could change the ratio of rates."""

from dataclasses import dataclass
from itertools import combinations
from math import comb, inf

import torch
from torch import Tensor

from fairpipe.statistics.pairwise import Direction

_MOST_ASSIGNMENTS = 20_000
_GRID = 128


@dataclass(frozen=True)
class RatioRange:
    worst: float
    best: float
    best_is_attained: bool
    """Otherwise no assignment does better, but reaching it may take fractions of rows."""


def ratio_range(
    hits: Tensor,
    totals: Tensor,
    unknown_hits: float,
    unknown_misses: float,
    *,
    reference: int | None = None,
    direction: Direction = None,
    whole_rows: bool = False,
) -> RatioRange:
    """Over every way to assign the unknown rows to two or more groups, none of them empty."""
    # The worst gives all hits to one group and all misses to another.
    lowered = hits / (totals + unknown_misses)
    raised = (hits + unknown_hits) / (totals + unknown_hits)
    count = len(hits)
    if direction and reference is not None:
        # At best the others share one kind of row, to a level, and the reference takes the rest.
        order = (hits / totals).argsort(descending=direction == "above")
        order = order[order != reference]
        pooled_hits, pooled = hits[order].cumsum(0), totals[order].cumsum(0)
        if direction == "below":
            floor = ((pooled_hits + unknown_hits) / (pooled + unknown_hits)).min()
            ends = lowered[order].min() / raised[reference], floor / lowered[reference]
        else:
            ceiling = (pooled_hits / (pooled + unknown_misses)).max()
            ends = lowered[reference] / raised[order].max(), raised[reference] / ceiling
        worst, best = (float(end.nan_to_num(1, inf)) for end in ends)
        return RatioRange(worst, best, count == 2)
    worst = _worst(lowered, raised, reference)
    if whole_rows and _are_few(count, round(unknown_hits), round(unknown_misses)):
        more_hits = _splits(round(unknown_hits), count).to(hits)[:, None]
        more_misses = _splits(round(unknown_misses), count).to(hits)
        rates = (hits + more_hits) / (totals + more_hits + more_misses)
        low, high = rates.amin(-1), rates.amax(-1)
        ratios = low / high if reference is None else _against(low, rates[..., reference], high)
        return RatioRange(worst, float(ratios.nan_to_num(1).max()), True)
    best = _best(hits, totals, unknown_hits, unknown_misses, reference)
    return RatioRange(worst, max(best, worst), False)


def _worst(lowered: Tensor, raised: Tensor, reference: int | None) -> float:
    lows = lowered.topk(2, largest=False).indices.tolist()
    highs = raised.topk(2).indices.tolist()
    if reference is None:
        pairs = [(low, high) for low in lows for high in highs]
    else:
        pairs = [(low, reference) for low in lows] + [(reference, high) for high in highs]
    return min(
        float((lowered[low] / raised[high]).nan_to_num(1)) for low, high in pairs if low != high
    )


def _best(
    hits: Tensor, totals: Tensor, spare_hits: float, spare_misses: float, reference: int | None
) -> float:
    """Hits lift the lowest groups to one level, and misses bring the highest down to another."""
    overall = float((hits.sum() + spare_hits) / (totals.sum() + spare_hits + spare_misses))
    order = (hits / totals).argsort()
    if reference is not None:
        order = order[order != reference]
    lowest = hits[order].cumsum(0), totals[order].cumsum(0)
    highest = hits[order.flip(0)].cumsum(0), totals[order.flip(0)].cumsum(0)

    def levels(lifting: Tensor, lowering: Tensor) -> tuple[Tensor, Tensor]:
        floor = ((lowest[0] + lifting[:, None]) / (lowest[1] + lifting[:, None])).amin(-1)
        ceiling = (highest[0] / (highest[1] + lowering[:, None])).amax(-1)
        return floor.clamp(max=overall), ceiling.clamp(min=overall)

    if reference is None:
        floor, ceiling = levels(hits.new_tensor([spare_hits]), hits.new_tensor([spare_misses]))
        return float((floor / ceiling).nan_to_num(1))
    # The reference takes hits (above 0) or misses (below). As its rate rises, the lowest group's
    # ratio to it falls and its own to the highest rises: the best is where the two cross.
    start, end = -spare_misses, spare_hits
    for _ in range(4):
        taken = torch.linspace(start, end, _GRID, dtype=hits.dtype)
        own_hits, own_misses = taken.clamp(min=0), (-taken).clamp(min=0)
        own = (hits[reference] + own_hits) / (totals[reference] + own_hits + own_misses)
        floor, ceiling = levels(spare_hits - own_hits, spare_misses - own_misses)
        falling, rising = (floor / own).nan_to_num(1), (own / ceiling).nan_to_num(1)
        after = int((falling > rising).sum())
        left, right = max(after - 1, 0), min(after, _GRID - 1)
        start, end = float(taken[left]), float(taken[right])
    return min(float(falling[left]), float(rising[right]), 1.0)


def _against(low: Tensor, own: Tensor, high: Tensor) -> Tensor:
    return torch.minimum((low / own).nan_to_num(1), (own / high).nan_to_num(1))


def _are_few(groups: int, hits: int, misses: int) -> bool:
    if groups * (hits + misses) > _MOST_ASSIGNMENTS:
        return False
    ways = comb(hits + groups - 1, hits) * comb(misses + groups - 1, misses)
    return ways * groups <= _MOST_ASSIGNMENTS


def _splits(rows: int, groups: int) -> Tensor:
    """Every way to share out identical rows, by stars and bars."""
    places = rows + groups - 1
    bars = torch.tensor([(-1, *inner, places) for inner in combinations(range(places), groups - 1)])
    return bars.diff() - 1
