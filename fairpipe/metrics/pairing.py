"""The limits of a `change`, from how the errors of its two worlds go together."""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from fairpipe.cubes.cube import Cube, add_up
from fairpipe.cubes.grid import Grid, Indices
from fairpipe.cubes.joint import Before, Product, QuantityBefore
from fairpipe.cubes.specs import ROWS, AggregateSpec
from fairpipe.cubes.view import View
from fairpipe.data.steps import can_pair_rows
from fairpipe.metrics.base import LimitsAt, as_span
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.clusters import has_clusters, joint_spread_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.influence import paired_noise
from fairpipe.metrics.routes import route
from fairpipe.metrics.samples import compared_sample, defined_groups, places_of
from fairpipe.metrics.settings import MetricSettings
from fairpipe.metrics.strata import stratified
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statel.scope import Member, Scope, Transform
from fairpipe.statistics.cluster_sums import MOST_CORRELATED
from fairpipe.statistics.clustered import Clustered
from fairpipe.statistics.estimates import FEWEST_ROWS_FOR_A_MEAN, Means
from fairpipe.statistics.paired import Noise, Paired, PairedClusters


class Pairing(NamedTuple):
    """The cubes that pair a term in a transformed world with the same before it."""

    joint: AggregateSpec
    whole: AggregateSpec | None
    """Of all rows before, where some may be dropped on the way."""

    def counted_in(self, there: Scope) -> list[tuple[Scope, AggregateSpec]]:
        return [(there, self.joint), *([(there[:-1], self.whole)] if self.whole else [])]


def pairing_of(there: Scope, term: s.Term, settings: MetricSettings) -> Pairing | None:
    last, found = there[-1], route(there, settings)
    assert isinstance(last, Transform)
    if not _may_be_paired(term, settings):
        return None
    inner, by = s.grouped(term)
    by += term.control if isinstance(term, s.Disparity) else ()
    metric = metric_of(inner)
    if metric is None or (by and not metric.has_influence):
        return None
    if (own := metric.paired_spec(inner, settings)) is None:
        return None
    spec = found.spec | own | AggregateSpec.by(by)
    moments = [*map(QuantityBefore, spec.quantities), *map(Product, spec.quantities)]
    joint = spec | AggregateSpec.of(*map(Before, spec.dimensions), *moments)
    about = last.name, settings.step_lists, settings.roles
    if can_pair_rows(*about):
        return Pairing(joint, None)
    is_at_once = not any(isinstance(move, Member) for move in found.world)
    is_paired = is_at_once and metric.has_influence and can_pair_rows(*about, or_fewer=True)
    return Pairing(joint, spec) if is_paired else None


def paired_limits(cubes: Cubes, here: Measure, there: Measure) -> LimitsAt | None:
    """For the two parts of a `change`; None if it is unknown how they go together."""
    term = here.term
    if _groups_of(here) != _groups_of(there) or not _may_be_paired(term, cubes.settings):
        return None
    now, before = compared_sample(cubes, here), compared_sample(cubes, there)
    pairs: Paired | None = None
    if has_clusters(cubes, here.scope) or has_clusters(cubes, there.scope):
        if isinstance(now, Clustered) and isinstance(before, Clustered):
            pairs = _by_clusters(cubes, here, there, now, before)
    elif now is None or before is None:
        return _by_its_own_method(cubes, here, there)
    elif _is_another_period(cubes, there.scope):
        pairs = Paired(now, before, Noise(now.noise, before.noise, torch.zeros_like(now.value)))
    elif isinstance(now, Means) and _drops_few(cubes, here, there):
        return None
    elif (noise := _by_rows(cubes, here, there)) is not None:
        pairs = Paired(now, before, noise)
    if pairs is None:
        return None
    if not isinstance(term, s.Disparity):
        return lambda alpha, growth: as_span(pairs.grown(growth).change_limits(alpha))
    kind, reference = term.kind, defined_groups(here)[1]
    assert kind != "smd"
    return lambda alpha, growth: as_span(
        pairs.grown(growth).disparity_change_limits(kind, alpha, reference, term.direction)
    )


def _may_be_paired(term: s.Term, settings: MetricSettings) -> bool:
    return not (isinstance(term, s.Disparity) and (term.kind == "smd" or settings.is_fitted(term)))


def _is_another_period(cubes: Cubes, there: Scope) -> bool:
    """Its rows are others, or the same decisions once more, which can only make a change surer."""
    last = there[-1]
    assert isinstance(last, Transform)
    return cubes.settings.time is not None and last.name not in cubes.settings.transforms


