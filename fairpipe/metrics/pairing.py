"""The limits of a `change` between two worlds over the same rows, from their joint cube."""

import numpy as np
import torch

from fairpipe.cubes.grid import Grid, Indices
from fairpipe.cubes.joint import Before, Product, QuantityBefore
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.cubes.view import View
from fairpipe.data.steps import can_pair_rows
from fairpipe.metrics.base import LimitsAt, as_span
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.influence import pair
from fairpipe.metrics.routes import route
from fairpipe.metrics.samples import defined_groups
from fairpipe.metrics.settings import MetricSettings
from fairpipe.metrics.strata import stratified
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statel.scope import Scope, Transform
from fairpipe.statistics.paired import Paired


def joint_spec(there: Scope, term: s.Term, settings: MetricSettings) -> AggregateSpec | None:
    """What pairs the term in a transformed world with the same before it; None if nothing can."""
    last = there[-1]
    assert isinstance(last, Transform)
    if isinstance(term, s.Disparity) and (term.kind == "smd" or settings.is_fitted(term)):
        return None
    inner, by = (term.term, term.by + term.control) if isinstance(term, s.Disparity) else (term, ())
    metric = metric_of(inner)
    if metric is None or (by and not metric.has_influence):
        return None
    own = metric.paired_spec(inner, settings)
    if own is None or not can_pair_rows(last.name, settings.step_lists, settings.roles):
        return None
    spec = route(there, settings).spec | own | AggregateSpec.by(by)
    moments = [*map(QuantityBefore, spec.quantities), *map(Product, spec.quantities)]
    return spec | AggregateSpec.of(*map(Before, spec.dimensions), *moments)


def paired_limits(cubes: Cubes, here: Measure, there: Measure) -> LimitsAt | None:
    """For the two parts of a `change`; None if they cannot be paired."""
    term, scope = here.term, there.scope
    spec = joint_spec(scope, term, cubes.settings)
    if spec is None or _groups_of(here) != _groups_of(there):
        return None
    lacks_scores = cubes.roles(here.scope).is_soft and not cubes.settings.roles.is_soft
    if not spec.is_private and (lacks_scores or not cubes.has(scope, spec)):
        return None
    joint = cubes.view(scope, spec, term.by if isinstance(term, s.Disparity) else ())
    views = joint.remember("untransformed", lambda: _untransformed(joint)), joint

    if not isinstance(term, s.Disparity):
        first, second = (cubes.estimate_in(view, term) for view in views)
        return first.change_limits(second, cubes.span(scope, joint))
    kind = term.kind
    assert kind != "smd"
    places, reference = cubes.compared(scope, term.by)[1], defined_groups(here)[1]
    if term.control:
        pairs = _standardised(cubes, term, views, places)
    else:
        both = [cubes.estimate_in(view, term.term).influence for view in views]
        pairs = joint.remember(tuple(both), lambda: pair(*both)).take(torch.from_numpy(places))
    return lambda alpha, growth: as_span(
        pairs.grown(growth).disparity_change_limits(kind, alpha, reference, term.direction)
    )


def _groups_of(measure: Measure) -> object:
    return measure.breakdown and list(measure.breakdown.groups.keys)


def _untransformed(joint: View) -> View:
    """The joint cube's rows as they were, with the groups numbered as they are now."""
    cube = joint.cube.before
    grid = cube.grouped(joint.grid.by)
    number = {key: place for place, key in enumerate(joint.grid.key_list)}
    group = np.array([number.get(key, -1) for key in grid.key_list], np.intp)[grid.group]
    return View(cube, Grid(grid.by, joint.grid.keys, group.clip(0)), joint.kept & (group >= 0))


def _standardised(
    cubes: Cubes, disparity: s.Disparity, views: tuple[View, View], places: Indices
) -> Paired:
    among = views[0].cells_of(places) | views[1].cells_of(places)
    strata = (
        stratified(cubes, v.of_groups(places, among), disparity.term, disparity) for v in views
    )
    return pair(*(each.influence(cubes) for each in strata))
