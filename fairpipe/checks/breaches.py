"""Which groups lie outside a test's bound, and how sure that is.

A verdict is the worst group's, which is often a tiny one. What is said of it leads with the surest.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairpipe.cubes.grid import Floats, Indices, Mask
from fairpipe.metrics.groups import reference_key
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Breakdown, Finding, Measure, Number
from fairpipe.statel.ranges import agreement, allows, edges
from fairpipe.statel.terms import compare, pooled_deviation
from fairpipe.statistics.estimates import critical_z

_ROUNDING = 1e-9
_USUAL_TAIL = 0.025
_CAUTIONS = (3, 10, 1, 0)
"""Without a reference, groups meet the best off less so many margins of error, for each number."""
_NO_MARGIN = 1e300
_MOST_PAIRED = 30


class Weight(NamedTuple):
    """Of the evidence for a breach. The greater is the surer."""

    is_beyond_chance: bool
    margins: float
    """How far outside the bound it lies, in margins of error."""


@dataclass(frozen=True)
class Pair:
    group: Measure
    other: Measure
    is_group_low: bool
    is_other_less_sure: bool

    @property
    def parts(self) -> tuple[Measure, Measure]:
        return (self.group, self.other) if self.is_group_low else (self.other, self.group)


def limits_disparity(test: s.Test) -> bool:
    """Whether it asks groups to be near each other, as opposed to apart."""
    if not (isinstance(test.term, s.Disparity) and isinstance(test.allowed, s.Bound)):
        return False
    return test.allowed.operator in ((">", ">=") if test.term.kind == "ratio" else ("<", "<="))


def weight(finding: Finding) -> Weight:
    """Of a test that does not hold. Without an interval, its rows are taken at their word."""
    if (standing := Standing.of(finding)) is not None and len(standing.outside):
        return standing.weight(standing.outside[0])
    test, measure, shown = finding.formula, finding.measure, finding.shown
    if not isinstance(test, s.Test) or measure is None or measure.breakdown or shown is None:
        return Weight(True, math.inf)
    value, low, high = float(measure.value or 0), shown.lows[0], shown.highs[0]
    if math.isnan(low + high):
        return Weight(False, 0.0)
    edge = float(min(edges(test.allowed), key=lambda edge: abs(value - edge)))
    margin = high - value if edge > value else value - low
    is_sure = agreement(test.allowed, low, high) is not None
    return Weight(is_sure, abs(value - edge) / margin if margin > 0 else math.inf)


class Standing:
    """Each group against the reference, or else against the group that shows it up most surely."""

    @staticmethod
    def of(finding: Finding, *, names_higher: bool = False) -> "Standing | None":
        """Without a reference, the lower of two groups is the one outside, or else the higher."""
        test, measure = finding.formula, finding.measure
        if not isinstance(test, s.Test) or measure is None or not limits_disparity(test):
            return None
        if not measure.parts or measure.breakdown is None:
            return None
        # It is asked for several times, and there may be very many groups.
        known: dict[object, Standing] = vars(measure.breakdown).setdefault("_standings", {})
        if (key := (test, finding.status, finding.bounds, names_higher)) not in known:
            with np.errstate(all="ignore"):
                known[key] = Standing(finding, test, measure.breakdown, names_higher)
        return known[key]

    def __init__(
        self, finding: Finding, test: s.Test, breakdown: Breakdown, names_higher: bool
    ) -> None:
        assert isinstance(test.term, s.Disparity)
        assert isinstance(test.allowed, s.Bound)
        self._term, self._bound, self._breakdown = test.term, test.allowed, breakdown
        values = self._values = np.array(breakdown.values, float)
        lows, highs = map(np.array, finding.shown or (values, values))
        self._below, self._above = (
            np.nan_to_num(each, nan=math.inf, posinf=math.inf)
            for each in (values - lows, highs - values)
        )
        everyone, count = np.arange(len(values)), int(np.count_nonzero(~np.isnan(values)))
        if (key := reference_key(test.term)) is None:
            self._is_low, pairs = np.full(len(values), not names_higher), count * (count - 1) / 2
            ahead, margin = (-values, self._above) if names_higher else (values, self._below)
            margin = np.minimum(margin, _NO_MARGIN)
            anchors = [int(np.nanargmax(ahead - times * margin)) for times in _CAUTIONS]
            if test.term.kind == "smd" and count <= _MOST_PAIRED:
                # Each pair has a deviation of its own, so any group may show another up.
                anchors += np.flatnonzero(~np.isnan(values)).tolist()
        else:
            anchors, pairs = [breakdown.groups.keys.index(key)], count - 1
            self._is_low = values <= values[anchors[0]]
            if test.term.direction is not None:
                self._is_low[:] = test.term.direction == "below"
        # Some of many pairs differ by chance.
        self._widening = critical_z(_USUAL_TAIL / pairs) / critical_z(_USUAL_TAIL)
        anchors = [*dict.fromkeys(anchors)]
        is_outside, differs, margins = np.stack([*map(self._against, anchors)], axis=1)
        best = np.where(is_outside, 4 * differs + np.arctan(margins), -math.inf).argmax(axis=0)
        self._others, self._margins = np.array(anchors)[best], margins[best, everyone]
        self._differs, is_outside = differs[best, everyone] > 0, is_outside[best, everyone] > 0

        low, high = self._sides(self._others)
        excess = self._excess(low, high)
        outside = np.flatnonzero(is_outside)
        ranks = -excess[outside], -self._margins[outside], ~self._differs[outside]
        self.outside: Indices = outside[np.lexsort(ranks)]
        """The surest first."""
        if finding.status == "fail" and finding.bounds and not finding.bounds.note:
            # Its limits have shown more than a difference.
            self._differs[self.outside[:1]] = True
        may_be_outside = -excess < np.hypot(self._below[low], self._scale * self._above[high])
        is_open = may_be_outside & ~is_outside & ~self._differs & (self._others != everyone)
        # The other side of a breach is not in bounds.
        is_open[self._others[self.outside]] = False
        self.unsure_inside: Indices = np.flatnonzero(is_open)
        """Their rows fit a breach as well as no difference at all."""

    def pair(self, place: int) -> Pair:
        other, widths = int(self._others[place]), self._below[place] + self._above[place]
        group, against = map(self._breakdown.measure, (int(place), other))
        is_wider = self._below[other] + self._above[other] > widths
        return Pair(group, against, bool(self._is_low[place]), bool(is_wider))

    def value(self, pair: Pair) -> Number:
        return compare(self._term, *pair.parts)

    def weight(self, place: int) -> Weight:
        return Weight(bool(self._differs[place]), float(self._margins[place]))

    def rest(self, *, is_beyond_chance: bool) -> Indices:
        """The groups outside, after the surest."""
        rest = self.outside[1:]
        return rest.compress(self._differs[rest] == is_beyond_chance)

    @property
    def _scale(self) -> float:
        return float(self._bound.number) if self._term.kind == "ratio" else 1.0

    def _sides(self, others: Indices) -> tuple[Indices, Indices]:
        own = np.arange(len(others))
        return np.where(self._is_low, own, others), np.where(self._is_low, others, own)

    def _excess(self, low: Indices, high: Indices) -> Floats:
        allowance = np.full(
            len(low), 0 if self._term.kind == "ratio" else float(self._bound.number)
        )
        if self._term.kind == "smd":
            measure = self._breakdown.measure
            for place in np.flatnonzero(~np.isnan(self._values)).tolist():
                allowance[place] *= pooled_deviation(measure(low[place]), measure(high[place]))
        excess: Floats = self._scale * self._values[high] - self._values[low] - allowance
        return excess

    def _against(self, anchor: int) -> Floats:
        """For each group: whether it is outside, whether it differs, and by how many margins."""
        low, high = self._sides(np.full(len(self._values), anchor))
        rise, fall = self._above[low], self._below[high]
        margins = self._excess(low, high) / np.hypot(rise, self._scale * fall)
        apart = abs(self._values[high] - self._values[low])
        differs = apart > self._widening * np.hypot(rise, fall)
        return np.array([self._is_outside(low, high), differs, np.nan_to_num(margins)], float)

    def _is_outside(self, low: Indices, high: Indices) -> Mask:
        excess = np.where(low == high, np.nan, self._excess(low, high))
        is_outside: Mask = excess > 0
        known: dict[tuple[float, float], bool] = {}
        for place in np.flatnonzero(abs(excess) <= _ROUNDING * (1 + abs(self._values))):
            both = self._values[low[place]], self._values[high[place]]
            if both not in known:
                parts = (self._breakdown.measure(int(side[place])) for side in (low, high))
                known[both] = not allows(self._bound, compare(self._term, *parts))
            is_outside[place] = known[both]
        return is_outside
