"""Terms that count the rows of which something is true: `P`, `count` and `flip_rate`."""

from dataclasses import dataclass, replace

import numpy as np

from fairpipe.base.errors import InputError
from fairpipe.cubes.cube import FALSE, TRUE, UNDECIDED
from fairpipe.cubes.fields import PREDICTED
from fairpipe.cubes.joint import Before
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.cubes.view import View
from fairpipe.metrics.base import Context, LimitsAt, Metric
from fairpipe.metrics.ratios import Kinds, Ratio, RatioMetric, share, unlabelled_groups
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure, quotient
from fairpipe.statel.scope import Scope, Transform

DECISIONS_BEFORE = AggregateSpec.of(Before(PREDICTED))


@dataclass(frozen=True, eq=False, kw_only=True)
class Probability(RatioMetric):
    range: tuple[float, float] = (0, 1)
    is_proportion: bool = True

    def spec(self, term: s.Probability, settings: MetricSettings) -> AggregateSpec:
        return AggregateSpec.deciding(term.event, term.condition or s.Constant(True))

    def estimate(self, term: s.Probability, view: View, context: Context) -> Ratio:
        """Kind 1 is the event, kind 0 its absence."""
        cube = view.cube
        event, condition = cube.truth(term.event), cube.truth(term.condition or s.Constant(True))
        kind = np.where(condition == TRUE, event, UNDECIDED).astype(np.int8)
        matters = condition != FALSE
        is_guarded = context.are_labels_selective and s.names_label(term)
        kinds = Kinds(view, kind, 2, matters & (kind == UNDECIDED))
        return share(kinds, context, unlabelled_groups(view, matters & is_guarded))


class _Total(Ratio):
    """It speaks of the rows at hand, whatever population they come from."""

    sample = None  # type: ignore[assignment]

    def measure(self, group: int, term: s.Term, scope: Scope) -> Measure:
        return replace(super().measure(group, term, scope), denominator=None)

    def limits(self, group: int) -> LimitsAt:
        value = quotient(float(self.numerator[group]), 1) or 0
        return lambda *_: (value, value)


@dataclass(frozen=True, eq=False, kw_only=True)
class Count(Metric):
    range: tuple[float, float] = (0, np.inf)

    def spec(self, term: s.Count, settings: MetricSettings) -> AggregateSpec:
        return AggregateSpec.deciding(term.row)

    def estimate(self, term: s.Count, view: View, context: Context) -> Ratio:
        truth, ones = view.cube.truth(term.row), np.ones(view.grid.size)
        kinds, units = Kinds(view, truth, 2, truth == UNDECIDED), (np.arange(2.0), np.zeros(2))
        return _Total(kinds, context, kinds.sums("size")[TRUE], ones, *units, ones < 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class FlipRate(Metric):
    range: tuple[float, float] = (0, 1)
    is_proportion: bool = True
    has_influence: bool = True
    reads_decision: bool = True

    def world(self, term: s.FlipRate, scope: Scope) -> Scope:
        return (*scope, Transform(term.world))

    def spec(self, term: s.FlipRate, settings: MetricSettings) -> AggregateSpec:
        return DECISIONS_BEFORE

    def estimate(self, term: s.FlipRate, view: View, context: Context) -> Ratio:
        return share(flips(view), context, np.zeros(view.grid.size, bool))


def flips(view: View) -> Kinds:
    """Kind 1 has another decision than before the transformation."""
    now, before = view.cube, view.cube.before
    if now.roles.task == "binary":
        was, is_now = (cube.truth(s.Outcome("predicted")) for cube in (before, now))
        kind = np.where((was == UNDECIDED) | (is_now == UNDECIDED), UNDECIDED, was != is_now)
    elif now.roles.task == "multiclass":
        differs = before.frame[PREDICTED.name] != now.frame[PREDICTED.name]
        kind = differs.cast(int).fill_null(UNDECIDED).to_numpy()
    else:
        raise InputError("flip_rate needs decisions, and a regression has none")
    return Kinds(view, kind.astype(np.int8), 2, kind == UNDECIDED)
