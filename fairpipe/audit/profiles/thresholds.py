"""How each gap and ratio would move with the threshold."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fairpipe.audit import catalog
from fairpipe.audit.profiles import bins
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope, scope_text

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config
    from fairpipe.audit.model import Model
    from fairpipe.audit.model.cells import Floats

MOST_GROUPINGS = 4
# Their formulas only name the columns that they read.
_WITHOUT_A_CURVE = ("scan", "monitor")


def disparities(config: "Config") -> list[tuple[Scope, s.Disparity]]:
    """The plain disparities of rates that the checks test in the world that they start in."""
    if config.columns.prediction is not None or config.threshold == "soft":
        return []
    found = dict.fromkeys(
        (check.start(config), term)
        for check in config.checks
        if check.keyword not in _WITHOUT_A_CURVE
        for term in _tested(check.outline(config), config)
        if isinstance(term, s.Disparity) and not term.control and _follows_threshold(term.term)
    )
    groupings = [*dict.fromkeys(term.by for _, term in found)][:MOST_GROUPINGS]
    return [(scope, term) for scope, term in found if term.by in groupings]


def tables(model: "Model") -> Iterator[pl.DataFrame]:
    for scope, term in disparities(model.config):
        roles, found = model.roles(scope), bins.histograms(model, scope, term.by)
        if found is None or roles.prediction is not None or roles.is_soft:
            continue
        everyone = found.weights.sum(axis=(0, 1))
        # Where scores are few, as deciles are, only an edge with scores at it is a new threshold.
        is_shown = everyone[1:] > 0
        if is_shown.sum() > 1 and (values := _curve(model, scope, term, found)) is not None:
            columns = {
                "world": scope_text(scope),
                "term": to_text(term),
                "threshold": bins.Ruler.of(roles).edges,
                "value": values,
                "positive_rate": _from_each_edge(everyone) / everyone.sum(),
            }
            yield pl.DataFrame(columns).filter(is_shown).fill_nan(None)


def _curve(
    model: "Model", scope: Scope, term: s.Disparity, found: bins.Histograms
) -> "Floats | None":
    """The disparity at each edge; NaN wherever a group has no value."""
    assert isinstance(term.term, s.Statistic)
    weights = found.weights
    if model.plan.catalog.rate(term.term.name).reads == "decision":
        weights = np.stack([weights.sum(axis=0), np.zeros_like(weights[0])])
    elif model.labels_are_selective:
        return None
    reference = None if term.against is None else model.key(term.against)
    tally = model.tally(scope, term.term)
    if len(found.keys) < 2 or tally is None or reference not in (None, *found.keys):
        return None
    kinds = np.concatenate([weights[:2].cumsum(axis=-1)[..., :-1], _from_each_edge(weights[:2])])
    with np.errstate(all="ignore"):
        rates = np.tensordot(tally.unit_numerator, kinds, 1)
        rates /= np.tensordot(tally.unit_denominator, kinds, 1)
        rates[~np.isfinite(rates)] = np.nan
        other = rates.max(axis=0) if reference is None else rates[found.keys.index(reference)]
        low, high = np.minimum(rates, other), np.maximum(rates, other)
        gaps: Floats = (high - low).max(axis=0)
        ratios: Floats = np.where(low == high, 1.0, low / high).min(axis=0)
    return gaps if term.kind == "gap" else ratios


def _from_each_edge(weights: "Floats") -> "Floats":
    """The weight at or above each edge."""
    return weights[..., :0:-1].cumsum(axis=-1)[..., ::-1]


def _tested(formula: s.Node, config: "Config") -> Iterator[s.Term]:
    if isinstance(formula, s.Test):
        yield formula.term
    elif isinstance(formula, s.Reference):
        yield from _tested(config.named_formulas.formulas[formula.name], config)
    elif isinstance(formula, s.Not | s.And | s.Or | s.Implies):
        for part in s.children(formula):
            yield from _tested(part, config)


def _follows_threshold(term: s.Term) -> bool:
    if not isinstance(term, s.Statistic) or term.of_class is not None:
        return False
    return term.name not in (*catalog.OF_SCORES, *catalog.REGRESSION, "base_rate")
