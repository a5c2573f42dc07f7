"""Cells by decision and label, for one class against the rest."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairpipe.cubes.cube import TRUE, UNDECIDED, Cube
from fairpipe.cubes.fields import ACTUAL, PREDICTED
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.cubes.view import View
from fairpipe.data.rows import class_key
from fairpipe.metrics.ratios import Kinds, without_labels
from fairpipe.statel import syntax as s

_NO_CELLS = np.zeros(0, np.intp)


def classified(view: View, reads: str, of_class: s.Literal | None) -> Kinds:
    """Kind 2·decision + label, where a side that is not read is 0."""
    if view.cube.roles.task == "multiclass" and of_class is not None:
        return _OneOfMany(view, reads, of_class)
    kind = _kind(view.cube, reads, of_class)
    return Kinds(view, kind, 4, kind == UNDECIDED)


def unlabelled_rows(view: View, of_class: s.Literal | None) -> Floats:
    """(2, groups): the rows of decisions without any label, for other classes and for this."""
    cube, lacking = view.cube, without_labels(view)
    if cube.roles.task != "multiclass" or of_class is None:
        said = cube.truth(s.Outcome("predicted", of_class)).clip(0)
        return view.table("n", np.where(lacking, said, -1), 2)
    cells = _cells_of(cube, PREDICTED.name, of_class)
    own = _sum(view, cube.measure("n"), cells[lacking[cells]])
    return np.stack([view.remember("unlabelled", lambda: view.total("n", lacking)) - own, own])


def _kind(cube: Cube, reads: str, of_class: s.Literal | None) -> NDArray[np.int8]:
    said = true = np.zeros(cube.frame.height, np.int8)
    if reads != "label" and cube.roles.is_soft:
        said = np.where(cube.is_known(PREDICTED.name), TRUE, UNDECIDED).astype(np.int8)
    elif reads != "label":
        said = cube.truth(s.Outcome("predicted", of_class))
    if reads != "decision":
        true = cube.truth(s.Outcome("actual", of_class))
    is_undecided = (said == UNDECIDED) | (true == UNDECIDED)
    return np.where(is_undecided, UNDECIDED, 2 * said + true).astype(np.int8)


class _OneOfMany(Kinds):
    """Its sums visit only the cells that name its class, so all classes together take one pass."""

    def __init__(self, view: View, reads: str, of_class: s.Literal) -> None:
        self.view, self.count, self._reads, self._class = view, 4, reads, of_class
        # Which cells are decided does not depend on the class.
        self._all = view.remember(("decided", reads), self._decided)
        self.is_undecided = self._all.is_undecided

    def _decided(self) -> Kinds:
        kind = _kind(self.view.cube, self._reads, self._class).clip(max=0)
        return Kinds(self.view, kind, 1, kind == UNDECIDED)

    @cached_property
    def of_cell(self) -> NDArray[np.int8]:  # type: ignore[override]
        return _kind(self.view.cube, self._reads, self._class)

    @cached_property
    def undecided(self) -> Floats:
        return self._all.undecided

    def sums(self, measure: str) -> Floats:
        return self.remember(measure, lambda: self._sums(measure))

    def _sums(self, measure: str) -> Floats:
        view, cube = self.view, self.view.cube
        said, true = (
            _NO_CELLS if self._reads == unread else _cells_of(cube, side.name, self._class)
            for side, unread in ((PREDICTED, "label"), (ACTUAL, "decision"))
        )
        named = np.setdiff1d(true, said), np.setdiff1d(said, true), np.intersect1d(said, true)
        values = cube.measure(measure)
        filled = [c[view.kept[c] & ~self.is_undecided[c] & (values[c] != 0)] for c in named]
        sums = np.stack([_sum(view, values, cells) for cells in filled])
        rest = (self._all.sums(measure)[0] - sums.sum(0)).clip(0)
        # Where no cell is left, rounding must not turn an undefined rate into a number.
        cells = self._all.remember(("filled", measure), lambda: self._filled_cells(values))
        own = np.bincount(view.grid.group[np.concatenate(filled)], minlength=view.grid.size)
        return np.vstack([np.where(cells == own, 0.0, rest), sums])

    def _filled_cells(self, values: Floats) -> Indices:
        view = self.view
        groups = view.grid.group[view.kept & ~self.is_undecided & (values != 0)]
        return np.bincount(groups, minlength=view.grid.size)


def _cells_of(cube: Cube, side: str, of_class: s.Literal) -> Indices:
    def by_class() -> dict[str | None, Indices]:
        places = cube.frame.select(side).with_row_index().group_by(side).agg("index")
        return {name: np.array(cells, np.intp) for name, cells in places.iter_rows()}

    return cube.remember(("cells by class", side), by_class).get(class_key(of_class), _NO_CELLS)


def _sum(view: View, values: Floats, cells: Indices) -> Floats:
    return np.bincount(view.grid.group[cells], values[cells], view.grid.size).astype(np.float64)
