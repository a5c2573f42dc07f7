"""Every metric, and the one that a term stands for."""

from collections import ChainMap
from collections.abc import Container, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from fairpipe.data.world import Roles
from fairpipe.metrics.base import Metric
from fairpipe.metrics.calibration import CALIBRATION_ERROR
from fairpipe.metrics.distances import DISTANCES
from fairpipe.metrics.means import REGRESSION, ColumnMean
from fairpipe.metrics.ranks import AUC
from fairpipe.metrics.rates import RATES, Rate, RowSums
from fairpipe.metrics.recalibration import RECALIBRATION
from fairpipe.metrics.risks import RISKS
from fairpipe.metrics.shares import Count, FlipRate, Probability
from fairpipe.statel import syntax as s
from fairpipe.statel.presets import ALIASES

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        *RATES,
        *REGRESSION,
        AUC,
        CALIBRATION_ERROR,
        *RISKS,
        *RECALIBRATION,
    )
}
BUILT_IN = ChainMap[str, Any](ALIASES, METRICS).keys()
OF_RISKS = frozenset(metric.name for metric in (*RISKS, *RECALIBRATION))
"""They take no class, and a config may have a statistic or a definition of the same name."""

Custom = Mapping[str, RowSums | None]
"""A config's own `statistics`."""

_FORMS: dict[type[s.Node], Metric] = {
    s.Probability: Probability(),
    s.Count: Count(),
    s.Mean: ColumnMean(),
    s.FlipRate: FlipRate(),
}


class OwnName(str):
    """Of one of a config's `statistics`, which wins over a built-in one."""


def with_own_names(node: Any, own: Container[str]) -> Any:
    """The formula, with the statistics of these names marked as the config's."""
    if isinstance(node, s.Statistic):
        return replace(node, name=OwnName(node.name)) if node.name in own else node
    if isinstance(node, tuple):
        return tuple(with_own_names(each, own) for each in node)
    if not isinstance(node, s.Node) or not s.children(node):
        return node
    return replace(node, **{key: with_own_names(part, own) for key, part in vars(node).items()})


def named(name: str, custom: Custom | None = None) -> Metric:
    """Any other name is a config's own. Without `custom` it can be described, not estimated."""
    custom = custom or {}
    is_own = isinstance(name, OwnName) or name in custom
    built_in = None if is_own else METRICS.get(ALIASES.get(name, name))
    return _own(name, custom.get(name)) if built_in is None else built_in


def is_overall(name: str) -> bool:
    """Whether, without a class, the statistic is about all classes at once."""
    return named(name).is_overall


def metric_of(term: s.Node, custom: Custom | None = None) -> Metric | None:
    """None for what is no term, and for `gap`, `ratio` and `change`, which hold another."""
    if isinstance(term, s.Statistic):
        return named(term.name, custom)
    return DISTANCES[term.kind] if isinstance(term, s.Distance) else _FORMS.get(type(term))


def innermost(term: s.Term) -> Metric:
    while isinstance(term, s.Disparity | s.Change):
        term = term.term
    metric = metric_of(term)
    assert metric is not None
    return metric


def reported(roles: Roles, custom: Custom) -> list[Metric]:
    """Those of the table of statistics: all that these columns allow, and any cube can give."""
    if roles.task == "regression":
        return [metric for metric in REGRESSION if roles.label or not metric.needs_label]
    rates = [*RATES, *(_own(name, sums) for name, sums in custom.items())]
    return [rate for rate in rates if roles.label or rate.reads == "decision"]


@lru_cache
def _own(name: str, sums: RowSums | None) -> Rate:
    return Rate(name=OwnName(name), statistic=sums)
