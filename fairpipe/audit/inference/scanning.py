"""A subgroup scan: from a world's rows to the verdict."""

from dataclasses import replace
from math import comb
from typing import TYPE_CHECKING

import polars as pl
import torch

from fairpipe.audit import catalog
from fairpipe.audit.inference.conditions import Conditions
from fairpipe.audit.inference.samples import units
from fairpipe.audit.results.verdict import Verdict
from fairpipe.data import outcomes
from fairpipe.data.dimensions import Output
from fairpipe.data.rows import class_key, row_expression
from fairpipe.data.world import HIDDEN, World
from fairpipe.errors import InputError
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope
from fairpipe.statistics.bootstrap import HIT, IGNORED, as_share
from fairpipe.statistics.conjunctions import Conjunction, Outcomes, count_conjunctions
from fairpipe.statistics.device import choose_device
from fairpipe.statistics.estimates import Curve
from fairpipe.statistics.subgroups import Finding, Search, search_subgroups
from fairpipe.wording import counted, figure, some

if TYPE_CHECKING:
    from fairpipe.audit.checks.scan import ScanCheck
    from fairpipe.audit.model import Model

MOST_SUBGROUPS = 5_000_000
_OUTCOME, _WEIGHT = f"{HIDDEN}outcome", f"{HIDDEN}weight"
_FIGURES = ("rows", "value", "other_rows", "other_value", "gap", "gap_at_least")
SUBGROUPS = pl.Schema({"formula": pl.String(), **dict.fromkeys(_FIGURES, pl.Float64())})


def judge_scan(check: "ScanCheck", model: "Model") -> Verdict:
    config, term = model.config, check.term
    scope, confidence = check.start(config), check.confidence_in(config) or 0.95
    verdict = Verdict(check.name, "no_data", None, check.text, "", check.severity, None, confidence)
    if (overall := model.measure(scope, term)).value is None:
        return replace(verdict, message=f"{to_text(term)} is undefined: {overall.reason}")

    rows, curve = _rows(model, scope, check)
    roles = model.roles(scope)
    are_counts = roles.weights == "counts"
    min_count = float(min(config.min_group_size, 2**53))
    fewest_rows = 1 if are_counts else min_count
    columns = [Conditions.of(rows[name], fewest_rows) for name in check.over]
    _limit_subgroups(columns, check.depth)
    device = choose_device(model.plan.device, rows.height * comb(len(columns) + 1, check.depth))

    def tensor(name: str) -> torch.Tensor:
        return torch.from_numpy(rows[name].to_numpy(writable=True)).to(device)

    search = search_subgroups(
        [column.feature.to(device) for column in columns],
        Outcomes(tensor(_OUTCOME), tensor(_WEIGHT) if roles.weight else None, are_counts, curve),
        depth=check.depth,
        max_gap=float(check.max_gap),
        alpha=1 - confidence,
        min_count=min_count,
    )
    if not search.tried:
        least = counted(min_count, "row")
        return replace(
            verdict, message=f"no subgroup has {least} and leaves as many to compare with"
        )
    formulas = [_formula(finding.conjunction, columns) for finding in search.findings]
    table = [(text, *_figures(each)) for text, each in zip(formulas, search.findings, strict=True)]
    verdict = replace(verdict, tables={"subgroups": pl.DataFrame(table, SUBGROUPS, orient="row")})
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


def _rows(model: "Model", scope: Scope, check: "ScanCheck") -> tuple[pl.DataFrame, Curve]:
    """The rows that count in the statistic, with what each adds to it."""
    route = model.route(scope)
    world = model.world(route.world)
    outcome, curve = _outcome(model, scope, world, check.term)
    frame = world.frame.filter(True, *(row_expression(row, world) for row in route.rows))
    frame = frame.select(*map(world.column, check.over), **{_OUTCOME: outcome}, **_weight(world))
    frame = frame.drop_nulls(_OUTCOME)
    return (frame.filter(pl.col(_WEIGHT) > 0) if world.roles.weight else frame).collect(), curve


def _weight(world: World) -> dict[str, pl.Expr]:
    return {_WEIGHT: outcomes.weight(world)} if world.roles.weight else {}


def _outcome(
    model: "Model", scope: Scope, world: World, term: s.Statistic
) -> tuple[pl.Expr, Curve]:
    name, of_class = catalog.main_name(term.name), class_key(term.of_class)
    if world.roles.task == "regression":
        return Output(catalog.REGRESSION[name]).of(world).fill_nan(None), Curve()
    if name == "accuracy" and of_class is None:
        return outcomes.correct(world), Curve()
    tally = model.tally(scope, term)
    if tally is None or (share := as_share(*units(tally))) is None:
        raise InputError(f"{name} is no share of rows, so a scan has no sound bounds for it")
    curve, sides = share
    reads = model.plan.catalog.rate(name).reads
    said = pl.lit(False) if reads == "label" else outcomes.predicted(world, of_class)
    true = pl.lit(False) if reads == "decision" else outcomes.actual(world, of_class)
    is_hit = pl.Series([None if side == IGNORED else side == HIT for side in sides])
    return pl.lit(is_hit).gather(2 * said.cast(pl.UInt32) + true.cast(pl.UInt32)), curve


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


def _gap(finding: Finding) -> float:
    return abs(finding.value - finding.others_value)


def _figures(found: Finding) -> tuple[float, ...]:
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
