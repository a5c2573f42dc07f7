"""Every term behind every verdict, as one flat table."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from fairpipe.checks.verdict import Verdict
from fairpipe.statel.evidence import Breakdown, Counts, Finding, Groups, Measure, Number
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import scope_text

SCHEMA = pl.Schema(
    {
        "check": pl.String(),
        "path": pl.String(),
        "kind": pl.String(),
        "world": pl.String(),
        "text": pl.String(),
        "status": pl.String(),
        "by": pl.List(pl.String),
        "key": pl.List(pl.String),
        "value": pl.Float64(),
        "numerator": pl.Float64(),
        "denominator": pl.Float64(),
        "rows": pl.Int64(),
        "undecided": pl.Int64(),
        "low": pl.Float64(),
        "high": pl.Float64(),
        "reason": pl.String(),
    }
)

Piece = dict[str, Any] | pl.DataFrame


def evidence_table(verdicts: Iterable[Verdict]) -> pl.DataFrame:
    """A `formula` row for each part, a `term` row for each term, a `group` row for each group."""
    frames, pending = [], list[dict[str, Any]]()
    for verdict in verdicts:
        place = {"check": verdict.check, "path": "1"}
        for piece in () if verdict.finding is None else _of_finding(verdict.finding, place):
            if isinstance(piece, dict):
                pending.append(piece)
            else:
                frames += [pl.DataFrame(pending, SCHEMA), piece]
                pending = []
    return pl.concat([*frames, pl.DataFrame(pending, SCHEMA)])


def _of_finding(finding: Finding, place: dict[str, str]) -> Iterator[Piece]:
    here = {**place, "world": scope_text(finding.scope)}
    bounds = finding.bounds
    yield {
        **here,
        "kind": "formula",
        "text": to_text(finding.formula),
        "status": finding.status,
        "low": bounds and _finite(bounds.low),
        "high": bounds and _finite(bounds.high),
        "reason": finding.reason or (bounds and bounds.note) or None,
    }
    if finding.measure is not None:
        yield from _of_measure(finding.measure, place)
    if finding.groups is not None:
        yield from _not_compared(finding.groups, here)
    for position, part in enumerate(finding.parts, start=1):
        yield from _of_finding(part, {**place, "path": f"{place['path']}.{position}"})


def _of_measure(measure: Measure, place: dict[str, str]) -> Iterator[Piece]:
    here = {**place, "world": scope_text(measure.scope)}
    yield {**here, "kind": "term", **_figures(measure)}
    if measure.breakdown is None:
        for part in measure.parts:
            yield from _of_measure(part, place)
    else:
        yield from _of_breakdown(measure.breakdown, place)
        yield from _not_compared(measure.breakdown.groups, here)


def _of_breakdown(breakdown: Breakdown, place: dict[str, str]) -> Iterator[Piece]:
    groups, counts = breakdown.groups, breakdown.counts
    here = {**place, "world": scope_text(breakdown.scope), "kind": "group", "by": groups.grouping}
    if isinstance(counts, Counts) and len(groups.keys) > 100:
        yield _by_columns(breakdown, counts, {**here, "text": to_text(breakdown.term)})
        return
    for index, key in enumerate(groups.keys):
        measure = breakdown.measure(index)
        yield {**here, "key": key, **_figures(measure)}
        if measure.parts or measure.breakdown:
            yield from _of_measure(measure, place)


def _by_columns(breakdown: Breakdown, counts: Counts, shared: dict[str, Any]) -> pl.DataFrame:
    """The same rows as one by one, quickly."""
    keys = pl.DataFrame(list(breakdown.groups.keys), orient="row")
    reasons = [
        None if value == value else breakdown.measure(index).reason
        for index, value in enumerate(breakdown.values)
    ]
    columns = {
        "key": keys.select(pl.concat_list(pl.all())).to_series(),
        "value": pl.Series(breakdown.values).fill_nan(None),
        "numerator": counts.numerators,
        "denominator": counts.denominators,
        "rows": counts.rows,
        "undecided": counts.undecided,
        "reason": reasons,
    }
    varying = pl.DataFrame(columns, {name: SCHEMA[name] for name in columns})
    constant = pl.DataFrame([shared], SCHEMA).drop(*columns)
    return varying.join(constant, how="cross", maintain_order="left").select(SCHEMA.names())


def _not_compared(groups: Groups, here: dict[str, str]) -> Iterator[Piece]:
    for kind, reasons in (("lacking", groups.lacking), ("left_out", groups.left_out)):
        for key, reason in reasons.items():
            yield {**here, "kind": kind, "by": groups.grouping, "key": key, "reason": reason}


def _figures(measure: Measure) -> dict[str, Any]:
    return {
        "text": to_text(measure.term),
        "value": _finite(measure.value),
        "numerator": measure.numerator,
        "denominator": measure.denominator,
        "rows": measure.rows,
        "undecided": measure.undecided,
        "reason": measure.reason or None,
    }


def _finite(number: Number | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
