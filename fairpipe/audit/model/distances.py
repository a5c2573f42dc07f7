"""Terms that compare two distributions."""

from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import torch

from fairpipe.audit.model.cells import TRUE, UNDECIDED, Cells, Floats, Mask, View
from fairpipe.audit.planning import routes
from fairpipe.data.cube import Need
from fairpipe.data.dimensions import ACTUAL, PREDICTED, GroupKey, Value
from fairpipe.errors import InputError
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure, Number
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope

if TYPE_CHECKING:
    from fairpipe.audit.model.structure import Model


def distance(model: "Model", scope: Scope, term: s.Distance) -> Measure:
    view, points = distance_cells(model, scope, term)
    cells, inside = view.cells, model.cells_in(scope, view)
    truths = [cells.truth(side) for side in (term.left, term.right)]
    sides = sides_of(term, cells, points, inside)
    weights, rows = cells.measure("w"), cells.measure("n")
    either = (truths[0] == TRUE) | (truths[1] == TRUE)
    counts = sides[0] | sides[1]
    undecided = (truths[0] == UNDECIDED) | (truths[1] == UNDECIDED) | (either & ~counts)
    value, reason = None, ""
    for side, row in zip(sides, (term.left, term.right), strict=True):
        if not weights[side].any():
            reason = f"no row with a value satisfies {to_text(row)}"
    if not reason and term.kind == "tv":
        value = _total_variation(*distributions(points, weights, sides))
    elif not reason:
        value = wasserstein(*(weighted_points(points, weights, side) for side in sides))
    counted, left = int(rows[counts].sum()), int(rows[inside & undecided].sum())
    return Measure(term, scope, value, rows=counted, undecided=left, reason=reason)


def distance_cells(model: "Model", scope: Scope, term: s.Distance) -> tuple[View, pl.DataFrame]:
    """The cells that the distance is measured on, and its variable's value in each."""
    roles, variable = model.roles(scope), term.variable
    if isinstance(variable, s.Outcome) and roles.task == "multiclass" and term.kind == "winf":
        raise InputError(f"{to_text(term)}: classes have no distance between them; use tv")
    if not routes.needs_rows(term, model.config):
        view = model.view(scope, routes.need_of_term(term, model.config))
        return view, categories(view.cells, variable)
    if isinstance(variable, s.Outcome):
        variable = ((roles.label if variable.kind == "actual" else roles.prediction) or "",)
    dimensions = [(GroupKey if term.kind == "tv" else Value)(column) for column in variable]
    need = routes.need_of_rows(term.left, term.right) | Need(frozenset(dimensions))
    view = model.view(scope, need, from_rows=True)
    return view, view.cells.frame.select(each.name for each in dimensions)


def categories(cells: Cells, variable: s.Grouping | s.Outcome) -> pl.DataFrame:
    """Each cell's value of a variable that the cube is keyed by."""
    if isinstance(variable, tuple):
        return cells.frame.select(GroupKey(column).name for column in variable)
    if cells.roles.task == "binary":
        return pl.DataFrame({"x": cells.truth(variable)}).select(pl.all().replace(UNDECIDED, None))
    return cells.frame.select((ACTUAL if variable.kind == "actual" else PREDICTED).name)


def sides_of(term: s.Distance, cells: Cells, points: pl.DataFrame, inside: Mask) -> list[Mask]:
    """The cells that count in each of the two distributions."""
    counts = inside & _is_complete(points)
    return [counts & (cells.truth(side) == TRUE) for side in (term.left, term.right)]


def distributions(points: pl.DataFrame, weights: Floats, sides: list[Mask]) -> list[Floats]:
    """Each side's weight on each value that either has."""
    either = sides[0] | sides[1]
    value = points.filter(either).select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy()
    return [
        np.bincount(value - 1, np.where(side, weights, 0.0)[either]).astype(np.float64)
        for side in sides
    ]


def weighted_points(
    points: pl.DataFrame, weights: Floats, where: Mask
) -> tuple[torch.Tensor, torch.Tensor]:
    where = where & _is_complete(points)
    values = points.filter(where).cast(pl.Float64).to_numpy(order="c", writable=True)
    return torch.from_numpy(values), torch.from_numpy(weights[where])


def wasserstein(
    one: tuple[torch.Tensor, torch.Tensor], other: tuple[torch.Tensor, torch.Tensor]
) -> float:
    from fairpipe.statistics.distances import infinity_wasserstein

    return infinity_wasserstein(*one, *other)


def _total_variation(left: Floats, right: Floats) -> Number:
    from fairpipe.statistics.distances import total_variation

    if all((side == np.floor(side)).all() for side in (left, right)):
        exact = total_variation([*map(int, left.tolist())], [*map(int, right.tolist())])
        return Fraction(exact)
    return float(total_variation(left.tolist(), right.tolist()))


def _is_complete(points: pl.DataFrame) -> Mask:
    return points.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()
