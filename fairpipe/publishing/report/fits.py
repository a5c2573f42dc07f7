"""The tables of a regression, and of groups that are known only as probabilities."""

from collections.abc import Callable

import polars as pl

from fairpipe.base.wording import Unit, amount
from fairpipe.publishing.report import tables, words
from fairpipe.publishing.report.parts import Cell, Panel, number
from fairpipe.publishing.report.tables import Columns, Row, with_interval
from fairpipe.statel import syntax as s


def regression(frame: pl.DataFrame) -> Panel:
    def effect(row: Row) -> Cell:
        unit: Unit = "points" if _unit(row) == "percent" else "plain"
        return with_interval(row, unit, "marginal_effect", "effect_low", "effect_high")

    def coefficient(row: Row) -> Cell:
        return number(
            " ± ".join(amount(row[name], "plain") for name in ("coefficient", "std_error"))
        )

    is_logistic = bool(frame["odds_ratio"].count())
    odds = {"Odds ratio": lambda row: with_interval(row, "plain", "odds_ratio", "low", "high")}
    columns: Columns = {
        "Group": "group",
        "Against": "reference",
        **tables.statistic(frame),
        "Marginal effect": effect,
        **(odds if is_logistic else {}),
        "Coefficient ± standard error": coefficient,
        "p": lambda row: tables.p_value(row["p"]),
    }
    notes = [
        "The marginal effect is how far the group lies from the other on average, once the "
        "adjusted columns are alike. Brackets hold intervals.",
        "An odds ratio of 1 is no difference." * is_logistic,
        "p is the chance of so large an effect if there were none. Adjusting explains a gap, and "
        "does not justify it.",
    ]
    title = f"The {'logistic' if is_logistic else 'linear'} regression"
    return Panel(title, " ".join(filter(None, notes)), table=tables.table(frame, columns))


def proxy_estimates(frame: pl.DataFrame) -> Panel:
    def estimate(name: str) -> Callable[[Row], Cell]:
        return lambda row: with_interval(row, _unit(row), name, f"{name}_low", f"{name}_high")

    columns: Columns = {
        "Group": "group",
        **tables.statistic(frame),
        "People, about": lambda row: tables.cell(round(row["rows"])),
        "Weighted": estimate("weighted"),
        "Linear": estimate("linear"),
    }
    note = (
        "Nobody’s group is known, only its probability. The weighted estimate is right if, among "
        "people with the same probabilities, the true group makes no difference; it tends to "
        "understate a gap. The linear one is right if, within a true group, the probabilities make "
        "no difference; it tends to overstate one. The check passes or fails only if both say so. "
        "Brackets hold intervals, which allow for chance and not for a wrong assumption."
    )
    return Panel("Two estimates of each group", note, table=tables.table(frame, columns))


def _unit(row: Row) -> Unit:
    return words.unit_of(s.Statistic(row["statistic"]))
