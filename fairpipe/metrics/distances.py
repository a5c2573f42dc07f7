"""Terms that compare two distributions."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import inf, nan

import numpy as np
import polars as pl
import torch

from fairpipe.base.errors import InputError
from fairpipe.cubes.cube import TRUE, UNDECIDED
from fairpipe.cubes.fields import ACTUAL, PREDICTED, Dimension, GroupKey, OutputValue, Value
from fairpipe.cubes.grid import Floats, Mask
from fairpipe.cubes.specs import AggregateSpec, size_measure, squared_measure
from fairpipe.cubes.view import View
from fairpipe.data.world import Task
from fairpipe.metrics.base import Context, Estimate, LimitsAt, Metric, as_span
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure, Number
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope
from fairpipe.statistics.distances import infinity_wasserstein, total_variation
from fairpipe.statistics.variation import (
    MOST_CATEGORIES_TO_ENUMERATE,
    variation_change_limits,
    variation_limits,
)


@dataclass(eq=False)
class _Distance(Estimate):
    term: s.Distance
    view: View

    @cached_property
    def values(self) -> Floats:  # type: ignore[override]
        values = (self.measure(group, self.term, ()).value for group in range(self.view.grid.size))
        return np.array([nan if value is None else float(value) for value in values])

    def measure(self, group: int, term: s.Term, scope: Scope) -> Measure:
        cube, inside, rows = self.view.cube, self._inside(group), (self.term.left, self.term.right)
        sides, weights = self.sides(inside), cube.measure("w")
        counts, undecided = sides[0] | sides[1], self.is_undecided

        value, reason = None, ""
        for side, row in zip(sides, rows, strict=True):
            if not weights[side].any():
                reason = f"no row with a value satisfies {to_text(row)}"
        if not reason and self.term.kind == "tv":
            value = _total_variation(*self._distributions(weights, sides))
        elif not reason:
            left, right = (self._weighted_points(weights, side) for side in sides)
            value = infinity_wasserstein(*left, *right)
        used, unused = (int(cube.measure("n")[each].sum()) for each in (counts, inside & undecided))
        return Measure(term, scope, value, rows=used, undecided=unused, reason=reason)

    @cached_property
    def is_undecided(self) -> Mask:
        truths = np.array([self.view.cube.truth(row) for row in (self.term.left, self.term.right)])
        lacks_value = (truths == TRUE).any(0) & ~self._is_complete
        return np.asarray((truths == UNDECIDED).any(0) | lacks_value)

    def limits(self, group: int) -> LimitsAt:
        if self.term.kind != "tv":
            return super().limits(group)
        cube, sides = self.view.cube, self.sides(self._inside(group))
        weights, squares = (
            torch.from_numpy(np.stack(self._distributions(cube.measure(name), sides)))
            for name in ("w", squared_measure(cube.roles))
        )
        return lambda alpha, more: as_span(variation_limits(weights * more, squares * more, alpha))

    def change_limits(self, other: Estimate, groups: Sequence[int]) -> LimitsAt | None:
        assert isinstance(other, _Distance)
        cube, inside = other.view.cube, other.view.cells_of(np.array(groups))
        sides = np.array([each.sides(inside) for each in (self, other)])[..., inside]
        both = pl.concat(each.points.filter(inside) for each in (self, other))
        category = both.select(pl.struct(pl.all()).rank("dense")).to_numpy().reshape(2, -1)
        seen = np.unique(category[sides.any(1)])
        if len(seen) > MOST_CATEGORIES_TO_ENUMERATE:
            return None
        members = torch.from_numpy(sides[:, :, None] & (category[:, None, None] == seen[:, None]))
        names = "w", squared_measure(cube.roles)
        weights, squares = (torch.from_numpy(cube.measure(name)[inside]) for name in names)
        return lambda alpha, more: as_span(
            variation_change_limits(members.double(), weights * more, squares * more, alpha)
        )

    @cached_property
    def points(self) -> pl.DataFrame:
        """The variable's value in each cell."""
        cube, variable = self.view.cube, self.term.variable
        if dimensions := _dimensions(self.term, cube.roles.task):
            return cube.frame.select(each.name for each in dimensions)
        assert isinstance(variable, s.Outcome)
        if cube.roles.task == "binary":
            return pl.DataFrame({"x": cube.truth(variable)}).select(
                pl.all().replace(UNDECIDED, None)
            )
        return cube.frame.select((ACTUAL if variable.kind == "actual" else PREDICTED).name)

    def sides(self, inside: Mask) -> list[Mask]:
        """The cells that count in each of the two distributions."""
        counts, rows = inside & self._is_complete, (self.term.left, self.term.right)
        return [counts & (self.view.cube.truth(row) == TRUE) for row in rows]

    @cached_property
    def _is_complete(self) -> Mask:
        return self.points.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()

    def _inside(self, group: int) -> Mask:
        return self.view.kept & np.equal(self.view.grid.group, group)

    def _distributions(self, weights: Floats, sides: list[Mask]) -> list[Floats]:
        """Each side's weight on each value that either has."""
        either = sides[0] | sides[1]
        ranks = self.points.filter(either).select(pl.struct(pl.all()).rank("dense"))
        value = ranks.to_series().to_numpy() - 1
        return [np.bincount(value, (side * weights)[either]).astype(np.float64) for side in sides]

    def _weighted_points(self, weights: Floats, side: Mask) -> tuple[torch.Tensor, torch.Tensor]:
        values = self.points.filter(side).cast(pl.Float64).to_numpy(order="c", writable=True)
        return torch.from_numpy(values), torch.from_numpy(weights[side])


