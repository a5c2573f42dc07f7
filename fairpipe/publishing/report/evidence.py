"""The tables that come with a verdict: significance, strata, subgroups and monitors."""

import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, time

import polars as pl

from fairpipe.audit.causes.explaining import TABLES as CAUSES
from fairpipe.base.wording import Unit, amount, counted, figure
from fairpipe.checks.verdict import Verdict
from fairpipe.publishing.report import charts, fits, tables, trend, words
from fairpipe.publishing.report.order import Order
from fairpipe.publishing.report.parts import Cell, Panel, number
from fairpipe.publishing.report.tables import Columns, Row
from fairpipe.statel import syntax as s

MOST_SUBGROUPS = 8


def panels(verdict: Verdict, scanned: s.Term | None, order: Order) -> Iterator[Panel]:
    """`scanned` is the statistic of a scan."""
    for name, frame in verdict.tables.items():
        if frame.is_empty() or name in CAUSES:
            continue
        if name == "subgroups" and scanned is not None:
            yield from _subgroups(frame, words.unit_of(scanned))
        elif name == "strata":
            yield _strata(order.sorted(frame, "stratum"))
        elif name == "significance":
            yield _significance(frame, is_controlled="adjusted" in verdict.tables)
        else:
            yield _KNOWN[name](frame) if name in _KNOWN else tables.generic(name, frame)


def _significance(frame: pl.DataFrame, *, is_controlled: bool) -> Panel:
    def difference(row: Row) -> Cell:
        unit = words.unit_of(s.Change(s.Statistic(row["statistic"]), ""))
        return tables.with_interval(row, unit, "difference", "difference_low", "difference_high")

    columns: Columns = {
        **_pair(frame),
        "Difference": difference,
        "Ratio": lambda row: tables.with_interval(row, "plain", "ratio", "ratio_low", "ratio_high"),
        "Standard deviations": lambda row: number(
            "–" if row["z"] is None else f"{abs(row['z']):.1f}"
        ),
        "p": lambda row: tables.p_value(
            row[f"{'z' if row['fisher_p'] is None else 'fisher'}_p_corrected"]
        ),
    }
    note = (
        "p is the chance of so large a difference between groups that are alike, corrected for "
        "the pairs compared: Fisher’s exact test where cases are counted, else a z-test."
    )
    ranked = frame.sort(pl.col("z").abs(), descending=True, nulls_last=True, maintain_order=True)
    title = "Like with like, could it be chance?" if is_controlled else "Could it be chance?"
    return Panel(title, note, table=tables.table(ranked, columns), is_folded=True)


def _adjusted(frame: pl.DataFrame) -> Panel:
    def both(own: str, other: str) -> Callable[[Row], Cell]:
        return lambda row: number(f"{_value(row, own)} against {_value(row, other)}")

    columns: Columns = {
        **_pair(frame),
        "Pooled": both("pooled", "reference_pooled"),
        "Like with like": both("standardised", "reference_standardised"),
        "Odds ratio": lambda row: tables.with_interval(row, "plain", "odds_ratio", "low", "high"),
        "p that strata agree": lambda row: tables.p_value(row["homogeneity_p"]),
    }
    note = (
        "Pooled ignores the strata; like with like gives each group the same mix of them. The odds "
        "ratio is Mantel and Haenszel’s, within strata. A small p means that it varies among them."
    )
    return Panel("Pooled, and like with like", note, table=tables.table(frame, columns))


def _strata(frame: pl.DataFrame) -> Panel:
    columns: Columns = {
        "Stratum": "stratum",
        "Group": "group",
        **tables.statistic(frame),
        "Value": lambda row: number(_value(row, "value")),
        "Out of": "denominator",
    }
    return Panel("Within each stratum", table=tables.table(frame, columns), is_folded=True)


def _unknown_groups(frame: pl.DataFrame) -> Panel:
    columns: Columns = {
        "How many": "rows",
        **tables.statistic(frame),
        "Ratio at worst": lambda row: number(amount(row["worst_ratio"], "plain")),
        "Ratio at best": lambda row: number(amount(row["best_ratio"], "plain")),
    }
    note = "What the ratio could be if the groups of these rows were known."
    return Panel("Rows without a group", note, table=tables.table(frame, columns))


def _subgroups(frame: pl.DataFrame, unit: Unit) -> Iterator[Panel]:
    gap_unit: Unit = "points" if unit == "percent" else unit
    frame = frame.with_row_index("rank", offset=1)
    marks = [
        charts.Mark(
            f"Subgroup {row['rank']} ({counted(row['rows'], 'row')})",
            row["value"],
            amount(row["value"], unit),
            status="fail",
            other=row["other_value"],
        )
        for row in frame.head(MOST_SUBGROUPS).iter_rows(named=True)
    ]
    columns: Columns = {
        "Subgroup": lambda row: Cell(f"{row['rank']}. " + words.code(row["formula"])),
        "Rows": "rows",
        "In it": lambda row: number(amount(row["value"], unit)),
        "Elsewhere": lambda row: number(amount(row["other_value"], unit)),
        "Gap, at least": lambda row: number(amount(row["gap_at_least"], gap_unit)),
    }
    title = "Subgroups against all other rows"
    yield Panel(
        title, "Solid: the subgroup. Hollow: the rest.", charts.intervals(marks, [], unit, title)
    )
    note = "Strongest first. The least gap allows for every subgroup that was tried."
    yield Panel("Subgroups found", note, table=tables.table(frame, columns))


def _monitor(frame: pl.DataFrame) -> Panel:
    frame = frame.tail(trend.MOST_DAYS)
    axis, places = trend.time_axis([datetime.combine(day, time(), UTC) for day in frame["day"]])
    logs = [None if e is None else math.log10(min(max(e, 1e-3), 1e15)) for e in frame["evidence"]]
    alarm, title = frame["alarm_at"][-1], "Evidence of a breach, day by day"
    chart = charts.lines(
        [charts.Line("", list(zip(places, logs, strict=True)))],
        axis,
        "plain",
        title,
        bands=[(-math.inf, math.log10(alarm))],
        y_label=lambda power: f"{10**power:,.6g}" if power.is_integer() else "",
    )
    note = f"On a logarithmic scale. The alarm sounds when it leaves the shade, at {figure(alarm)}."
    columns = {"Day": "day", "Rows": "rows", "Evidence": "evidence"}
    return Panel(title, note, chart, tables.table(frame.reverse(), columns))


def _pair(frame: pl.DataFrame) -> Columns:
    return {"Group": "group", "Against": "reference", **tables.statistic(frame)}


def _value(row: Row, column: str) -> str:
    return amount(row[column], words.unit_of(s.Statistic(row["statistic"])))


_KNOWN: dict[str, Callable[[pl.DataFrame], Panel]] = {
    "adjusted": _adjusted,
    "unknown_groups": _unknown_groups,
    "monitor": _monitor,
    "regression": fits.regression,
    "proxy_estimates": fits.proxy_estimates,
}
