"""Where each kind of term lies in the population."""

from collections.abc import Callable
from fractions import Fraction
from math import inf
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import torch

from fairpipe.audit.inference.pairing import paired_limits
from fairpipe.audit.inference.samples import (
    Sample,
    auc_sample,
    compared_sample,
    defined_groups,
    sample_of,
    squared,
)
from fairpipe.audit.inference.standardising import strata_of
from fairpipe.audit.model import distances
from fairpipe.audit.model.scoring import is_auc, score_view
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure, Number
from fairpipe.statel.scope import Scope, Transform
from fairpipe.statistics.estimates import Limits
from fairpipe.statistics.pairwise import disparity_limits
from fairpipe.statistics.variation import variation_limits

if TYPE_CHECKING:
    from fairpipe.audit.model import Model

Span: TypeAlias = tuple[Number, Number]
Estimator: TypeAlias = Callable[[float, float], Span]
"""The span at an error rate, had the same values come from so many times the rows."""


def estimator(model: "Model", measure: Measure) -> Estimator:
    """For a measure that has a value, or a partial one."""
    term, value = measure.term, measure.value
    if isinstance(term, s.Count) and value is not None:
        return lambda *_: (value, value)
    if isinstance(term, s.Disparity):
        return _of_disparity(model, measure, term)
    if isinstance(term, s.Change):
        return _of_change(model, measure)
    if isinstance(term, s.Distance) and term.kind == "tv":
        return _of_variation(model, measure.scope, term)
    if (sample := _one_sample(model, measure.scope, term)) is None:
        return lambda *_: (-inf, inf)
    return lambda alpha, growth: _span(sample.grown(growth).limits(alpha / 2))


def _span(limits: Limits) -> Span:
    return float(limits.low), float(limits.high)


def _one_sample(model: "Model", scope: Scope, term: s.Term) -> Sample | None:
    if is_auc(term):
        view = score_view(model, scope)
        return auc_sample(view).take(torch.tensor([model.group_of(scope, view)]))
    if (tally := model.tally(scope, term)) is None:
        return None
    where = (*scope, Transform(term.world)) if isinstance(term, s.FlipRate) else scope
    return sample_of(model, tally).take(torch.tensor([model.group_of(where, tally.view)]))


def _of_disparity(model: "Model", measure: Measure, term: s.Disparity) -> Estimator:
    defined, reference = defined_groups(model, measure)
    breakdown = measure.breakdown
    assert breakdown is not None
    if term.control:
        whole: Sample | None = strata_of(model, measure.scope, term).standardised_sample(model)
    elif is_auc(term.term):
        places = torch.from_numpy(model.compared(measure.scope, term.by)[1])
        whole = auc_sample(score_view(model, measure.scope, term.by)).take(places)
    else:
        whole = compared_sample(model, measure)
    if whole is not None:
        sample = whole.take(defined)
        return lambda alpha, growth: _span(
            disparity_limits(term.kind, sample.grown(growth), alpha, reference)
        )
    groups = [estimator(model, breakdown.measure(index)) for index in defined.tolist()]
    return lambda alpha, growth: _disparity_of_spans(
        term, [group(alpha / len(groups), growth) for group in groups], reference
    )


def _disparity_of_spans(term: s.Disparity, spans: list[Span], reference: int | None) -> Span:
    """The disparities that are possible if every group's value lies in its span."""
    sides = [(spans, spans)]
    if reference is not None:
        own, others = [spans[reference]], spans[:reference] + spans[reference + 1 :]
        sides = [(own, others), (others, own)]
    sure = [(min(high for _, high in a), max(low for low, _ in b)) for a, b in sides]
    possible = [(min(low for low, _ in a), max(high for _, high in b)) for a, b in sides]

    def worst(pairs: list[Span]) -> Number:
        if term.kind == "gap":
            return max(Fraction(0), *(larger - smaller for smaller, larger in pairs))
        return min(
            Fraction(1) if smaller >= larger else smaller / larger if smaller > 0 else Fraction(0)
            for smaller, larger in pairs
        )

    return (worst(sure), worst(possible)) if term.kind == "gap" else (worst(possible), worst(sure))


def _of_change(model: "Model", measure: Measure) -> Estimator:
    here, there = measure.parts
    if (limits := paired_limits(model, here, there)) is not None:
        return lambda alpha, growth: _span(limits(alpha, growth))
    now, before = estimator(model, here), estimator(model, there)

    def unpaired(alpha: float, growth: float) -> Span:
        """Sound however the two worlds depend on each other."""
        (low, high), (was_low, was_high) = now(alpha / 2, growth), before(alpha / 2, growth)
        return low - was_high, high - was_low

    return unpaired


def _of_variation(model: "Model", scope: Scope, term: s.Distance) -> Estimator:
    view, points = distances.distance_cells(model, scope, term)
    cells = view.cells
    sides = distances.sides_of(term, cells, points, model.cells_in(scope, view))
    weights, squares = (
        torch.from_numpy(np.stack(distances.distributions(points, cells.measure(name), sides)))
        for name in ("w", squared(cells.roles))
    )
    return lambda alpha, growth: _span(variation_limits(weights * growth, squares * growth, alpha))
