"""How each gap and ratio would move with the threshold."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fairpipe.audit.profiles import bins
from fairpipe.config.model import Config
from fairpipe.cubes.grid import Floats
from fairpipe.data.keys import key_of
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.rates import Rate
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope, scope_text

MOST_GROUPINGS = 4
# Their formulas only name the columns that they read.
_WITHOUT_A_CURVE = ("scan", "monitor")


def disparities(config: Config) -> list[tuple[Scope, s.Disparity]]:
    """The plain disparities of rates that the checks test in the world that they start in."""
    if config.columns.prediction is not None or config.threshold == "soft":
        return []
    found = dict.fromkeys(
        (check.start(config), term)
        for check in config.checks
        if check.keyword not in _WITHOUT_A_CURVE
        for term in _tested(check.outline(config), config)
        if isinstance(term, s.Disparity) and not term.control and _follows_threshold(term.term)
        if not config.is_fitted(term)
    )
    groupings = [*dict.fromkeys(term.by for _, term in found)][:MOST_GROUPINGS]
    return [(scope, term) for scope, term in found if term.by in groupings]


def tables(config: Config, cubes: Cubes) -> Iterator[pl.DataFrame]:
    for scope, term in disparities(config):
        roles, found = cubes.roles(scope), bins.histograms(cubes, scope, term.by)
        if found is None or roles.prediction is not None or roles.is_soft:
            continue
        everyone = found.weights.sum(axis=(0, 1))
        # Where scores are few, as deciles are, only an edge with scores at it is a new threshold.
        is_shown = bins.apart(everyone[1:] > 0, found.people.sum(axis=0), config)
        if is_shown.sum() > 1 and (values := _curve(cubes, scope, term, found)) is not None:
            columns = {
                "world": [scope_text(scope)] * is_shown.sum(),
                "term": [to_text(term)] * is_shown.sum(),
                "threshold": bins.Ruler.of(roles).edges[is_shown],
                "value": values[is_shown],
                "positive_rate": bins.from_each_edge(everyone)[is_shown] / everyone.sum(),
            }
            yield pl.DataFrame(columns, nan_to_null=True)


def _curve(cubes: Cubes, scope: Scope, term: s.Disparity, found: bins.Histograms) -> Floats | None:
    """The disparity at each edge; NaN wherever a group has no value."""
    rate, weights = cubes.metric(term.term), found.weights
    assert isinstance(rate, Rate)
    if rate.reads == "decision":
        weights = np.stack([weights.sum(axis=0), np.zeros_like(weights[0])])
    elif bins.are_labels_skewed(cubes, scope, term.term, term.by):
        return None
    reference = None if term.against is None else tuple(key_of(k.value) for k in term.against)
    if len(found.keys) < 2 or reference not in (None, *found.keys):
        return None
    kinds = np.concatenate(
        [weights[:2].cumsum(axis=-1)[..., :-1], bins.from_each_edge(weights[:2])]
    )
    with np.errstate(all="ignore"):
        rates = np.tensordot(rate.sums.numerator, kinds, 1)
        rates /= np.tensordot(rate.sums.denominator, kinds, 1)
        rates[~np.isfinite(rates)] = np.nan
        other = rates.max(axis=0) if reference is None else rates[found.keys.index(reference)]
        low, high = np.minimum(rates, other), np.maximum(rates, other)
        if term.direction and reference is not None:
            rates = np.delete(rates, found.keys.index(reference), axis=0)
            low, high = (rates, other) if term.direction == "below" else (other, rates)
        gaps: Floats = (high - low).max(axis=0)
        ratios: Floats = np.where(low == high, 1.0, low / high).min(axis=0)
    return gaps if term.kind == "gap" else np.where(np.isinf(ratios), np.nan, ratios)


def _tested(formula: s.Node, config: Config) -> Iterator[s.Term]:
    if isinstance(formula, s.Test):
        yield formula.term
    elif isinstance(formula, s.Reference):
        yield from _tested(config.named_formulas.formulas[formula.name], config)
    elif isinstance(formula, s.Not | s.And | s.Or | s.Implies):
        for part in s.children(formula):
            yield from _tested(part, config)


def _follows_threshold(term: s.Term) -> bool:
    is_of_positives = isinstance(term, s.Statistic) and term.of_class is None
    return is_of_positives and isinstance(rate := metric_of(term), Rate) and rate.reads_decision
