"""The tables of Local Law 144: selection or scoring rates, and impact ratios."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from fairpipe.audit.planning.routes import need_of_groups
from fairpipe.data.cube import Need
from fairpipe.data.steps.counts import CountTable
from fairpipe.data.steps.median import AboveMedian
from fairpipe.errors import ConfigError
from fairpipe.statel import syntax as s
from fairpipe.wording import did_you_mean

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config
    from fairpipe.audit.config.reporting import Hiring
    from fairpipe.audit.model import Model
    from fairpipe.audit.planning.planner import Planner

NAMES = pl.List(pl.String)


def plan(planner: "Planner") -> None:
    config = planner.config
    if config.hiring is None:
        return
    if config.task != "binary" or config.threshold == "soft":
        raise ConfigError("hiring: the tables need a yes or a no for each applicant")
    if config.positive_is == "adverse":
        raise ConfigError("hiring: a positive decision must mean selected, yet it is `adverse`")
    for by in config.hiring.groupings:
        planner.require((), need_of_groups(by))


def tables(model: "Model") -> Iterator[pl.DataFrame]:
    """A row a category, and for each grouping one more, with null keys, for the unknown."""
    if (hiring := model.config.hiring) is not None:
        _look_for_unknowns(model, hiring)
        yield from (_table(model, hiring, by) for by in hiring.groupings)


def _table(model: "Model", hiring: "Hiring", by: s.Grouping) -> pl.DataFrame:
    view = model.view((), Need(), by)
    said = view.cells.truth(s.Outcome("predicted"))
    is_unknown = pl.any_horizontal(pl.all().is_in(hiring.unknown or []).fill_null(True))
    counts = view.grid.keys.select(view.grid.key_column, is_unknown=is_unknown)
    # The law counts people, so sampling weights play no part.
    counts = counts.with_columns(
        rows=view.total("size", said >= 0), selected=view.total("size", said == 1)
    )
    rows, selected = pl.col("rows"), pl.col("selected")
    unknown = counts.filter("is_unknown").select(
        key=pl.lit([None] * len(by), NAMES), rows=rows.sum(), selected=selected.sum()
    )
    known = counts.filter(~pl.col("is_unknown"), rows > 0).drop("is_unknown")

    is_known = pl.col("key").list.first().is_not_null()
    is_small = is_known & (rows * 50 < rows.sum())
    is_compared = is_known & ~(is_small & hiring.exclude_under_2_percent)
    rate = pl.when(is_known).then(selected / rows)
    highest = rate.filter(is_compared).arg_max()
    best_selected, best_rows = (each.filter(is_compared).get(highest) for each in (selected, rows))
    # One division of whole numbers, so that a ratio of exactly 4/5 is 0.8.
    ratio = (selected * best_rows) / (rows * best_selected)
    return pl.concat([known, unknown]).select(
        pl.lit(list(by), NAMES).alias("by"),
        "key",
        pl.lit(_kind(model.config)).alias("kind"),
        rows.round().cast(pl.Int64),
        selected.round().cast(pl.Int64),
        rate=rate,
        impact_ratio=pl.when(is_compared).then(ratio).fill_nan(None),
        under_2_percent=is_small,
        excluded=is_known & ~is_compared,
    )


def _kind(config: "Config") -> str:
    last = next((step for step in reversed(config.prepare) if step.decides), None)
    is_counted_so = isinstance(last, CountTable) and last.above_median is not None
    return "scoring" if is_counted_so or isinstance(last, AboveMedian) else "selection"


def _look_for_unknowns(model: "Model", hiring: "Hiring") -> None:
    """A misspelt one would turn the unknown into a category, and perhaps into the highest."""
    grids = (model.view((), Need(), (column,)).grid for column in hiring.columns)
    values = {value for grid in grids for (value,) in grid.key_list if value is not None}
    for name in hiring.unknown or ():
        if name not in values:
            hint = did_you_mean(name, sorted(values)[:1000])
            model.warn(f"hiring.unknown: {name!r} is no value of sex or race{hint}")
