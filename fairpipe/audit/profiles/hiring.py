"""The tables of Local Law 144: selection or scoring rates, and impact ratios."""

from collections.abc import Iterator

import polars as pl

from fairpipe.base.errors import ConfigError
from fairpipe.base.notices import Nearest, notice
from fairpipe.base.wording import nearest
from fairpipe.checks.planner import Planner
from fairpipe.config.model import Config
from fairpipe.config.reporting import Hiring
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data.settings import DataSettings
from fairpipe.data.steps.counts import CountTable
from fairpipe.data.steps.median import AboveMedian
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s

NAMES = pl.List(pl.String)


def plan(planner: Planner, config: Config) -> None:
    if config.hiring is None:
        return
    if config.task != "binary" or config.threshold == "soft":
        raise ConfigError("hiring: the tables need a yes or a no for each applicant")
    if config.positive_is == "adverse":
        raise ConfigError("hiring: a positive decision must mean selected, yet it is `adverse`")
    for by in config.hiring.groupings:
        planner.require((), AggregateSpec.by(by))
        planner.require((), AggregateSpec.by((*(config.hiring.by or ()), *by)))


def tables(config: Config, cubes: Cubes) -> Iterator[pl.DataFrame]:
    """A row a category, and for each grouping one more, with null keys, for the unknown."""
    if (hiring := config.hiring) is not None:
        _look_for_unknowns(cubes, hiring)
        for jobs in dict.fromkeys([(), hiring.by or ()]):
            found = pl.concat(_table(cubes, hiring, jobs, by) for by in hiring.groupings)
            found = pl.concat(found.partition_by("job"))
            yield found if hiring.by else found.drop("job")


def _table(cubes: Cubes, hiring: Hiring, jobs: s.Grouping, by: s.Grouping) -> pl.DataFrame:
    """Shares and ratios are taken within each job."""
    view = cubes.view((), by=jobs + by)
    said = view.cube.truth(s.Outcome("predicted"))
    category, whole = pl.nth(range(len(jobs), len(jobs + by))), pl.lit(view.grid.key_column)
    counts = view.grid.keys.select(
        job=whole.list.head(len(jobs)),
        key=whole.list.tail(len(by)),
        is_unknown=pl.any_horizontal(category.is_in(hiring.unknown or []).fill_null(True)),
    )
    # The law counts people, so sampling weights play no part.
    counts = counts.with_columns(
        rows=view.total("size", said >= 0),
        selected=view.total("size", said == 1),
        undecided=view.total("size", said < 0),
    )
    rows, selected, undecided = map(pl.col, ("rows", "selected", "undecided"))
    sums = pl.col("rows", "selected", "undecided").filter("is_unknown").sum()
    unknown = counts.group_by("job", maintain_order=True).agg(sums)
    no_key = pl.lit([None] * len(by), NAMES).alias("key")
    unknown = unknown.select("job", no_key, rows, selected, undecided)
    known = counts.filter(~pl.col("is_unknown"), rows + undecided > 0).drop("is_unknown")

    is_known = pl.col("key").list.first().is_not_null()
    is_small = is_known & (rows > 0) & (rows * 50 < rows.sum().over("job"))
    is_compared = is_known & ~(is_small & hiring.exclude_under_2_percent)
    rate = pl.when(is_known, rows > 0).then(selected / rows)
    best_selected, best_rows = (
        each.sort_by(pl.when("is_compared").then("rate")).last().over("job")
        for each in (selected, rows)
    )
    # One division of whole numbers, so that a ratio of exactly 4/5 is 0.8.
    ratio = (selected * best_rows) / (rows * best_selected)
    return (
        pl.concat([known, unknown])
        .with_columns(rate=rate, is_compared=is_compared)
        .select(
            pl.lit(list(by), NAMES).alias("by"),
            "key",
            pl.lit(_kind(cubes.settings)).alias("kind"),
            rows.round().cast(pl.Int64),
            selected.round().cast(pl.Int64),
            "rate",
            impact_ratio=pl.when(is_compared).then(ratio).fill_nan(None),
            under_2_percent=is_small,
            excluded=is_known & ~is_compared,
            undecided=undecided.round().cast(pl.Int64),
            job="job",
        )
    )


def _kind(config: DataSettings) -> str:
    last = next((step for step in reversed(config.prepare) if step.decides), None)
    is_counted_so = isinstance(last, CountTable) and last.above_median is not None
    return "scoring" if is_counted_so or isinstance(last, AboveMedian) else "selection"


def _look_for_unknowns(cubes: Cubes, hiring: Hiring) -> None:
    """A misspelt one would turn the unknown into a category, and perhaps into the highest."""
    grids = (cubes.view((), by=(column,)).grid for column in hiring.columns)
    values = {value for grid in grids for (value,) in grid.key_list if value is not None}
    for name in hiring.unknown or ():
        if name not in values:
            near = Nearest(nearest(name, sorted(values)[:1000]))
            cubes.warn(notice("hiring_unknown", name=name, nearest=near))
