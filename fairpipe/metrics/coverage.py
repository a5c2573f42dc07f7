"""Which of the cases in a term's scope it could use, and why not the others."""

from typing import NamedTuple

import numpy as np
import polars as pl

from fairpipe.cubes.cube import FALSE
from fairpipe.cubes.grid import Grid, Mask
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.ratios import Ratio
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope


class Coverage(NamedTuple):
    """Each case counts once, under the first reason that applies to it."""

    used: float
    without_group: float
    in_small_groups: float
    without_value: float
    without_like_cases: float
    """In a stratum of `control` that no other group shares."""

    @property
    def share(self) -> float:
        return self.used / sum(self) if sum(self) else 0.0


def coverage_of(cubes: Cubes, scope: Scope, term: s.Term, control: s.Grouping) -> Coverage:
    """The scope's `for each` moves stand for all of their groups."""
    metric = cubes.metric(term)
    world, spec = metric.world(term, scope), metric.spec(term, cubes.settings)
    view = cubes.view(world, spec | AggregateSpec.by(control) if control else spec)
    estimate, grid = cubes.estimate_in(view, term), view.grid
    reason = np.where(view.kept & ~estimate.is_undecided, 0, 3)
    if grid.by:
        is_small = view.total("size") < cubes.settings.min_group_size
        is_small[[*cubes.settings.set_aside(grid.by, grid.key_list, view.decided)]] = True
        reason[is_small[grid.group] & view.kept] = 2
        if any(column.has_nulls() for column in grid.keys):
            is_unknown = grid.keys.select(pl.any_horizontal(pl.all().is_null())).to_series()
            reason[is_unknown.to_numpy()[grid.group]] = 1
    if control:
        strata = view.cube.grouped((*cubes.route(scope[:-1]).member_columns, *control))
        reason[_unshared(cubes.ratio_in(view, term), strata, reason == 0)] = 4
    sizes = view.cube.measure("size")
    for row in cubes.route(world).rows:
        sizes = sizes * (view.cube.truth(row) != FALSE)
    return Coverage(*np.bincount(reason, sizes, len(Coverage._fields)).tolist())


def _unshared(ratio: Ratio, strata: Grid, used: Mask) -> Mask:
    """The used cells of each stratum where one group alone has a denominator."""
    grid, ones = ratio.view.grid, np.ones(ratio.view.grid.size)
    counts = used & np.any(ratio.pull(0 * ones, ones), axis=0) & (ratio.view.cube.measure("w") > 0)
    pairs = np.unique((strata.group * grid.size + grid.group)[counts])
    is_alone = np.bincount(pairs // grid.size, minlength=strata.size) == 1
    return np.asarray(used & is_alone[strata.group])
