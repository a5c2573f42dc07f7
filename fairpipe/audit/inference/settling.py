"""The bounds that a test is judged by, and what would settle it if they do not."""

from collections.abc import Callable
from itertools import count
from math import inf, sqrt
from typing import TYPE_CHECKING

from fairpipe.audit.catalog import REGRESSION
from fairpipe.audit.inference.term_limits import Span, estimator
from fairpipe.data.cube import Need
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Bounds, Measure
from fairpipe.statel.ranges import agreement, edges
from fairpipe.statistics.estimates import FEWEST_ROWS_FOR_A_MEAN
from fairpipe.wording import figure

if TYPE_CHECKING:
    from fairpipe.audit.model import Model

_MOST_GROWTH = 2.0**16
_MOST_SEARCHES = 100


def bounds(model: "Model", test: s.Test, measure: Measure, alpha: float) -> Bounds:
    """An interval that misses the population's value with chance `alpha` at most."""
    span_at = estimator(model, measure)
    span = span_at(alpha, 1)
    if measure.value is None or agreement(test.allowed, *span) is not None:
        return Bounds(*span)
    if span[1] - span[0] == inf:
        return Bounds(*span, _why_unbounded(test.term))

    if next(model.remember("searches for more rows", count)) < _MOST_SEARCHES:
        growth = _least_growth(lambda f: agreement(test.allowed, *span_at(alpha, f)) is not None)
    else:
        growth = _growth_by_square_root(test, float(measure.value), span)
    if growth > _MOST_GROWTH:
        return Bounds(*span, "at these values no likely number of rows would settle it")
    view = model.view(measure.scope, Need())
    rows = view.total("size")[model.group_of(measure.scope, view) or 0]
    more = float(f"{max(round(rows * (growth - 1)), 1):.2g}")
    return Bounds(*span, f"about {figure(more)} more rows like these would settle it")


def _why_unbounded(term: s.Term) -> str:
    while isinstance(term, s.Disparity | s.Change):
        term = term.term
    name = term.name if isinstance(term, s.Statistic) else None
    if isinstance(term, s.Distance) or name == "calibration_error":
        return f"{name or 'winf'} has no sound interval; judge it in a check without `confidence`"
    if isinstance(term, s.Mean) or name in REGRESSION:
        rows = FEWEST_ROWS_FOR_A_MEAN
        return f"a mean has no sound interval without {rows} rows in each group, not all alike"
    return "these rows give no sound interval at an error rate shared by so many comparisons"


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
