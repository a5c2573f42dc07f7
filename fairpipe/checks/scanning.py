"""A subgroup scan: from a world's rows to the verdict."""

from dataclasses import dataclass, replace
from math import comb

import polars as pl
import torch

from fairpipe.base.errors import InputError
from fairpipe.base.wording import counted, figure, some
from fairpipe.checks.conditions import Conditions
from fairpipe.checks.verdict import Verdict
from fairpipe.cubes.clusters import Cluster
from fairpipe.cubes.cube import CELL
from fairpipe.cubes.fields import Field, Raw, Weight
from fairpipe.cubes.specs import AggregateSpec, ColumnsSpec
from fairpipe.metrics.catalog import named
from fairpipe.metrics.clusters import effects_in, has_clusters
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.ratios import RatioMetric
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope
from fairpipe.statistics.conjunctions import Conjunction, Outcomes, count_conjunctions
from fairpipe.statistics.device import choose_device
from fairpipe.statistics.estimates import Curve
from fairpipe.statistics.subgroups import Search, Subgroup, search_subgroups

MOST_SUBGROUPS = 5_000_000
_OUTCOME = "outcome"
# For the search. Each finding is then held to the error rate that it really has.
_TAIL = 0.001
_FIGURES = ("rows", "value", "other_rows", "other_value", "gap", "gap_at_least")
SUBGROUPS = pl.Schema({"formula": pl.String(), **dict.fromkeys(_FIGURES, pl.Float64())})


@dataclass(frozen=True)
class Scan:
    term: s.Statistic
    over: s.Grouping
    depth: int
    max_gap: float

    def spec(self, settings: MetricSettings) -> ColumnsSpec:
        fields: list[Field] = [*map(Raw, self.over), Weight(), Cluster()]
        cells = self._metric.spec(self.term, settings)
        if (quantity := self._metric.quantity(self.term)) is not None:
            fields, cells = [*fields, quantity], AggregateSpec(cells.dimensions)
        return ColumnsSpec(tuple(fields), cells)

    def verdict(self, cubes: Cubes, scope: Scope, blank: Verdict) -> Verdict:
        if (overall := cubes.measure(scope, self.term)).value is None:
            return replace(blank, message=f"{to_text(self.term)} is undefined: {overall.reason}")
        (rows, curve), roles = self._rows(cubes, scope), cubes.roles(scope)
        are_counts = roles.weights == "counts"
        min_count = float(min(cubes.settings.min_group_size, 2**53))
        values = (rows[Raw(name).name].alias(name) for name in self.over)
        columns = [Conditions.of(each, 1 if are_counts else min_count) for each in values]
        _limit_subgroups(columns, self.depth)
        device = choose_device(cubes.device, rows.height * comb(len(columns) + 1, self.depth))

        def tensor(name: str) -> torch.Tensor:
            return torch.from_numpy(rows[name].to_numpy(writable=True)).to(device)

        weights = tensor(Weight().name) if roles.weight else None
        effect = float(effects_in(cubes, scope, self.term, _TAIL)[0])
        clusters = rows[Cluster().name].to_numpy() if has_clusters(cubes, scope) else None
        search = search_subgroups(
            [column.feature.to(device) for column in columns],
            Outcomes(tensor(_OUTCOME), weights, are_counts, curve, effect, clusters),
            depth=self.depth,
            max_gap=self.max_gap,
            alpha=1 - (blank.confidence or 0),
            min_count=min_count,
        )
        return _verdict(blank, self.term, search, columns, min_count)

    @property
    def _metric(self) -> RatioMetric:
        metric = named(self.term.name)
        assert isinstance(metric, RatioMetric)
        return metric

    def _rows(self, cubes: Cubes, scope: Scope) -> tuple[pl.DataFrame, Curve]:
        """The rows that count in the statistic, with what each adds to it."""
        view = cubes.view(scope, self.spec(cubes.settings))
        if (quantity := self._metric.quantity(self.term)) is not None:
            outcome, curve = pl.col(quantity.name).fill_nan(None), Curve()
        elif (found := cubes.ratio_in(view, self.term).hits()) is not None:
            curve, is_hit = found[0], pl.Series(found[1], nan_to_null=True).cast(pl.Boolean)
            outcome = pl.lit(is_hit).gather(CELL)
        else:
            name = self._metric.name
            raise InputError(f"{name} is no share of rows, so a scan has no sound bounds for it")
        rows = pl.concat(view.cube.rows).collect().with_columns(outcome.alias(_OUTCOME))
        return rows.filter(pl.col(_OUTCOME).is_not_null(), pl.col(Weight().name) > 0), curve


