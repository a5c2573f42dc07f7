"""The cells of a cube that some restrictions keep, in groups."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairpipe.base.memo import Memo
from fairpipe.cubes.cube import Cube
from fairpipe.cubes.fields import PREDICTED
from fairpipe.cubes.grid import Floats, Grid, Indices, Mask


@dataclass(eq=False)
class View(Memo):
    cube: Cube
    grid: Grid
    kept: Mask

    def total(self, measure: str, where: Mask | None = None) -> Floats:
        """The sum of a measure in each group."""

        def work_out(mask: Mask) -> Floats:
            values = np.where(mask, self.cube.measure(measure), 0.0)
            return np.bincount(self.grid.group, values, self.grid.size).astype(np.float64)

        if where is None:
            return self.remember(measure, lambda: work_out(self.kept))
        return work_out(self.kept & where)

    @cached_property
    def decided(self) -> Floats:
        """Each group's cases with a decision."""
        return self.total("size", self.cube.is_known(PREDICTED.name))

    def cells_of(self, groups: Indices) -> Mask:
        return self.kept & np.isin(self.grid.group, groups)

    def of_groups(self, groups: Indices, among: Mask) -> "View":
        """These groups alone, which must be in order, in a cube cut down to the cells `among`."""
        group = groups.searchsorted(self.grid.group[among]).clip(max=len(groups) - 1)
        grid = Grid(self.grid.by, self.grid.keys[groups], group)
        cube = replace(self.cube, frame=self.cube.frame.filter(among), rows=())
        return View(cube, grid, self.cells_of(groups)[among])

    def table(self, measure: str, kind: NDArray[np.int8], kinds: int) -> Floats:
        """The sums by kind of cell and by group, (kinds, groups). Kind -1 is left out."""
        size = self.grid.size
        slot = np.where(self.kept, kind + 1, 0).astype(np.intp) * size + self.grid.group
        sums = np.bincount(slot, self.cube.measure(measure), (kinds + 1) * size)
        return sums.astype(np.float64, copy=False).reshape(kinds + 1, size)[1:]
