"""`control`: each group's value as it would be if all groups had the same mix of strata."""

from dataclasses import dataclass, replace
from math import nan
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import torch

from fairpipe.audit.inference.samples import Sample, sample_of, squared
from fairpipe.audit.model.cells import Cells, Floats, Grid, Indices, View
from fairpipe.audit.model.tally import Tally
from fairpipe.audit.planning import routes
from fairpipe.errors import InputError
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Breakdown, Measure, Number, quotient
from fairpipe.statel.printer import grouping_text, to_text
from fairpipe.statel.scope import Key, Member, Scope, key_text
from fairpipe.statistics.strata import common_mix, standardising_factors
from fairpipe.wording import counted, some

if TYPE_CHECKING:
    from fairpipe.audit.model import Model

# Beyond this many strata the common denominator of exact fractions grows slow.
_MOST_EXACT_STRATA = 200


@dataclass(frozen=True, eq=False)
class Strata:
    """A term in each compared group of each stratum."""

    term: s.Probability | s.Mean | s.Statistic
    groups: Grid
    keys: list[Key]
    tally: Tally
    """Its groups are all pairs of a group and a stratum, the stratum varying fastest."""

    def table(self, values: Floats) -> Floats:
        """(groups, strata)"""
        return values.reshape(-1, len(self.keys))

    @property
    def totals(self) -> torch.Tensor:
        denominators = np.where(np.isnan(self.tally.values), 0, self.tally.denominator)
        return torch.from_numpy(self.table(denominators))

    def standardised_sample(self, model: "Model") -> Sample:
        """Standardising is weighting, so the intervals for sampling weights apply."""
        view = self.tally.view
        frame, roles = view.cells.frame, view.cells.roles
        factor = pl.Series(standardising_factors(self.totals).numpy().ravel()[view.grid.group])
        first = [name for name in frame.columns if name == "w" or name.startswith("wx")]
        frame = frame.with_columns(
            *(frame[name] * factor for name in first),
            *(
                (frame[squared(roles) + name[1:]] * factor**2).alias("w2" + name[1:])
                for name in first
            ),
        )
        cells = Cells(frame, replace(roles, weight="w", weights="sampling"))
        tally = model.tally_in(View(cells, self.groups, view.kept), self.term)
        return sample_of(model, tally)


def standardised(model: "Model", scope: Scope, disparity: s.Disparity) -> Breakdown:
    groups = model.groups(scope, disparity.by)
    if not groups.keys:
        return Breakdown(disparity.term, scope, groups, [], [])
    strata = strata_of(model, scope, disparity)
    tally, totals = strata.tally, strata.totals
    mix = common_mix(totals).numpy()
    rows, sizes = (strata.table(tally.view.total(measure)) for measure in ("n", "size"))
    control = grouping_text(disparity.control)
    if alone := np.flatnonzero((mix == 0) & (totals.sum(0).numpy() > 0)).tolist():
        names = some([key_text(strata.keys[stratum]) for stratum in alone])
        model.warn(
            f"by {grouping_text(disparity.by)}, {to_text(strata.term)} leaves out "
            f"{counted(sizes[:, alone].sum(), 'row')} that no other group shares {control} with: "
            + names,
            scope,
        )
    shared = np.flatnonzero(mix)
    numerators, denominators = strata.table(tally.numerator), totals.numpy()
    measures = []
    for group, key in enumerate(groups.keys):
        reason = _why_incomparable(denominators[group], shared, strata.keys, control)
        sums = numerators[group, shared], denominators[group, shared], mix[shared]
        value = None if reason else _average(*sums)
        member = (*scope, Member(disparity.by, key))
        counts = int(rows[group, shared].sum())
        measures.append(Measure(strata.term, member, value, rows=counts, reason=reason))
    values = [nan if each.value is None else float(each.value) for each in measures]
    return Breakdown(strata.term, scope, groups, values, measures)


def strata_of(model: "Model", scope: Scope, disparity: s.Disparity) -> Strata:
    term, by, control = disparity.term, disparity.by, disparity.control
    if not isinstance(term, s.Probability | s.Mean | s.Statistic) or not model.tally(
        scope, term, by + control
    ):
        raise InputError(f"{to_text(term)} is no rate or mean, so it cannot take `control`")

    def work_out() -> Strata:
        view = model.view(scope, routes.need_of_term(disparity, model.config), by)
        places = model.compared(scope, by)[1]
        return stratified(model, view.of_groups(places, view.cells_of(places)), term, disparity)

    return model.remember(("strata", scope, term, by, control), work_out)


def stratified(
    model: "Model", view: View, term: s.Probability | s.Mean | s.Statistic, disparity: s.Disparity
) -> Strata:
    """`view` has the compared groups, and no others."""
    by, control = disparity.by, disparity.control
    groups, strata = view.grid, view.cells.grouped(control)
    if (pairs := groups.size * strata.size) > model.config.limits.max_cells:
        raise InputError(
            f"{grouping_text(by)} and {grouping_text(control)} cross into {pairs:,} cells; "
            "use coarser strata, or raise `limits.max_cells`"
        )
    keys = groups.keys.join(strata.keys, how="cross", maintain_order="left_right")
    crossed = Grid(groups.by + control, keys, groups.group * strata.size + strata.group)
    tally = model.tally_in(View(view.cells, crossed, view.kept), term)
    return Strata(term, groups, strata.key_list, tally)


def _why_incomparable(totals: Floats, shared: Indices, keys: list[Key], control: str) -> str:
    """Why a group with these denominators in the strata has no standardised value, if so."""
    if not totals.any():
        return "its denominator is zero"
    # Otherwise a stand-in for the group, given as the control, would certify anything.
    if totals[shared].sum() < totals.sum() / 2:
        return f"most of it shares {control} with no other group"
    # Dropping such a stratum for all groups would hide what happens to the others in it.
    if absent := shared[totals[shared] == 0].tolist():
        names = some([key_text(keys[stratum]) for stratum in absent], most=3)
        return f"it has no value where {control} is {names}; merge strata or raise min_group_size"
    return ""


def _average(numerators: Floats, denominators: Floats, mix: Floats) -> Number:
    if len(mix) > _MOST_EXACT_STRATA:
        return float(np.average(numerators / denominators, weights=mix))
    whole = float(mix.sum())
    parts = zip(numerators.tolist(), denominators.tolist(), mix.tolist(), strict=True)
    return sum((quotient(a, b) or 0) * (quotient(weight, whole) or 0) for a, b, weight in parts)
