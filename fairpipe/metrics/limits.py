"""Where any term lies in the population."""

from fractions import Fraction
from math import inf

from fairpipe.metrics.base import LimitsAt, Span, as_span
from fairpipe.metrics.clusters import effects_in
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.fits import Fitted
from fairpipe.metrics.pairing import paired_limits
from fairpipe.metrics.samples import compared_sample, defined_groups
from fairpipe.metrics.smd import smd_limits
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure, Number
from fairpipe.statistics.pairwise import disparity_limits


def limits_of(cubes: Cubes, measure: Measure) -> LimitsAt:
    """For a measure that has a value, or a partial one."""
    term = measure.term
    if isinstance(term, s.Disparity):
        return _of_disparity(cubes, measure, term)
    if isinstance(term, s.Change):
        return _of_change(cubes, measure)
    estimate, group = cubes.locate(measure.scope, term)
    if group is None:
        return lambda *_: (0.0, 0.0)
    if (sample := compared_sample(cubes, measure)) is not None:
        return lambda alpha, growth: as_span(sample.grown(growth).limits(alpha / 2))
    own = estimate.limits(group)
    return lambda alpha, growth: own(
        alpha, growth / effects_in(cubes, measure.scope, term, alpha / 2)[group]
    )


def _of_disparity(cubes: Cubes, measure: Measure, term: s.Disparity) -> LimitsAt:
    (defined, reference), breakdown = defined_groups(measure), measure.breakdown
    assert breakdown is not None
    if isinstance(breakdown, Fitted):
        # Its limits are those of all the groups in the fit.
        return (lambda *_: (-inf, inf)) if measure.gone else breakdown.limits(term, reference)
    if (whole := compared_sample(cubes, measure)) is not None:
        sample, kind = whole.take(defined), term.kind
        if kind == "smd":
            return smd_limits(cubes, measure.scope, term, sample, defined, reference)
        return lambda alpha, growth: as_span(
            disparity_limits(kind, sample.grown(growth), alpha, reference, term.direction)
        )
    groups = [limits_of(cubes, breakdown.measure(index)) for index in defined.tolist()]
    return lambda alpha, growth: disparity_of_spans(
        term, [group(alpha / len(groups), growth) for group in groups], reference
    )


def disparity_of_spans(term: s.Disparity, spans: list[Span], reference: int | None) -> Span:
    """The disparities that are possible if every group's value lies in its span."""
    sides = [(spans, spans)]
    if reference is not None:
        own, others = [spans[reference]], spans[:reference] + spans[reference + 1 :]
        ways = {"above": (own, others), "below": (others, own)}
        sides = [ways[term.direction]] if term.direction else [*ways.values()]
    sure = [(min(high for _, high in a), max(low for low, _ in b)) for a, b in sides]
    possible = [(min(low for low, _ in a), max(high for _, high in b)) for a, b in sides]

    def worst(pairs: list[Span]) -> Number:
        if term.direction:
            ((smaller, larger),) = pairs
            if term.kind == "gap":
                return larger - smaller
            if smaller == larger:
                return Fraction(1)
            return max(smaller, Fraction(0)) / larger if larger > 0 else inf
        if term.kind == "gap":
            return max(Fraction(0), *(larger - smaller for smaller, larger in pairs))
        return min(
            Fraction(1) if smaller >= larger else smaller / larger if smaller > 0 else Fraction(0)
            for smaller, larger in pairs
        )

    return (worst(sure), worst(possible)) if term.kind == "gap" else (worst(possible), worst(sure))


def _of_change(cubes: Cubes, measure: Measure) -> LimitsAt:
    here, there = measure.parts
    if (limits := paired_limits(cubes, here, there)) is not None:
        return limits
    now, before = limits_of(cubes, here), limits_of(cubes, there)

    def unpaired(alpha: float, growth: float) -> Span:
        """Sound however the two worlds depend on each other."""
        (low, high), (was_low, was_high) = now(alpha / 2, growth), before(alpha / 2, growth)
        return low - was_high, high - was_low

    return unpaired
