"""Which of the cases in a term's scope it could use, and why not the others."""

from typing import NamedTuple

import numpy as np
import polars as pl

from fairpipe.cubes.cube import FALSE
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope


class Coverage(NamedTuple):
    """Each case counts once, under the first reason that applies to it."""

    used: float
    without_group: float
    in_small_groups: float
    without_value: float

    @property
    def share(self) -> float:
        return self.used / sum(self) if sum(self) else 0.0


def coverage_of(cubes: Cubes, scope: Scope, term: s.Term) -> Coverage:
    """The scope's `for each` moves stand for all of their groups."""
    estimate = cubes.estimate(scope, term)
    view, grid = estimate.view, estimate.view.grid
    reason = np.where(view.kept & ~estimate.is_undecided, 0, 3)
    if grid.by:
        is_small = view.total("size") < cubes.settings.min_group_size
        is_small[[*cubes.settings.set_aside(grid.by, grid.key_list, view.total("size"))]] = True
        reason[is_small[grid.group] & view.kept] = 2
        if any(column.has_nulls() for column in grid.keys):
            is_unknown = grid.keys.select(pl.any_horizontal(pl.all().is_null())).to_series()
            reason[is_unknown.to_numpy()[grid.group]] = 1
    sizes = view.cube.measure("size")
    for row in cubes.route(cubes.metric(term).world(term, scope)).rows:
        sizes = sizes * (view.cube.truth(row) != FALSE)
    return Coverage(*np.bincount(reason, sizes, 4).tolist())
