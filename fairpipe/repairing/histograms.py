"""What a term's sums would be under any cuts, from one score's histograms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.base.memo import Memo
from fairpipe.base.wording import counted
from fairpipe.cubes.cube import FALSE, TRUE, Cube
from fairpipe.cubes.fields import PREDICTED
from fairpipe.cubes.grid import Floats, Grid, Indices
from fairpipe.cubes.specs import ROWS, TOTALS, WEIGHTS, AggregateSpec, size_measure
from fairpipe.cubes.view import View
from fairpipe.data.world import named
from fairpipe.repairing.bins import FineBin
from fairpipe.repairing.survey import Survey
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope, Transform

MOST_CUTS = 4000
MOST_GROUPS = 50
MOST_SUMS = 10_000_000
_SCORED = "scored"


@dataclass(frozen=True, eq=False)
class Sums:
    """A *rule* has the place of one cut for each group; the last place is deciding as now."""

    table: Floats
    """By the group that has the cut, by cut, by measure, and by the group that is measured."""

    def of(self, places: Sequence[int]) -> "Sums":
        """For these measured groups. The last has no rows."""
        return Sums(np.ascontiguousarray(self.table[..., places]))

    def at(self, rules: Indices) -> Floats:
        """(measures, measured groups, rules)"""
        parts = (table.take(cuts, axis=0) for table, cuts in zip(self.table, rules.T, strict=True))
        return np.ascontiguousarray(sum(parts, np.zeros(())).transpose(1, 2, 0))


class Histogram(Memo):
    """A cube's cells, sorted into the *kinds* of row that differ in more than their score."""

    def __init__(self, cube: Cube, fine: FineBin) -> None:
        frame, self.fine = cube.frame, fine
        keys = [name for name in frame.columns[: frame.columns.index(ROWS)] if name != fine.name]
        measures = fine.name, ROWS, "w"
        scored = pl.col(fine.name).is_not_null().alias(_SCORED)
        kinds = frame.group_by(*map(named, keys), scored, maintain_order=True).agg(pl.col(measures))
        self.kind = np.repeat(np.arange(kinds.height), kinds[ROWS].list.len())
        self.bins, rows, weights = (kinds[name].explode().fill_null(0) for name in measures)
        self.measures = {ROWS: rows.to_numpy(), "w": weights.to_numpy()}
        units = kinds.drop(measures).with_columns(**dict.fromkeys((ROWS, *WEIGHTS), pl.lit(1.0)))
        self.cube = Cube(units, cube.roles)
        """One row of weight 1 for each kind."""

    @cached_property
    def decided(self) -> list[Cube]:
        """Had all that have a score been decided positive; negative; and as they are."""
        frame, roles = self.cube.frame, replace(self.cube.roles, prediction=None, threshold=0.0)
        said = (pl.when(_SCORED).then(each).alias(PREDICTED.name) for each in (True, False))
        return [*(Cube(frame.with_columns(each), roles) for each in said), self.cube]

    def sides(self, measure: str, cuts: Floats) -> tuple[Floats, Floats]:
        """By kind: how much is at or above each cut; and below each, and at last in all."""

        def work_out() -> tuple[Floats, Floats]:
            reached = self.fine.bins_of(cuts).searchsorted(self.bins, side="right")
            shape = self.cube.frame.height, len(cuts) + 1
            slots = self.kind * shape[1] + reached
            sums = np.bincount(slots, self.measures[name], np.prod(shape)).reshape(shape)
            # Subtracting one side from a total would leave a trace of weight where no row is.
            return sums[:, :0:-1].cumsum(1)[:, ::-1], sums.cumsum(1)

        name = size_measure(self.cube.roles) if measure == "size" else measure
        return self.remember(name, work_out)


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
        kinds = (self.histogram(world, cells).cube for world, cells in survey.asked)
        found = {key for cube in kinds for key in cube.grouped(survey.by).key_list}
        self.groups = len(self.keys) + (not found <= {*self.keys})
        self.cuts = self._choose_cuts()
        for scope in dict.fromkeys(world for world, _ in survey.asked):
            if not any(isinstance(move, Transform) for move in scope):
                self._refuse_other_rows(scope)
        self.now = np.full((1, self.groups), len(self.cuts))
        """The rule that decides as the audit does."""

    def histogram(self, scope: Scope, cells: AggregateSpec = TOTALS) -> Histogram:
        route, world = self._cubes.route(scope), self._cubes.world(scope)
        name = (self.survey.spec(scope, cells, self.score) | route.spec).id
        fine = self.survey.bin_in(scope, self.score)
        return self.remember(
            (route.world, name), lambda: Histogram(Cube(world.private[name], world.roles), fine)
        )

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

    def of_term(self, scope: Scope, term: s.Term, by: s.Grouping = ()) -> tuple[Grid, Sums] | None:
        """Its numerators and denominators in each group. None where no histogram gives them."""
        cubes, route = self._cubes, self._cubes.route(scope)
        if (cells := self.survey.cells(scope, term)) is None:
            return None
        if not cubes.has(scope, self.survey.spec(scope, cells | cells.by(by), self.score)):
            return None
        histogram = self.histogram(scope, cells | cells.by(by))
        kinds = histogram.cube.frame.height
        grid = histogram.cube.grouped(tuple(dict.fromkeys(route.member_columns + by)))
        if max(kinds, grid.size * self.groups) * len(self.cuts) > MOST_SUMS:
            return None

        def of_one_row(cube: Cube) -> Floats:
            kept = np.ones(kinds, bool)
            for row in route.rows:
                kept &= cube.truth(row) == TRUE
            apart = Grid(("kind",), cube.frame, np.arange(kinds))
            ratio = cubes.ratio_in(View(cube, apart, kept), term)
            return np.stack([ratio.numerator, ratio.denominator])

        def work_out() -> Sums:
            measure = "size" if isinstance(term, s.Count) else "w"
            return self._summed(histogram, grid, measure, *map(of_one_row, histogram.decided))

        return grid, histogram.remember((term, route.rows, grid.by), work_out)

    def confusion(self, scope: Scope, truth: s.Row, measure: str, by: s.Grouping = ()) -> Sums:
        """Among the rows where `truth` holds, and where it does not: those decided positive."""
        histogram = self.histogram(scope, AggregateSpec.by(by))
        cube = histogram.cube
        said = np.stack([cube.truth(truth) == each for each in (TRUE, FALSE)]) * 1.0
        said *= cube.measure(_SCORED)
        now = said * (cube.truth(s.Outcome("predicted")) == TRUE)
        return self._summed(histogram, cube.grouped(by), measure, said, 0 * said, now)

    def _refuse_other_rows(self, world: Scope) -> None:
        """A score must not win by leaving the hard rows out."""
        cells = next(cells for scope, cells in self.survey.asked if scope == world)
        histogram = self.histogram(world, cells)
        differs = (histogram.cube.measure(_SCORED) > 0) != histogram.cube.is_known(PREDICTED.name)
        if rows := int(histogram.measures[ROWS][differs[histogram.kind]].sum()):
            raise InputError(
                f"column {self.score or self.survey.own_score!r} does not score the rows that the "
                f"audit decides ({counted(rows, 'row')} with only one of the two), so a repair "
                "would be judged on other people; fill them, or `drop_missing` in `prepare`"
            )

    def _choose_cuts(self) -> Floats:
        """Where each bin starts, and one above all. Of very many, some for each kind of row."""
        histogram = self.histogram(())
        fine, is_scored = histogram.fine, histogram.cube.measure(_SCORED)[histogram.kind] > 0
        if not is_scored.any():
            raise InputError(f"column {self.score or self.survey.own_score!r} holds no score")
        numbers, place = np.unique(histogram.bins.filter(is_scored), return_inverse=True)
        if len(numbers) > MOST_CUTS:
            kind, rows = histogram.kind[is_scored], histogram.measures[ROWS][is_scored]
            shares = np.bincount(place, rows / np.bincount(kind, rows)[kind]).cumsum()
            marks = shares.searchsorted(np.linspace(0, shares[-1], MOST_CUTS, endpoint=False))
            numbers = numbers[np.unique([*marks, len(numbers) - 1])]
        numbers = np.append(numbers, numbers[-1] + 1)
        # Between two scores every cut is as good, and the present one needs no change.
        if isinstance(now := histogram.cube.roles.threshold, int | float):
            numbers = np.union1d(numbers, fine.bins_of(np.array([float(now)])))
        return fine.edges(numbers)

    def _summed(
        self, histogram: Histogram, grid: Grid, measure: str, yes: Floats, no: Floats, now: Floats
    ) -> Sums:
        """From what a row of each kind adds, if it is decided positive, negative, and as now."""
        above, below = histogram.sides(measure, self.cuts)
        deciding, number = (
            histogram.cube.grouped(self.survey.by),
            {k: n for n, k in enumerate(self.keys)},
        )
        groups = [number.get(key, self.groups - 1) for key in deciding.key_list]
        table = np.zeros((self.groups, len(yes), grid.size + 1, len(self.cuts) + 1))
        for kind, (group, measured) in enumerate(zip(deciding.group, grid.group, strict=True)):
            sums = table[groups[group], :, measured]
            sums[:, :-1] += yes[:, kind, None] * above[kind] + no[:, kind, None] * below[kind, :-1]
            sums[:, -1] += now[:, kind] * below[kind, -1]
        return Sums(table.transpose(0, 3, 1, 2))