def _drops_few(cubes: Cubes, here: Measure, there: Measure) -> bool:
    """The change in a mean then hangs on values of which too few were seen."""
    if (pairing := _pairing(cubes, here, there)) is None or pairing.whole is None:
        return False
    inner, by = s.grouped(here.term)
    before, after = (
        cubes.estimate(each.scope, inner, by).view.total("size")[places_of(cubes, each)]
        for each in (here, there)
    )
    return bool((before - after < FEWEST_ROWS_FOR_A_MEAN).any())


def _by_clusters(
    cubes: Cubes, here: Measure, there: Measure, now: Clustered, before: Clustered
) -> Paired | None:
    is_recalled = cubes.is_recalled(here.scope) or cubes.is_recalled(there.scope)
    if is_recalled or 3 * len(now.value) > MOST_CORRELATED:
        return None
    worlds = (here.scope, places_of(cubes, here)), (there.scope, places_of(cubes, there))
    joint = joint_spread_of(cubes, here.term, worlds)
    return joint and PairedClusters.of(now, before, joint)


def _by_rows(cubes: Cubes, here: Measure, there: Measure) -> Noise | None:
    term = here.term
    if (views := _views(cubes, here, there)) is None:
        return None
    places = places_of(cubes, there)
    if isinstance(term, s.Disparity) and term.control:
        before, now = (view.cells_of(places) for view in views)
        among = before | np.pad(now, (0, len(before) - len(now)))
        cut = (view.of_groups(places, among[: len(view.kept)]) for view in views)
        return paired_noise(*[stratified(cubes, v, term.term, term).influence for v in cut][::-1])
    inner = s.grouped(term)[0]
    noise = views[1].remember(
        (inner, Noise),
        lambda: paired_noise(*(cubes.estimate_in(view, inner).influence for view in views[::-1])),
    )
    return Noise(*(each[places] for each in noise))


def _by_its_own_method(cubes: Cubes, here: Measure, there: Measure) -> LimitsAt | None:
    if isinstance(here.term, s.Disparity) or (views := _views(cubes, here, there)) is None:
        return None
    first, second = (cubes.estimate_in(view, here.term) for view in views)
    return first.change_limits(second, cubes.span(there.scope, views[1]))


def _pairing(cubes: Cubes, here: Measure, there: Measure) -> Pairing | None:
    """One serves all the groups of a `for each`."""
    route = cubes.route(there.scope)
    key = Pairing, there.scope[-1], route.world, route.spec, here.term
    return cubes.remember(key, lambda: pairing_of(there.scope, here.term, cubes.settings))


def _views(cubes: Cubes, here: Measure, there: Measure) -> tuple[View, View] | None:
    """The joint cube before the transformation, and after it."""
    if (pairing := _pairing(cubes, here, there)) is None:
        return None
    specs, by = pairing.counted_in(there.scope), s.grouped(here.term)[1]
    lacks_scores = cubes.roles(here.scope).is_soft and not cubes.settings.roles.is_soft
    if not all(
        spec.is_private or (cubes.has(scope, spec) and not lacks_scores) for scope, spec in specs
    ):
        return None
    joint, *whole = (cubes.view(scope, spec, by) for scope, spec in specs)

    def work_out() -> View:
        before = joint.cube.before
        if pairing.whole is not None:
            dropped = _dropped(whole[0], before, pairing.whole)
            before = Cube(pl.concat([before.frame, dropped], how="diagonal"), before.roles)
        return _untransformed(joint, before)

    return joint.remember("untransformed", work_out), joint


def _dropped(whole: View, left: Cube, spec: AggregateSpec) -> pl.DataFrame:
    """The cells of the rows that are not `left`."""
    names = [name for name in left.frame.columns if name in whole.cube.frame]
    own, others = whole.cube.frame.filter(whole.kept), left.frame
    taken = [others[name] if name in spec.keys else -others[name] for name in names]
    both = pl.concat([pl.DataFrame([own[name] for name in names]), pl.DataFrame(taken)])
    return add_up(both, spec.keys).filter(pl.col(ROWS) > 0)


def _groups_of(measure: Measure) -> object:
    return measure.breakdown and list(measure.breakdown.groups.keys)


def _untransformed(joint: View, cube: Cube) -> View:
    """The rows as they were, with the groups numbered as they are now."""
    grid = cube.grouped(joint.grid.by)
    number = {key: place for place, key in enumerate(joint.grid.key_list)}
    group: Indices = np.array([number.get(key, -1) for key in grid.key_list], np.intp)[grid.group]
    kept = np.pad(joint.kept, (0, len(group) - len(joint.kept)), constant_values=True)
    return View(cube, Grid(grid.by, joint.grid.keys, group.clip(0)), kept & (group >= 0))
