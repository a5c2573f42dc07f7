"""Sums by group, and their way back to the rows."""

from collections.abc import Sequence

import polars as pl

from fairpipe.data.keys import as_key
from fairpipe.data.world import HIDDEN, World


def keys(world: World, name: str) -> pl.Expr:
    return as_key(world.column(name), world.dtype(name)).alias(name)


def group_keys(world: World, by: Sequence[str]) -> dict[str, pl.Expr]:
    """The keys of a grouping, under hidden names."""
    return {f"{HIDDEN}key_{index}": keys(world, name) for index, name in enumerate(by)}


def with_group_values(
    frame: pl.LazyFrame, groups: dict[str, pl.Expr], values: pl.DataFrame
) -> pl.LazyFrame:
    """The rows, in order, with the columns that `values` has for their group, else with nulls."""
    keyed = frame.with_columns(**groups)
    return keyed.join(
        values.lazy(), on=list(groups), how="left", nulls_equal=True, maintain_order="left"
    ).drop(*groups)


def is_counted(world: World) -> bool:
    """Whether a row stands for several cases."""
    return world.roles.weight is not None and world.roles.weights == "counts"


def distinct_keys(world: World, name: str) -> list[str]:
    found = world.frame.select(keys(world, name).drop_nulls().unique().sort())
    return found.collect().to_series().to_list()
