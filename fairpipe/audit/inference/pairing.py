"""The limits of a `change` between two worlds over the same rows, from their joint cube."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import torch

from fairpipe.audit.inference import influence
from fairpipe.audit.inference.samples import defined_groups, squared
from fairpipe.audit.inference.standardising import stratified
from fairpipe.audit.model import distances
from fairpipe.audit.model.cells import Grid, Indices, View
from fairpipe.audit.model.scoring import is_auc
from fairpipe.audit.planning import routes
from fairpipe.data.dimensions import Score
from fairpipe.data.world import Roles
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statistics.estimates import Limits
from fairpipe.statistics.paired import Paired
from fairpipe.statistics.variation import MOST_CATEGORIES_TO_ENUMERATE, variation_change_limits

if TYPE_CHECKING:
    from fairpipe.audit.model import Model

LimitsAt = Callable[[float, float], Limits]
"""Given the error rate, and how many times the rows to suppose."""


def paired_limits(model: "Model", here: Measure, there: Measure) -> LimitsAt | None:
    """For the two parts of a `change`; None if they cannot be paired."""
    term, scope, roles = here.term, there.scope, model.roles(here.scope)
    need = routes.joint_need(scope, term, model.config)
    if need is None or _groups_of(here) != _groups_of(there):
        return None
    from_rows = Score() in need.dimensions
    lacks_scores = roles.is_soft and not model.config.roles.is_soft and not from_rows
    if lacks_scores or not (from_rows or model.has(scope, need)):
        return None
    by = term.by if isinstance(term, s.Disparity) else ()
    joint = model.view(scope, need, by, from_rows=from_rows)
    views = joint.remember("untransformed", lambda: _untransformed(joint, roles)), joint
    if isinstance(term, s.Distance):
        return _of_variation(model, there, term, views)
    if not isinstance(term, s.Disparity):
        alone = _in_all_groups(model, term, views).take(torch.tensor(model.span(scope, joint)))
        return lambda alpha, growth: alone.grown(growth).change_limits(alpha)
    places, reference = model.compared(scope, by)[1], defined_groups(model, here)[1]
    if term.control:
        pairs = _standardised(model, term, views, places)
    else:
        pairs = _in_all_groups(model, term.term, views).take(torch.from_numpy(places))
    return lambda alpha, growth: pairs.grown(growth).disparity_change_limits(
        term.kind, alpha, reference
    )


def _groups_of(measure: Measure) -> object:
    return measure.breakdown and list(measure.breakdown.groups.keys)


def _untransformed(joint: View, roles: Roles) -> View:
    """The joint cube's rows as they were, with the groups numbered as they are now."""
    cells = joint.cells.before(roles)
    grid = cells.grouped(joint.grid.by)
    number = {key: place for place, key in enumerate(joint.grid.key_list)}
    group = np.array([number.get(key, -1) for key in grid.key_list], np.intp)[grid.group]
    return View(cells, Grid(grid.by, joint.grid.keys, group.clip(0)), joint.kept & (group >= 0))


def _in_all_groups(model: "Model", term: s.Term, views: tuple[View, View]) -> Paired:
    def in_world(view: View) -> influence.Influence:
        assert isinstance(term, s.Probability | s.Mean | s.Statistic)
        if is_auc(term):
            return influence.of_auc(view)
        return influence.of_ratio(model, model.tally_in(view, term))

    return views[1].remember(("paired", term), lambda: influence.pair(*map(in_world, views)))


def _standardised(
    model: "Model", disparity: s.Disparity, views: tuple[View, View], places: Indices
) -> Paired:
    term, among = disparity.term, views[0].cells_of(places) | views[1].cells_of(places)
    assert isinstance(term, s.Probability | s.Mean | s.Statistic)
    strata = (stratified(model, view.of_groups(places, among), term, disparity) for view in views)
    return influence.pair(*(influence.of_standardised(model, each) for each in strata))


def _of_variation(
    model: "Model", there: Measure, term: s.Distance, views: tuple[View, View]
) -> LimitsAt | None:
    cells, inside = views[1].cells, model.cells_in(there.scope, views[1])
    points = [distances.categories(view.cells, term.variable) for view in views]
    sides = np.array(
        [distances.sides_of(term, v.cells, p, inside) for v, p in zip(views, points, strict=True)]
    )[..., inside]
    both = pl.concat(each.filter(inside) for each in points)
    category = both.select(pl.struct(pl.all()).rank("dense")).to_numpy().reshape(2, -1)
    seen = np.unique(category[sides.any(1)])
    if len(seen) > MOST_CATEGORIES_TO_ENUMERATE:
        return None
    members = torch.from_numpy(sides[:, :, None] & (category[:, None, None] == seen[:, None]))
    weights, squares = (
        torch.from_numpy(cells.measure(name)[inside]) for name in ("w", squared(cells.roles))
    )
    return lambda alpha, growth: variation_change_limits(
        members.double(), weights * growth, squares * growth, alpha
    )
