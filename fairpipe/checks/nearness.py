"""Which of a relation's worlds lie within its W∞ distance, and how that is known."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch

from fairpipe.base.wording import figure
from fairpipe.checks.relations import candidates
from fairpipe.cubes.cube import CELL
from fairpipe.cubes.fields import Value, Weight
from fairpipe.cubes.specs import ColumnsSpec
from fairpipe.data.sections import Within
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.scope import Scope
from fairpipe.statistics.distances import infinity_wasserstein

# Adding a step of exactly ε to a float can overshoot it by rounding.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Nearness:
    world: Scope
    is_near: bool
    how: str


def points_spec(within: Within) -> ColumnsSpec:
    return ColumnsSpec((*map(Value, within.columns), Weight()))


def nearness(cubes: Cubes, scope: Scope, relation: str) -> list[Nearness]:
    """Of each world that the relation may reach; nothing unless it has `within`."""
    within = cubes.settings.relations[relation].within
    worlds = candidates(scope, relation, cubes.settings, cubes.files)
    return cubes.remember(
        ("nearness", scope, relation),
        lambda: [_measured(cubes, scope, world, within) for world in worlds] if within else [],
    )


def _measured(cubes: Cubes, here: Scope, there: Scope, within: Within) -> Nearness:
    if here == there:
        return Nearness(there, True, "it is the same world")
    limit = within.epsilon * (1 + ROUNDING)
    (x, x_weights), (y, y_weights) = (_points(cubes, scope, within) for scope in (here, there))
    if not x_weights.any() or not y_weights.any():
        # Sorting it out would let an empty world go unnoticed.
        return Nearness(there, True, "it has no row to measure a distance on")
    if x.shape == y.shape and torch.equal(x_weights, y_weights):
        longest = float((x - y).norm(dim=1).max())
        if longest <= limit:
            return Nearness(there, True, f"no row moved further than {figure(longest)}")
    # One column's distance bounds the whole from below, and is quick.
    least = max(
        infinity_wasserstein(x[:, [column]], x_weights, y[:, [column]], y_weights)
        for column in range(x.shape[1])
    )
    if least > limit and x.shape[1] > 1:
        return Nearness(there, False, f"one column alone is {figure(least)} away")
    exact = least if x.shape[1] == 1 else infinity_wasserstein(x, x_weights, y, y_weights)
    return Nearness(there, exact <= limit, f"the exact distance is {figure(exact)}")


def _points(cubes: Cubes, scope: Scope, within: Within) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows in their order, which pairs those of a transformation with their originals."""
    view = cubes.view(scope, points_spec(within))
    is_inside = pl.col(CELL).is_in(pl.Series(np.flatnonzero(cubes.cells_in(scope, view))).implode())
    rows = pl.concat(view.cube.rows).filter(is_inside).drop(CELL).drop_nulls().collect()
    table = torch.from_numpy(rows.to_numpy(order="c", writable=True))
    return table[:, :-1], table[:, -1]
