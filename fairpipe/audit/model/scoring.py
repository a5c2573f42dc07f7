"""Terms about a score's ranking and calibration, which need the rows."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch

from fairpipe.audit.model.cells import UNDECIDED, Floats, Mask, View
from fairpipe.audit.model.tally import without_labels
from fairpipe.audit.planning import routes
from fairpipe.data.dimensions import Score
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statel.scope import Scope
from fairpipe.statistics import scores

if TYPE_CHECKING:
    from fairpipe.audit.model.structure import Model


def is_auc(term: s.Term) -> bool:
    return isinstance(term, s.Statistic) and term.name == "auc"


def score_view(model: "Model", scope: Scope, by: s.Grouping = ()) -> View:
    return model.view(scope, routes.SCORES, by, from_rows=True)


def of_scores(model: "Model", scope: Scope, term: s.Statistic) -> Measure:
    view = score_view(model, scope)
    group = model.group_of(scope, view)
    if group is None:
        return Measure(term, scope, None, rows=0, reason="no row is left")
    undecided = view.remember("unscored", lambda: view.total("n", ~_is_known(view)))
    rows, left = int(view.total("n")[group]), int(undecided[group])
    if not math.isnan(value := float(in_groups(view, term.name)[group])):
        return Measure(term, scope, value, rows=rows, undecided=left)
    needs = "both classes" if term.name == "auc" else "labels, and scores in [0, 1]"
    return Measure(term, scope, None, rows=rows, undecided=left, reason=f"it needs {needs}")


def in_groups(view: View, name: str) -> Floats:
    """`auc` or `calibration_error` in all groups at once; NaN where undefined."""

    def work_out() -> Floats:
        kernel = scores.auc if name == "auc" else scores.calibration_error
        values = kernel(*scored(view), view.grid.size).numpy()
        return np.where(view.total("n", without_labels(view)) > 0, np.nan, values)

    return view.remember(name, work_out)


def counting_cells(view: View) -> Mask:
    return view.kept & _is_known(view) & (view.cells.measure("w") > 0)


def scored(view: View) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
    """The scores, labels, weights and groups of the cells that count."""
    cells, counts = view.cells, counting_cells(view)
    is_positive = cells.truth(s.Outcome("actual")).astype(np.float64)
    columns = cells.measure(Score().name), is_positive, cells.measure("w"), view.grid.group
    score, label, weight, group = (torch.from_numpy(each[counts]) for each in columns)
    return score, label, weight, group


def _is_known(view: View) -> Mask:
    has_label: Mask = view.cells.truth(s.Outcome("actual")) != UNDECIDED
    return has_label & view.cells.is_known(Score().name)
