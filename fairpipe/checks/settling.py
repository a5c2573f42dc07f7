"""The bounds that a test is judged by, and what would settle it if they do not."""

from collections.abc import Callable
from itertools import count
from math import inf, sqrt

from fairpipe.base.wording import figure
from fairpipe.metrics.base import Span
from fairpipe.metrics.catalog import innermost, metric_of
from fairpipe.metrics.clusters import has_clusters
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.limits import limits_of
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Bounds, Measure
from fairpipe.statel.ranges import agreement, allows, edges

_MOST_GROWTH = 2.0**16
_MOST_SEARCHES = 100
_FEW_CLUSTERS = "the rows lie in too few clusters to tell, or this term has no sound interval"


def bounds(cubes: Cubes, test: s.Test, measure: Measure, alpha: float) -> Bounds:
    """An interval that misses the population's value with chance `alpha` at most."""
    span_at = limits_of(cubes, measure)
    span = _within_reach(test.term, span_at(alpha, 1))
    if measure.value is None or agreement(test.allowed, *span) is not None:
        return Bounds(*span)
    if span[1] - span[0] == inf:
        reason = innermost(test.term).without_interval
        return Bounds(*span, _FEW_CLUSTERS if has_clusters(cubes, measure.scope) else reason)

    if next(cubes.remember("searches for more rows", count)) < _MOST_SEARCHES:
        growth = _least_growth(lambda f: agreement(test.allowed, *span_at(alpha, f)) is not None)
    else:
        growth = _growth_by_square_root(test, float(measure.value), span)
    if growth > _MOST_GROWTH:
        return Bounds(*span, "at these values no likely number of rows would settle it")
    more = float(f"{max(round(cubes.size(measure.scope) * (growth - 1)), 1):.2g}")
    ending = "pass" if allows(test.allowed, measure.value) else "failure"
    alike = "like these, in new clusters," if has_clusters(cubes, measure.scope) else "like these"
    return Bounds(*span, f"about {figure(more)} more rows {alike} would settle it as a {ending}")


def _within_reach(term: s.Term, span: Span) -> Span:
    """No share, nor a gap between shares, is more than 1 or changes by more."""
    inner = term.term if isinstance(term, s.Change) else term
    inner = inner.term if isinstance(inner, s.Disparity) and inner.kind == "gap" else inner
    metric = metric_of(inner)
    if metric is None or metric.range != (0, 1) or span[1] - span[0] == inf:
        return span
    return max(span[0], -1.0), min(span[1], 1.0)


def _least_growth(settles: Callable[[float], bool]) -> float:
    """How many times the rows it takes."""
    low, high = 1.0, 2.0
    while not settles(high):
        if high >= _MOST_GROWTH:
            return inf
        low, high = high, high**2
    while high > 1.1 * low:
        middle = sqrt(low * high)
        low, high = (low, middle) if settles(middle) else (middle, high)
    return high


def _growth_by_square_root(test: s.Test, value: float, span: Span) -> float:
    """A quicker guess, for audits with very many open tests."""
    low, high = map(float, span)
    inside = [float(edge) for edge in edges(test.allowed) if low <= edge <= high]
    return max(
        (((high if edge > value else low) - value) / (edge - value)) ** 2 if edge != value else inf
        for edge in inside or [value]
    )
