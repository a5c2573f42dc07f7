"""A cube's sums, as the samples that intervals are worked out from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from fairpipe.audit import catalog
from fairpipe.audit.model import scoring
from fairpipe.audit.model.cells import UNDECIDED, Floats, View
from fairpipe.audit.model.tally import Tally
from fairpipe.data.cube import MOMENTS
from fairpipe.data.world import Roles
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statistics.bootstrap import Resampled, ratio_of_sums
from fairpipe.statistics.estimates import Means, Rates, all_shown, auc_rates

if TYPE_CHECKING:
    from fairpipe.audit.model import Model

Sample = Rates | Means | Resampled
_SHOWN_CONFIDENCE = 0.95


def shown_alpha(confidence: float | None) -> float:
    return 1 - (confidence or _SHOWN_CONFIDENCE)


def shown_intervals(model: "Model", tallies: Sequence[Tally]) -> tuple[Floats, Floats]:
    """`ci_low` and `ci_high` in each group of one tally after another; NaN where there is none."""
    samples = [sample_of(model, tally) for tally in tallies]
    lows, highs = [], []
    intervals = all_shown(samples, shown_alpha(model.config.confidence))
    for tally, (low, high) in zip(tallies, intervals, strict=True):
        is_a_size = tally.quantity in ("absolute_error", "squared_error")
        lows.append(low.clamp(min=0) if is_a_size else low)
        highs.append(high)
    ends = torch.stack([torch.cat(lows), torch.cat(highs)]).numpy()
    ends[~np.isfinite(ends) | np.isnan(np.concatenate([tally.values for tally in tallies]))] = (
        np.nan
    )
    return ends[0], ends[1]


def squared(roles: Roles) -> str:
    """The measure that holds Σw². A weight that counts cases is that many cases of weight 1."""
    return "w2" if roles.weight is not None and roles.weights == "sampling" else "w"


def sample_of(model: "Model", tally: Tally) -> Sample:
    """All groups of the tally."""
    return tally.view.remember(tally, lambda: _sample(model, tally))


def _sample(model: "Model", tally: Tally) -> Sample:
    roles, kinds = tally.view.cells.roles, tally.kinds
    if kinds.count == 1:
        return _of_mean(tally)

    def by_kind(measure: str) -> torch.Tensor:
        # A score s counts as a coin that says yes with chance s, which varies more than s.
        sums = kinds.sums(measure) if tally.quantity is None else kinds.split_by_score(measure)
        return torch.from_numpy(sums.T)

    weights = by_kind("w")
    return ratio_of_sums(
        weights,
        weights if squared(roles) == "w" else by_kind("w2"),
        *units(tally),
        seed=model.config.seed,
        device=model.plan.device,
    )


def _of_mean(tally: Tally) -> Rates | Means:
    second = squared(tally.view.cells.roles)
    moments = MOMENTS if second == "w2" else MOMENTS[:2] * 2
    names = ["w", second, *(f"{moment}:{tally.quantity}" for moment in moments)]
    w, ww, wx, wxx, wwx, wwxx = (torch.from_numpy(tally.kinds.sums(name)[0]) for name in names)
    if tally.quantity not in catalog.REGRESSION.values() and wx.any() and torch.equal(wx, wxx):
        # A column of 0 and 1 is a rate, and may be too rare for the limits of a mean.
        return Rates(wx, (w - wx).clamp(min=0), wwx, (ww - wwx).clamp(min=0))
    return Means.from_sums(w, wx, wxx, ww, wwx, wwxx)


def auc_sample(view: View) -> Rates:
    """All groups of a view of scores."""

    def work_out() -> Rates:
        cells = view.cells
        label = np.where(scoring.counting_cells(view), cells.truth(s.Outcome("actual")), UNDECIDED)
        weights, squares = (
            torch.from_numpy(view.table(name, label, 2)) for name in ("w", squared(cells.roles))
        )
        negatives, positives = weights**2 / squares
        return auc_rates(torch.from_numpy(scoring.in_groups(view, "auc")), positives, negatives)

    return view.remember("auc sample", work_out)


def units(tally: Tally) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(tally.unit_numerator), torch.from_numpy(tally.unit_denominator)


def defined_groups(model: "Model", disparity: Measure) -> tuple[torch.Tensor, int | None]:
    """Which of the compared groups have a value, and which of those is the reference."""
    term, breakdown = disparity.term, disparity.breakdown
    assert isinstance(term, s.Disparity)
    assert breakdown is not None
    defined = np.flatnonzero(~np.isnan(breakdown.values))
    if term.against is None:
        return torch.from_numpy(defined), None
    reference = breakdown.groups.keys.index(model.key(term.against))
    return torch.from_numpy(defined), int(defined.searchsorted(reference))


def compared_sample(model: "Model", disparity: Measure) -> Sample | None:
    """The compared groups with all strata pooled, or None if the term is no ratio of sums."""
    term, scope = disparity.term, disparity.scope
    assert isinstance(term, s.Disparity)
    if isinstance(term.term, s.Count | s.FlipRate):
        return None
    if (tally := model.tally(scope, term.term, term.by)) is None:
        return None
    places = torch.from_numpy(model.compared(scope, term.by)[1])
    return sample_of(model, tally).take(places)
