"""The search for subgroups whose statistic differs from that of the other rows.

Every subgroup gets limits for its gap, at an error rate divided among all of them. That holds
the chance of any false finding whatever the true gaps are, which permuting the rows would not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fairpipe.statistics.conjunctions import Conjunction, Conjunctions, Feature, Outcomes
from fairpipe.statistics.estimates import Means, Rates, critical_z
from fairpipe.statistics.pairwise import End, disparity_limits, least_difference

POWER = 0.8
_MOST_FINDINGS = 10
_MOST_CANDIDATES = 50_000
_AT_ONCE = 500_000
# Not 1, at which a ratio of hits to misses is undefined.
_NEARLY_ALL = 1 - 1e-6
# A finding is no near copy if half its rows are new, and the new ones differ at this level.
_NEW_SHARE, _NEW_TAIL = 0.5, 0.001


@dataclass(frozen=True)
class Subgroup:
    conjunction: Conjunction
    count: float
    value: float
    others_count: float
    others_value: float
    shown_gap: float
    """The gap is at least this large."""


@dataclass(frozen=True)
class Search:
    tried: int
    """Subgroups that are large enough and leave enough other rows."""
    shown: int
    """Those shown to differ, near copies included. Counting stops at 50,000."""
    findings: list[Subgroup]
    """Strongest first, without near copies."""
    count: float
    median_count: float
    best_count: float
    """Of the subgroup nearest to half the rows, where a gap shows most easily."""
    overall: Rates | Means
    tail: float
    max_gap: float

    @property
    def could_have_shown(self) -> bool:
        """Whether any outcomes at all would have given a finding."""
        share = self.best_count / self.count
        inside, others = self.overall.grown(share), self.overall.grown(1 - share)
        if isinstance(inside, Rates) and isinstance(others, Rates):
            extremes = inside.size.new_tensor([_NEARLY_ALL, 1 - _NEARLY_ALL])
            gaps = _shown_gap(_at(inside, extremes), _at(others, extremes.flip(0)), self.tail)
            return bool((gaps > self.max_gap).any())
        return self.detectable_gap(self.best_count) is not None

    def detectable_gap(self, count: float) -> float | None:
        """The least gap in a subgroup of this size that would be found four times in five.

        A rate is moved towards one half, where that is hardest. None if no gap would be found.
        """
        share = count / self.count
        others = self.overall.grown(1 - share)
        inside: Rates | Means = self.overall.grown(share)
        slack = critical_z(1 - POWER)
        if isinstance(inside, Means):
            spare = slack * (inside.variance / (1 - share)).sqrt()
            gap = float(self.max_gap - _shown_gap(inside, others, self.tail) + spare)
            return gap if gap < torch.inf else None
        base, size = float(inside.share), inside.cautious_size
        seen = torch.linspace(base, float(base < 0.5), 400, dtype=torch.float64)
        enough = (_shown_gap(_at(inside, seen), others, self.tail) > self.max_gap).nonzero()[:, 0]
        if not len(enough):
            return None
        needed = seen[enough[0]]
        spare = slack * (needed * (1 - needed) / size / (1 - share)).sqrt()
        true = (needed + (spare if base < 0.5 else -spare)).clamp(0, 1)
        gap = float((inside.curve(true) - inside.value).abs())
        return gap if gap < torch.inf else None


def search_subgroups(
    features: Sequence[Feature],
    outcomes: Outcomes,
    *,
    depth: int,
    max_gap: float,
    alpha: float,
    min_count: float = 1,
) -> Search:
    """Find subgroups that differ by more than `max_gap`; any is false with chance ≤ `alpha`."""
    conjunctions = Conjunctions(features, depth)
    sums = outcomes.sums(conjunctions, None)
    counts = sums[0].sum(0)
    total = float(counts[-1])
    tried = ((counts >= min_count) & (total - counts >= min_count)).nonzero()[:, 0]
    tail = alpha / (2 * max(len(tried), 1))

    # The display intervals are narrower and far cheaper, so they can sift for the exact ones.
    rough = torch.cat(
        [
            _shown_gap(*_sides(outcomes, sums, some), tail, rough=True)
            for some in torch.split(tried, _AT_ONCE)
        ]
    )
    candidates = tried[_ranked_above(rough, max_gap)[:_MOST_CANDIDATES]].sort().values
    # A subgroup ties with its complement, and the smaller of the two says more.
    candidates = candidates[counts[candidates].argsort(stable=True)]
    gaps = _shown_gap(*_sides(outcomes, sums, candidates), tail)
    order = _ranked_above(gaps, max_gap)
    shown, gaps = candidates[order], gaps[order]

    findings = []
    for place in _distinct(conjunctions, outcomes, sums, shown, max_gap):
        index = int(shown[place])
        inside, outside = _sides(outcomes, sums, shown[[place]])
        count = float(counts[index])
        sides, gap = (count, float(inside.value), total - count, float(outside.value)), gaps[place]
        if outcomes.clusters is not None:
            # A subgroup may lie in far fewer clusters than its share of the rows suggests.
            own = disparity_limits("gap", outcomes.apart(conjunctions.members(index)), 2 * tail)
            gap = torch.minimum(gap, own.low)
        if gap > max_gap:
            findings.append(Subgroup(conjunctions[index], *sides, float(gap)))
    findings.sort(key=lambda each: -round(each.shown_gap, 10))
    sizes = counts[tried]
    best = float(sizes[(sizes - total / 2).abs().argmin()]) if len(tried) else 0.0
    overall = outcomes.estimates(sums[..., -1:])
    figures = total, float(sizes.median()), best
    return Search(len(tried), len(shown), findings, *figures, overall, tail, max_gap)


def _distinct(
    conjunctions: Conjunctions, outcomes: Outcomes, sums: Tensor, shown: Tensor, max_gap: float
) -> list[int]:
    """The places in `shown` of the subgroups that still differ without the stronger ones' rows."""
    kept: list[int] = []
    places = torch.arange(len(shown))
    counts, is_above = sums[0].sum(0)[shown], _is_above(outcomes, sums, shown)
    is_left = torch.ones_like(outcomes.values, dtype=torch.bool)
    while len(places):
        kept.append(int(places[0]))
        places = places[1:]
        if len(kept) == _MOST_FINDINGS or not len(places):
            break
        taken = conjunctions.members(int(shown[kept[-1]])) & is_left
        is_left &= ~taken
        sums = sums - outcomes.sums(conjunctions, taken.nonzero()[:, 0])
        places = places[sums[0].sum(0)[shown[places]] >= _NEW_SHARE * counts[places]]
        gaps = _shown_gap(*_sides(outcomes, sums, shown[places]), _NEW_TAIL, rough=True)
        same_way = _is_above(outcomes, sums, shown[places]) == is_above[places]
        places = places[(gaps > max_gap) & same_way]
    return kept


