"""What a term's sums would be under any cuts, from one score's histograms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.base.memo import Memo
from fairpipe.cubes.cube import FALSE, TRUE, Cube
from fairpipe.cubes.fields import PREDICTED
from fairpipe.cubes.grid import Floats, Grid, Indices
from fairpipe.cubes.specs import TOTALS, AggregateSpec
from fairpipe.cubes.view import View
from fairpipe.repairing.survey import Survey
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Key, Scope

MOST_CUTS = 2000
MOST_GROUPS = 50
MOST_SUMS = 20_000_000


@dataclass(frozen=True, eq=False)
class Sums:
    """A *rule* has the place of one cut for each group; the last place is deciding as now."""

    table: Floats
    """By measure, by the view's group (and a last one of no rows), by the cuts' group and cut."""

    def at(self, rules: Indices, places: Sequence[int] | Indices = (0,)) -> Floats:
        """(measures, places, rules)"""
        table = self.table[:, places]
        parts = (table[:, :, group].take(cuts, axis=-1) for group, cuts in enumerate(rules.T))
        total: Floats = sum(parts, np.zeros(()))
        return total


class Histograms(Memo):
    def __init__(self, survey: Survey, score: str | None) -> None:
        self.survey, self.score, self._cubes = survey, score, survey.cubes
        whole = self._cubes.view((), by=survey.by)
        least = max(survey.config.min_group_size, survey.config.least_published)
        sizes = zip(whole.grid.key_list, whole.total("size"), strict=True)
        self.keys = [key for key, size in sizes if size >= least and None not in key]
        """The groups with a cut of their own. Any others share one more."""
        if len(self.keys) > MOST_GROUPS or (survey.by and not self.keys):
            raise InputError(
                f"`by` has {len(self.keys):,} groups of {least:,} people or more, and a repair "
                f"takes 1 to {MOST_GROUPS}; group more coarsely, or leave `by` out"
            )
        views = (self.view(world, cells) for world, cells in survey.asked)
        found = {key for view in views for key in view.cube.grouped(survey.by).key_list}
        self.groups = len(self.keys) + (not found <= {*self.keys})
        self.cuts = self._choose_cuts()
        self.now = np.full((1, self.groups), len(self.cuts))
        """The rule that decides as the audit does."""

    def view(self, scope: Scope, cells: AggregateSpec = TOTALS, by: s.Grouping = ()) -> View:
        return self._cubes.view(scope, self.survey.spec(scope, cells, self.score), by)

    def step(self, rule: Indices) -> dict[str, Any]:
        """As it is written under `prepare`."""
        by, cuts = self.survey.by, self.cuts[rule].tolist()
        if self.score is not None:
            return {"use": {"score": self.score, "threshold": cuts[0]}}
        if not by:
            return {"threshold": cuts[0]}
        at: dict[Any, Any] = {}
        for key, cut in zip(self.keys, cuts, strict=False):
            inner = at
            for value in key[:-1]:
                inner = inner.setdefault(value, {})
            inner[key[-1]] = cut
        others = {"otherwise": cuts[-1]} if len(cuts) > len(self.keys) else {}
        return {"threshold": {"by": by[0] if len(by) == 1 else [*by], "at": at, **others}}

    def of_term(self, scope: Scope, term: s.Term, by: s.Grouping = ()) -> tuple[View, Sums] | None:
        """Its numerators and denominators. None where no histogram gives them."""
        cells, cubes = self.survey.cells(scope, term), self._cubes
        if cells is None:
            return None
        if not cubes.has(scope, self.survey.spec(scope, cells | cells.by(by), self.score)):
            return None
        view = self.view(scope, cells, by)
        if 2 * view.grid.size * self.groups * len(self.cuts) > MOST_SUMS:
            return None

        def in_each_cell(cube: Cube) -> Floats:
            kept = np.ones(cube.frame.height, bool)
            for row in cubes.route(scope).rows:
                kept &= cube.truth(row) == TRUE
            apart = view.remember((cube, "apart"), lambda: View(cube, _apart(len(kept)), kept))
            ratio = cubes.ratio_in(apart, term)
            is_count = isinstance(term, s.Count)
            return np.stack([ratio.numerator, 0 * kept if is_count else ratio.denominator])

        def work_out() -> Sums:
            ways = (*(self._deciding(scope, view.cube, each) for each in (True, False)), view.cube)
            return self._summed(scope, view, *map(in_each_cell, ways))

        return view, view.remember((self, term), work_out)

    def confusion(self, scope: Scope, truth: s.Row, measure: str, by: s.Grouping = ()) -> Sums:
        """Among the rows where `truth` holds, and where it does not: those decided positive."""
        view = self.view(scope, by=by)
        sides = np.stack([view.cube.truth(truth) == each for each in (TRUE, FALSE)])
        said = sides * view.cube.measure(measure) * view.cube.is_known(self._bin(scope))
        now = said * (view.cube.truth(s.Outcome("predicted")) == TRUE)
        return self._summed(scope, view, said, 0 * said, now)

    def _choose_cuts(self) -> Floats:
        """Where each bin starts, and one above all. Of very many, some for each group and class."""
        view, fine = self.view((), by=self.survey.by), self.survey.bin_in((), self.score)
        is_scored = view.cube.is_known(fine.name)
        if not is_scored.any():
            raise InputError(f"column {self.score or self.survey.own_score!r} holds no score")
        numbers, place = np.unique(view.cube.frame[fine.name].drop_nulls(), return_inverse=True)
        if len(numbers) > MOST_CUTS:
            has_label = view.cube.roles.label is not None
            label = view.cube.truth(s.Outcome("actual")) + 1 if has_label else 0
            kind, rows = (3 * view.grid.group + label)[is_scored], view.cube.measure("n")[is_scored]
            shares = np.bincount(place, rows / np.bincount(kind, rows)[kind]).cumsum()
            marks = shares.searchsorted(np.linspace(0, shares[-1], MOST_CUTS, endpoint=False))
            numbers = numbers[np.unique([*marks, len(numbers) - 1])]
        cuts = {*map(fine.edge, [*numbers.tolist(), int(numbers[-1]) + 1])}
        # Between two scores every cut is as good, and the present one needs no change.
        if isinstance(now := view.cube.roles.threshold, int | float):
            cuts.add(fine.edge(fine.bins_of(np.array([float(now)]))[0]))
        return np.array(sorted(cuts))

    def _bin(self, scope: Scope) -> str:
        return self.survey.bin_in(scope, self.score).name

    def _deciding(self, scope: Scope, cube: Cube, decision: bool) -> Cube:
        """The cells, had all that have a score been given this decision."""

        def work_out() -> Cube:
            said = pl.when(pl.col(self._bin(scope)).is_not_null()).then(decision)
            roles = replace(cube.roles, prediction=None, threshold=0.0)
            return Cube(cube.frame.with_columns(said.alias(PREDICTED.name)), roles)

        return cube.remember(("deciding", decision), work_out)

    def _summed(self, scope: Scope, view: View, yes: Floats, no: Floats, now: Floats) -> Sums:
        """From each cell's measures where it is decided positive, negative, and as now."""
        shape = view.grid.size + 1, self.groups, len(self.cuts) + 1
        group, reached = view.cube.remember(self, lambda: self._places(scope, view.cube))
        slot = np.ravel_multi_index((view.grid.group, group, reached), shape)

        def by_slot(measures: Floats) -> Floats:
            sums = [np.bincount(slot, each, np.prod(shape)) for each in measures]
            return np.reshape(sums, (-1, *shape))

        # A cell that reaches r cuts is positive under the first r. Subtracting from a total would
        # leave a trace of weight where there is no row.
        above = by_slot(yes)[..., :0:-1].cumsum(-1)[..., ::-1]
        table = above + by_slot(no)[..., :-1].cumsum(-1)
        return Sums(np.concatenate([table, by_slot(now).sum(-1, keepdims=True)], axis=-1))

    def _places(self, scope: Scope, cube: Cube) -> tuple[Indices, Indices]:
        """For each cell, the group whose cut decides it, and how many of the cuts it reaches."""
        grid, fine = cube.grouped(self.survey.by), self.survey.bin_in(scope, self.score)
        number: dict[Key, int] = {key: place for place, key in enumerate(self.keys)}
        group = np.array([number.get(key, self.groups - 1) for key in grid.key_list], np.intp)
        starts = self.remember(fine, lambda: fine.bins_of(self.cuts).to_numpy())
        bins = cube.frame[fine.name].fill_null(0).to_numpy()
        return group[grid.group], starts.searchsorted(bins, side="right")


def _apart(cells: int) -> Grid:
    """Each cell as a group of its own."""
    return Grid(("cell",), pl.DataFrame({"cell": np.arange(cells)}), np.arange(cells))
