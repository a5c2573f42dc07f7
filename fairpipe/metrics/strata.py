"""`control`: each group's value as it would be if all groups had the same mix of strata."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import numpy as np
import polars as pl
import torch

from fairpipe.base.errors import InputError
from fairpipe.base.notices import WITHHELD, People, Values, notice
from fairpipe.base.wording import some
from fairpipe.cubes.cube import Cube
from fairpipe.cubes.grid import Floats, Grid, Indices
from fairpipe.cubes.specs import AggregateSpec, squared_measure
from fairpipe.cubes.view import View
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.influence import Influence
from fairpipe.metrics.ratios import Ratio, RatioMetric
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Breakdown, Measure, Number, quotient
from fairpipe.statel.printer import grouping_text, to_text
from fairpipe.statel.scope import Key, Member, Scope, key_text
from fairpipe.statistics.clustered import Sample
from fairpipe.statistics.strata import common_mix, further_noise, standardising_factors

# Beyond this many strata the common denominator of exact fractions grows slow.
_MOST_EXACT_STRATA = 200


@dataclass(frozen=True, eq=False)
class Strata:
    """A term in each compared group of each stratum."""

    term: s.Term
    groups: Grid
    keys: list[Key]
    ratio: Ratio
    """Its groups are all pairs of a group and a stratum, the stratum varying fastest."""

    def table(self, values: Floats) -> Floats:
        """(groups, strata)"""
        return values.reshape(-1, len(self.keys))

    @property
    def totals(self) -> torch.Tensor:
        denominators = np.where(np.isnan(self.ratio.values), 0, self.ratio.denominator)
        return torch.from_numpy(self.table(denominators))

    def weighted_sample(self, cubes: Cubes) -> Sample:
        """Standardising is weighting, so the intervals for sampling weights apply."""
        view = self.ratio.view
        frame, roles = view.cube.frame, view.cube.roles
        factor = pl.Series(standardising_factors(self.totals).numpy().ravel()[view.grid.group])
        first = [name for name in frame.columns if name == "w" or name.startswith("wx")]
        frame = frame.with_columns(
            *(frame[name] * factor for name in first),
            *(
                (frame[squared_measure(roles) + name[1:]] * factor**2).alias("w2" + name[1:])
                for name in first
            ),
        )
        cube = Cube(frame, replace(roles, weight="w", weights="sampling"))
        return cubes.ratio_in(View(cube, self.groups, view.kept), self.term).sample

    def sample(self, cubes: Cubes, kind: str) -> Sample:
        """For comparing the groups, where what the strata do to all of them alike cancels."""
        weighted, influence = self.weighted_sample(cubes), self.influence
        within = replace(influence, pulls=influence.pulls[:1]).noise
        sizes = self.ratio.sample.size.reshape(self.totals.shape)
        values = torch.from_numpy(self.table(self.ratio.values))
        more = further_noise(values, sizes, common_mix(self.totals), weighted.noise, kind)
        return weighted.narrowed(within + more)

    @cached_property
    def influence(self) -> Influence:
        """Rows vary within their stratum, and the mix of strata varies from sample to sample."""
        ratio, totals = self.ratio, self.totals
        mix = common_mix(totals) / common_mix(totals).sum()
        scale = torch.where(totals > 0, mix / totals, 0).numpy().ravel()
        values = np.nan_to_num(ratio.values)
        apart = values - np.repeat(self.table(values) @ mix.numpy(), len(self.keys))
        pulls = [ratio.pull(scale, -values * scale), ratio.pull(0 * scale, apart * scale)]
        view = View(ratio.view.cube, self.groups, ratio.view.kept)
        return Influence(view, pulls, ratio.pull(0 * scale, scale), ratio.quantity)


def strata_spec(disparity: s.Disparity, settings: MetricSettings) -> AggregateSpec:
    term, metric = disparity.term, metric_of(disparity.term)
    if not isinstance(metric, RatioMetric):
        raise InputError(f"{to_text(term)} is no rate or mean, so it cannot take `control`")
    return metric.spec(term, settings) | AggregateSpec.by(disparity.by + disparity.control)


def standardised(cubes: Cubes, scope: Scope, disparity: s.Disparity) -> Breakdown:
    groups = cubes.compared(scope, disparity.by)[0]
    if not groups.keys:
        return Breakdown(disparity.term, scope, groups, [], [])
    strata = strata_of(cubes, scope, disparity)
    ratio, totals = strata.ratio, strata.totals
    mix = common_mix(totals).numpy()
    rows, sizes = (strata.table(ratio.view.total(measure)) for measure in ("n", "size"))
    control = grouping_text(disparity.control)
    if alone := np.flatnonzero((mix == 0) & (totals.sum(0).numpy() > 0)).tolist():
        unshared = notice(
            "unshared_strata",
            by=grouping_text(disparity.by),
            term=to_text(strata.term),
            rows=People(float(sizes[:, alone].sum())),
            control=control,
            strata=Values(tuple(key_text(strata.keys[stratum]) for stratum in alone)),
        )
        cubes.warn(unshared, scope)

    shared = np.flatnonzero(mix)
    numerators, denominators = strata.table(ratio.numerator), totals.numpy()
    is_named = sizes.sum(0) >= (cubes.settings.withhold_under or 0)
    names = [key if is_named[place] else (WITHHELD,) for place, key in enumerate(strata.keys)]
    measures = []
    for group, key in enumerate(groups.keys):
        reason = ratio.fault or _why_incomparable(denominators[group], shared, names, control)
        sums = numerators[group, shared], denominators[group, shared], mix[shared]
        value = None if reason else _average(*sums)
        member = (*scope, Member(disparity.by, key))
        counts = int(rows[group, shared].sum())
        measures.append(Measure(strata.term, member, value, rows=counts, reason=reason))
    values = [nan if each.value is None else float(each.value) for each in measures]
    return Breakdown(strata.term, scope, groups, values, measures)


def strata_of(cubes: Cubes, scope: Scope, disparity: s.Disparity) -> Strata:
    term, by, control = disparity.term, disparity.by, disparity.control
    spec = strata_spec(disparity, cubes.settings)

    def work_out() -> Strata:
        view = cubes.view(scope, spec, by)
        places = cubes.compared(scope, by)[1]
        return stratified(cubes, view.of_groups(places, view.cells_of(places)), term, disparity)

    return cubes.remember(("strata", scope, term, by, control), work_out)


def stratified(cubes: Cubes, view: View, term: s.Term, disparity: s.Disparity) -> Strata:
    """`view` has the compared groups, and no others."""
    by, control = disparity.by, disparity.control
    groups, strata = view.grid, view.cube.grouped(control)
    if (pairs := groups.size * strata.size) > cubes.settings.limits.max_cells:
        raise InputError(
            f"{grouping_text(by)} and {grouping_text(control)} cross into {pairs:,} cells; "
            "use coarser strata, or raise `limits.max_cells`"
        )
    keys = groups.keys.join(strata.keys, how="cross", maintain_order="left_right")
    crossed = Grid(groups.by + control, keys, groups.group * strata.size + strata.group)
    ratio = cubes.ratio_in(View(view.cube, crossed, view.kept), term)
    return Strata(term, groups, strata.key_list, ratio)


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