def _verdict(
    verdict: Verdict, term: s.Statistic, search: Search, columns: list[Conditions], min_count: float
) -> Verdict:
    if not search.tried:
        least = counted(min_count, "row")
        return replace(
            verdict, message=f"no subgroup has {least} and leaves as many to compare with"
        )
    formulas = [_formula(finding.conjunction, columns) for finding in search.findings]
    table = [(text, *_figures(each)) for text, each in zip(formulas, search.findings, strict=True)]
    verdict = replace(verdict, tables={"subgroups": pl.DataFrame(table, SUBGROUPS, orient="row")})
    if search.shown and not search.findings:
        message = "some subgroups differ from the other rows, but in too few clusters to tell"
        return replace(verdict, status="inconclusive", message=message)
    if not (search.findings or search.could_have_shown):
        message = (
            f"the {counted(search.count, 'row')} are too few or too alike for any of "
            f"{counted(search.tried, 'subgroup')} to be shown to differ by more than "
            f"{figure(search.max_gap)}, so the scan could not have failed"
        )
        return replace(verdict, status="inconclusive", message=message)
    if not search.findings:
        return replace(verdict, status="pass", message=_nothing_shown(search, term))
    strongest = search.findings[0]
    return replace(
        verdict,
        status="fail",
        value=_gap(strongest),
        witness=formulas[0],
        message=_shown(search, term, formulas),
    )


def _limit_subgroups(columns: list[Conditions], depth: int) -> None:
    sizes = {each.column.name: len(each.feature.starts) for each in columns}
    subgroups = count_conjunctions(list(sizes.values()), depth)
    if subgroups > MOST_SUBGROUPS:
        widest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"it would try {subgroups:,} subgroups, and the most is {MOST_SUBGROUPS:,}; lower "
            f"`depth`, raise `min_group_size`, or drop {widest!r} ({sizes[widest]:,} conditions)"
        )


def _formula(conjunction: Conjunction, columns: list[Conditions]) -> str:
    parts = [row for place, condition in conjunction for row in columns[place].formulas(condition)]
    return to_text(parts[0] if len(parts) == 1 else s.And(tuple(parts)))


def _gap(finding: Subgroup) -> float:
    return abs(finding.value - finding.others_value)


def _figures(found: Subgroup) -> tuple[float, ...]:
    sides = found.count, found.value, found.others_count, found.others_value
    return *sides, _gap(found), found.shown_gap


def _shown(search: Search, term: s.Statistic, formulas: list[str]) -> str:
    strongest = search.findings[0]
    text = (
        f"{to_text(term)} is {figure(strongest.value)} where {formulas[0]} "
        f"({counted(strongest.count, 'row')}) and {figure(strongest.others_value)} elsewhere; "
        f"allowing for the {counted(search.tried, 'subgroup')} tried, the gap is at least "
        f"{figure(strongest.shown_gap)}, more than {figure(search.max_gap)}"
    )
    others = some([f"[{formula}]" for formula in formulas[1:]], most=2)
    return f"{text}. Also shown to differ: {others}" if others else text


def _nothing_shown(search: Search, term: s.Statistic) -> str:
    def missable(count: float) -> str:
        gap = search.detectable_gap(count)
        size = "any gap" if gap is None else f"a gap of up to {gap:.2g}"
        return f"{size} in a subgroup of {counted(round(count), 'row')}"

    sizes = search.median_count, search.best_count
    return (
        f"none of {counted(search.tried, 'subgroup')} is shown to differ from the other rows in "
        f"{to_text(term)} by more than {figure(search.max_gap)}. That is no proof: the scan could "
        f"have missed {missable(sizes[0])} (the median), and {missable(sizes[1])} (the easiest)"
    )
