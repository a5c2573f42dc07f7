"""Figures that are made of people's own values, and so tell them where the people are few."""

from functools import partial

import numpy as np

from fairpipe.cubes.cube import FALSE, TRUE, carriers
from fairpipe.cubes.grid import Mask
from fairpipe.metrics.base import Estimate
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.rates import Rate
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope


def is_of_values(cubes: Cubes, scope: Scope, term: s.Term) -> bool:
    """As opposed to a count of decisions and labels."""
    if (metric := metric_of(term, cubes.custom)) is None:
        return False
    is_soft = isinstance(metric, Rate) and not cubes.roles(scope).has_decisions
    return is_soft or metric.is_mean or metric.needs_score


def rests_on_few(cubes: Cubes, estimate: Estimate, term: s.Term, least: int) -> Mask:
    """For each group. However large it is, few may have the label and the value."""
    view, metric = estimate.view, cubes.metric(term)

    def work_out() -> Mask:
        parts = [~estimate.is_undecided & (view.cube.measure("w") > 0)]
        if isinstance(metric, Rate) and metric.needs_label:
            # Under `threshold: soft` its terms are each class's sum of scores.
            label = view.cube.truth(s.Outcome("actual"))
            parts = [parts[0] & (label == each) for each in (FALSE, TRUE)]
        totals = (partial(view.total, where=each) for each in parts)
        sizes = np.array([carriers(view.cube.roles, total) for total in totals])
        return np.asarray(((sizes > 0) & (sizes < least)).any(0))

    return view.remember(("few", term, least), work_out)