def _sides(
    outcomes: Outcomes, sums: Tensor, subgroups: Tensor
) -> tuple[Rates | Means, Rates | Means]:
    inside, overall = sums[..., subgroups], outcomes.estimates(sums[..., -1:])

    def side(own: Tensor) -> Rates | Means:
        found = outcomes.estimates(own)
        if not (isinstance(found, Means) and isinstance(overall, Means)):
            return found
        # A side that happens to lack the largest values shows neither their spread nor their skew.
        usual = overall.variance * overall.size / found.size
        skewness = outcomes.skewness / found.size.sqrt()
        return replace(found, variance=torch.fmax(found.variance, usual), skewness=skewness)

    return side(inside), side(sums[..., -1:] - inside)


def _at(rates: Rates, shares: Tensor) -> Rates:
    size = rates.cautious_size
    return replace(Rates.counted(shares * size, (1 - shares) * size), curve=rates.curve)


def _is_above(outcomes: Outcomes, sums: Tensor, subgroups: Tensor) -> Tensor:
    inside, outside = _sides(outcomes, sums, subgroups)
    return inside.value > outside.value


def _shown_gap(
    inside: Rates | Means, outside: Rates | Means, tail: float, *, rough: bool = False
) -> Tensor:
    ends = []
    for side in (inside, outside):
        value, (low, high) = side.value, side.shown(2 * tail) if rough else side.limits(tail)
        ends.append((End(value, value - low), End(value, high - value)))
    (inside_low, inside_high), (outside_low, outside_high) = ends
    return torch.maximum(
        least_difference(inside_low, outside_high), least_difference(outside_low, inside_high)
    )


def _ranked_above(gaps: Tensor, max_gap: float) -> Tensor:
    """Largest first; equal ones keep their order, in which fewer conditions come first."""
    above = (gaps > max_gap).nonzero()[:, 0]
    return above[gaps[above].round(decimals=10).argsort(descending=True, stable=True)]
