"""A cube: counts and moments by key, and what is true in each of its cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.base.memo import Memo
from fairpipe.cubes.clusters import SPREADS
from fairpipe.cubes.fields import ACTUAL, PREDICTED, Truth, is_about_columns
from fairpipe.cubes.grid import Floats, Grid, Mask
from fairpipe.cubes.joint import BEFORE
from fairpipe.cubes.specs import MOMENTS, ROWS, size_measure, squared_measure
from fairpipe.data.rows import connect, outcome_expression
from fairpipe.data.world import Attacked, Roles, World
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Period

TRUE, FALSE, UNDECIDED = 1, 0, -1
CELL = "cell"


@dataclass(frozen=True, eq=False)
class WorldCubes:
    """All that is kept of a world."""

    roles: Roles
    cubes: Mapping[str, pl.DataFrame]
    """By the id of their spec."""
    attacked: Attacked | None = None
    run: str | None = None
    """The earlier run that it was copied from."""
    window: Period | None = None
    """Which rows it sets out from, where the audit has `time`."""
    private: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """The cubes of private specs, which go when the verdicts are in."""
    rows: Mapping[str, Sequence[pl.LazyFrame]] = field(default_factory=dict)
    """What a `ColumnsSpec` asks for, and CELL, in batches."""
    lost: str | None = None
    """Why cubes that a stored run should have for it are not to be had."""
    spreads: dict[str, pl.DataFrame] = field(default_factory=dict)
    """What its clusters have been reduced to so far, for each comparison."""

    def public(self) -> "WorldCubes":
        cubes = dict(self.cubes)
        if self.spreads:
            cubes[SPREADS] = pl.concat([cubes[SPREADS], *self.spreads.values()])
        return replace(self, cubes=cubes, private={}, rows={}, spreads={})


def add_up(cube: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The sums over all other dimensions."""
    measures = cube.columns[cube.columns.index(ROWS) :]
    # The in-memory engine adds floats in the same order every time; the streaming one does not.
    query = cube.lazy().group_by(keys, maintain_order=True).agg(pl.col(measures).sum())
    return query.collect(engine="in-memory")


@dataclass(eq=False)
class Cube(Memo):
    frame: pl.DataFrame
    roles: Roles
    former_roles: Roles | None = None
    """Of a joint cube: those before the transformation."""
    rows: Sequence[pl.LazyFrame] = ()

    def measure(self, name: str) -> Floats:
        """`n`, `w`, `w2`, a moment such as `wx:error`, `size` (what `count` sums) or `people`."""
        if name == "people":
            return carriers(self.roles, self.measure)
        if name == "size":
            name = size_measure(self.roles)
        return self.remember(name, lambda: self.frame[name].cast(pl.Float64).to_numpy())

    def truth(self, row: s.Row) -> NDArray[np.int8]:
        """TRUE, FALSE or UNDECIDED for each cell."""

        def work_out() -> NDArray[np.int8]:
            truth = connect(row, self._part).cast(pl.Int8).fill_null(UNDECIDED)
            return self.frame.with_columns(truth=truth)["truth"].to_numpy()

        return self.remember(row, work_out)

    def is_known(self, side: str) -> Mask:
        return self.remember(("known", side), lambda: self.frame[side].is_not_null().to_numpy())

    @cached_property
    def before(self) -> "Cube":
        """A joint cube's cells as they were before the transformation."""
        assert self.former_roles is not None
        prefixes = (BEFORE, *(f"{moment}:{BEFORE}" for moment in MOMENTS))
        earlier = {
            name.replace(BEFORE, "", 1): pl.col(name)
            for name in self.frame.columns
            if name.startswith(prefixes)
        }
        return Cube(self.frame.with_columns(**earlier), self.former_roles)

    def grouped(self, by: s.Grouping) -> Grid:
        return self.remember(("grid", by), lambda: Grid.of(self.frame, by))

    def _part(self, row: s.Row) -> pl.Expr | None:
        if isinstance(row, s.Outcome):
            return outcome_expression(row, self._as_world)
        return pl.col(Truth(row).name) if is_about_columns(row) else None

    @cached_property
    def _as_world(self) -> World:
        """The cube is a world too, whose predictions and labels are its two class columns."""
        roles = replace(self.roles, label=self.roles.label and ACTUAL.name)
        if roles.prediction is None and not roles.is_soft:
            # A threshold's decisions are stored as true and false, whatever the classes are named.
            positive = roles.positive_label if roles.label else roles.positive_prediction
            roles = replace(roles, positive_label=positive, positive_prediction=None)
        roles = replace(roles, prediction=None if roles.is_soft else PREDICTED.name)
        return World(self.frame.clear().lazy(), roles)


def carriers(roles: Roles, total: Callable[[str], Floats]) -> Floats:
    """How many people some totals rest on: under sampling weights, Kish's size, rounded up."""
    if squared_measure(roles) != "w2":
        return total("size")
    weight, squares = total("w"), total("w2")
    return np.ceil(weight**2 / np.where(squares > 0, squares, 1) - 1e-9).clip(0)
