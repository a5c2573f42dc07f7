"""A rate in two worlds over the same rows, from their joint cube."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from fairpipe.audit import catalog
from fairpipe.audit.inference.samples import sample_of, squared, units
from fairpipe.audit.model.cells import View
from fairpipe.audit.model.tally import Tally
from fairpipe.audit.planning import routes
from fairpipe.data.dimensions import Before, GroupKey
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statistics.bootstrap import IGNORED, as_share
from fairpipe.statistics.estimates import Rates
from fairpipe.statistics.paired import Paired

if TYPE_CHECKING:
    from fairpipe.audit.model import Model


def paired(model: "Model", here: Measure, there: Measure) -> Paired | None:
    """The two parts of a `change`, or None if their rows cannot be matched as hits and misses."""
    term, scope = here.term, there.scope
    rate, by = (term.term, term.by) if isinstance(term, s.Disparity) else (term, ())
    need = routes.joint(model.route(scope).need | routes.need_of_term(term, model.config))
    if (
        not isinstance(rate, s.Probability | s.Statistic)
        or (isinstance(rate, s.Statistic) and rate.name in catalog.OF_SCORES)
        or (isinstance(term, s.Disparity) and term.control)
        or not model.has(scope, need)
    ):
        return None
    view, roles = model.view(scope, need, by), model.roles(here.scope)
    frame, keys = view.cells.frame, [GroupKey(column) for column in by]
    stay = all(frame[key.name].equals(frame[Before(key).name]) for key in keys)
    if not (stay and roles.has_decisions and view.cells.roles.has_decisions):
        return None

    def work_out() -> Paired | None:
        untransformed = View(view.cells.before(roles), view.grid, view.kept)
        tallies = model.tally_in(untransformed, rate), model.tally_in(view, rate)
        now, before = (sample_of(model, tally) for tally in tallies)
        if not (isinstance(now, Rates) and isinstance(before, Rates)):
            return None
        is_now, was = map(_sides, tallies)
        both = np.where((is_now == IGNORED) | (was == IGNORED), IGNORED, 2 * is_now + was)
        squares = torch.from_numpy(view.table(squared(roles), both, 4))
        return Paired(now, before, squares.T.reshape(-1, 2, 2))

    whole = view.remember(("paired", rate), work_out)
    places = model.compared(scope, by)[1].tolist() if by else [model.group_of(scope, view)]
    return whole and whole.take(torch.tensor(places))


def _sides(tally: Tally) -> NDArray[np.int8]:
    """Whether each cell is a hit, a miss or neither."""
    share = as_share(*units(tally))
    assert share is not None
    return np.array([*share[1], IGNORED], np.int8)[tally.kinds.of_cell]
