"""A cube as arrays: its cells, what is true in each, and the group that each belongs to."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.data.cube import MOMENTS, size_measure
from fairpipe.data.dimensions import ACTUAL, PREDICTED, GroupKey, Truth, is_about_columns
from fairpipe.data.joint import BEFORE
from fairpipe.data.rows import connect, outcome_expression
from fairpipe.data.world import Roles, World
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Key

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
T = TypeVar("T")

TRUE, FALSE, UNDECIDED = 1, 0, -1


class Memo:
    """Remembers what many checks would otherwise each work out."""

    def remember(self, key: Hashable, work_out: Callable[[], T]) -> T:
        known: dict[Hashable, T] = self.__dict__.setdefault("_known", {})
        if key not in known:
            known[key] = work_out()
        return known[key]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_known"}


@dataclass(eq=False)
class Cells(Memo):
    frame: pl.DataFrame
    roles: Roles

    def measure(self, name: str) -> Floats:
        """`n`, `w`, `w2`, a moment such as `wx:error`, or `size`: what `count` sums."""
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

    def before(self, roles: Roles) -> "Cells":
        """A joint cube's cells as they were before the transformation, under that world's roles."""
        prefixes = (BEFORE, *(f"{moment}:{BEFORE}" for moment in MOMENTS))
        earlier = {
            name.replace(BEFORE, "", 1): pl.col(name)
            for name in self.frame.columns
            if name.startswith(prefixes)
        }
        return self.remember("before", lambda: Cells(self.frame.with_columns(**earlier), roles))

    def grouped(self, by: s.Grouping) -> "Grid":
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


@dataclass(frozen=True, eq=False)
class Grid:
    """The groups that a world has before any restriction, in reading order."""

    by: s.Grouping
    keys: pl.DataFrame
    """A row a group, a column for each of `by`."""
    group: Indices
    """Each cell's group."""

    @staticmethod
    def of(frame: pl.DataFrame, by: s.Grouping) -> "Grid":
        names = [GroupKey(column).name for column in by]
        group = np.zeros(frame.height, np.intp)
        for name in names:
            ranks, count = _ranks(frame[name])
            group = group * count + ranks
            if name != names[0]:
                group = np.unique(group, return_inverse=True)[1]
        example = np.zeros(group.max(initial=-1) + 1, np.intp)
        example[group] = np.arange(len(group))
        return Grid(by, frame.select(names)[example] if by else pl.DataFrame(), group)

    @property
    def size(self) -> int:
        return self.keys.height if self.by else 1

    @cached_property
    def key_list(self) -> list[Key]:
        columns = [column.to_list() for column in self.keys]
        return list(zip(*columns, strict=True)) if self.by else [()]

    @cached_property
    def key_column(self) -> pl.Series:
        """The keys as tables show them: a list for each group."""
        if not self.by:
            return pl.Series("key", [[]], pl.List(pl.String))
        return self.keys.select(key=pl.concat_list(pl.all())).to_series()

    def starting_with(self, prefix: Key) -> range:
        """The groups whose keys start so. They are neighbours, since the keys are sorted."""
        if not prefix:
            return range(self.size)
        known = self.__dict__.setdefault("_prefixes", {})
        if len(prefix) not in known:
            spans: dict[Key, range] = {}
            for index, key in enumerate(self.key_list):
                head = key[: len(prefix)]
                spans[head] = range(spans[head].start if head in spans else index, index + 1)
            known[len(prefix)] = spans
        found: range = known[len(prefix)].get(prefix, range(0))
        return found


def in_reading_order(keys: pl.Series) -> pl.Series:
    """The distinct keys: numbers by value, then names."""
    names = keys.unique().sort().slice(int(keys.has_nulls()))
    numbers = names.cast(pl.Float64, strict=False)
    if numbers.null_count() == len(names):
        return names
    return names.gather(np.lexsort((numbers.to_numpy(), numbers.is_null().to_numpy())))


def _ranks(keys: pl.Series) -> tuple[Indices, int]:
    """Each key's place among the distinct ones, with missing last, and how many there are."""
    order = in_reading_order(keys)
    ranks = keys.cast(pl.Enum(order)).to_physical().cast(pl.Int64)
    if keys.has_nulls():
        ranks = ranks.fill_null(len(order))
    return ranks.to_numpy().astype(np.intp, copy=False), len(order) + 1


@dataclass(eq=False)
class View(Memo):
    """The cells that some restrictions keep, in groups."""

    cells: Cells
    grid: Grid
    kept: Mask

    def total(self, measure: str, where: Mask | None = None) -> Floats:
        """The sum of a measure in each group."""

        def work_out(mask: Mask) -> Floats:
            values = np.where(mask, self.cells.measure(measure), 0.0)
            return np.bincount(self.grid.group, values, self.grid.size).astype(np.float64)

        if where is None:
            return self.remember(measure, lambda: work_out(self.kept))
        return work_out(self.kept & where)

    def cells_of(self, groups: Indices) -> Mask:
        return self.kept & np.isin(self.grid.group, groups)

    def of_groups(self, groups: Indices, among: Mask) -> "View":
        """These groups alone, which must be in order, in a cube cut down to the cells `among`."""
        group = groups.searchsorted(self.grid.group[among]).clip(max=len(groups) - 1)
        grid = Grid(self.grid.by, self.grid.keys[groups], group)
        cells = Cells(self.cells.frame.filter(among), self.cells.roles)
        return View(cells, grid, self.cells_of(groups)[among])

    def table(self, measure: str, kind: NDArray[np.int8], kinds: int) -> Floats:
        """The sums by kind of cell and by group, (kinds, groups). Kind -1 is left out."""
        size = self.grid.size
        slot = np.where(self.kept, kind + 1, 0).astype(np.intp) * size + self.grid.group
        sums = np.bincount(slot, self.cells.measure(measure), (kinds + 1) * size)
        return sums.astype(np.float64, copy=False).reshape(kinds + 1, size)[1:]