@dataclass(frozen=True, eq=False, kw_only=True)
class Distance(Metric):
    without_interval: str = "winf has no sound interval; judge it in a check without `confidence`"

    def spec(self, term: s.Distance, settings: MetricSettings) -> AggregateSpec:
        """A column's values go into a published cube only if the config names it as a group."""
        dimensions = _dimensions(term, settings.task)
        grouped = {GroupKey(column) for grouping in settings.groups for column in grouping}
        values = AggregateSpec.of(*dimensions, is_private=not grouped.issuperset(dimensions))
        return values | AggregateSpec.deciding(term.left, term.right)

    def paired_spec(self, term: s.Distance, settings: MetricSettings) -> AggregateSpec | None:
        spec = self.spec(term, settings)
        return spec if term.kind == "tv" and not spec.is_private else None

    def estimate(self, term: s.Distance, view: View, context: Context) -> Estimate:
        is_of_classes = (
            isinstance(term.variable, s.Outcome) and view.cube.roles.task == "multiclass"
        )
        if is_of_classes and term.kind == "winf":
            raise InputError(f"{to_text(term)}: classes have no distance between them; use tv")
        return _Distance(term, view)


DISTANCES = {"tv": Distance(range=(0, 1)), "winf": Distance(range=(0, inf))}


def smaller_side(term: s.Distance, view: View, inside: Mask) -> float:
    """How many people in these cells make up the smaller of the two distributions."""
    sizes = view.cube.measure("size")
    return float(min(sizes[side].sum() for side in _Distance(term, view).sides(inside)))


def rarest_value(term: s.Distance, view: View, inside: Mask) -> float:
    """The fewest people in these cells who share a value that the distance is measured on."""
    distance, size = _Distance(term, view), size_measure(view.cube.roles)
    sides = distance.sides(inside)
    sizes = np.add(*distance._distributions(view.cube.measure(size), sides))
    return float(sizes[sizes > 0].min(initial=inf))


def _dimensions(term: s.Distance, task: Task) -> list[Dimension]:
    """None for a class, which every cube has."""
    if not isinstance(term.variable, s.Outcome):
        return [(GroupKey if term.kind == "tv" else Value)(column) for column in term.variable]
    is_label = term.variable.kind == "actual"
    return [OutputValue("actual" if is_label else "predicted")] if task == "regression" else []


def _total_variation(left: Floats, right: Floats) -> Number:
    if all((side == np.floor(side)).all() for side in (left, right)):
        exact = total_variation([*map(int, left.tolist())], [*map(int, right.tolist())])
        return Fraction(exact)
    return float(total_variation(left.tolist(), right.tolist()))
