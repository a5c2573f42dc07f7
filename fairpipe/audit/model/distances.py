"""Terms that compare two distributions, and those of a score's ranking and calibration."""

import math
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
    is_known = _is_complete(points)
    truths = [cells.truth(side) for side in (term.left, term.right)]
    sides = [inside & is_known & (truth == TRUE) for truth in truths]
    weights, rows = cells.measure("w"), cells.measure("n")
    either = (truths[0] == TRUE) | (truths[1] == TRUE)
    undecided = (truths[0] == UNDECIDED) | (truths[1] == UNDECIDED) | (either & ~is_known)
    value, reason = None, ""
    for side, row in zip(sides, (term.left, term.right), strict=True):
        if not weights[side].any():
            reason = f"no row with a value satisfies {to_text(row)}"
    if not reason and term.kind == "tv":
        value = _total_variation(*distributions(points, weights, sides))
    elif not reason:
        value = wasserstein(*(weighted_points(points, weights, side) for side in sides))
    counted, left = int(rows[sides[0] | sides[1]].sum()), int(rows[inside & undecided].sum())
    return Measure(term, scope, value, rows=counted, undecided=left, reason=reason)


def distance_cells(model: "Model", scope: Scope, term: s.Distance) -> tuple[View, pl.DataFrame]:
    """The cells that the distance is measured on, and its variable's value in each."""
    roles, variable = model.roles(scope), term.variable
    sides = routes.need_of_rows(term.left, term.right)
    if isinstance(variable, s.Outcome):
        is_label = variable.kind == "actual"
        if roles.task == "multiclass" and term.kind == "winf":
            raise InputError(f"{to_text(term)}: classes have no distance between them; use tv")
        if roles.task != "regression":
            view = model.view(scope, sides)
            truth = view.cells.truth(variable) if roles.task == "binary" else None
            if truth is None:
                return view, view.cells.frame.select((ACTUAL if is_label else PREDICTED).name)
            return view, pl.DataFrame({"x": truth}).select(pl.col("x").replace(UNDECIDED, None))
        variable = ((roles.label if is_label else roles.prediction) or "",)
    elif not routes.needs_rows(term, model.config):
        view = model.view(scope, routes.need_of_term(term, model.config))
        return view, view.cells.frame.select(GroupKey(column).name for column in variable)
    dimensions = [(GroupKey if term.kind == "tv" else Value)(column) for column in variable]
    view = model.view(scope, sides | Need(frozenset(dimensions)), from_rows=True)
    return view, view.cells.frame.select(each.name for each in dimensions)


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


def score_view(model: "Model", scope: Scope) -> View:
    score = model.roles(scope).score
    if score is None:
        raise InputError("auc and calibration_error need scores; name them in columns.score")
    return model.view(scope, Need(frozenset({Value(score)})), from_rows=True)


def of_scores(model: "Model", scope: Scope, term: s.Statistic) -> Measure:
    """`auc` or `calibration_error`, worked out for all groups at once."""
    view = score_view(model, scope)
    values, undecided = view.remember(term, lambda: _in_groups(view, term))
    group = model.group_of(scope, view)
    if group is None:
        return Measure(term, scope, None, rows=0, reason="no row is left")
    rows, left = int(view.total("n")[group]), int(undecided[group])
    if not math.isnan(value := float(values[group])):
        return Measure(term, scope, value, rows=rows, undecided=left)
    needs = "both classes" if term.name == "auc" else "labels, and scores in [0, 1]"
    return Measure(term, scope, None, rows=rows, undecided=left, reason=f"it needs {needs}")


def _in_groups(view: View, term: s.Statistic) -> tuple[Floats, Floats]:
    from fairpipe.audit.model.tally import without_labels
    from fairpipe.statistics import scores

    cells: Cells = view.cells
    score = cells.frame[Value(cells.roles.score or "").name].to_numpy()
    label = cells.truth(s.Outcome("actual"))
    is_known = (label != UNDECIDED) & ~np.isnan(score)
    keep = view.kept & is_known
    columns = score, label.astype(np.float64), cells.measure("w"), view.grid.group
    kernel = scores.auc if term.name == "auc" else scores.calibration_error
    score_of, label_of, weight_of, group_of = (torch.from_numpy(each[keep]) for each in columns)
    values = kernel(score_of, label_of, weight_of, group_of, view.grid.size).numpy()
    is_blind = view.total("n", without_labels(view)) > 0
    return np.where(is_blind, np.nan, values), view.total("n", ~is_known)
