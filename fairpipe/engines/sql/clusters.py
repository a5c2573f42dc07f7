"""Sums by cluster, as rows that have the same sums."""

from dataclasses import dataclass, replace

import polars as pl

from fairpipe.cubes.clusters import Cluster
from fairpipe.cubes.cube import CELL, add_up
from fairpipe.cubes.fields import Dimension, Weight
from fairpipe.cubes.specs import ROWS, AggregateSpec, ClusterSpec
from fairpipe.data.world import World


@dataclass(frozen=True)
class _InCluster(Dimension):
    cluster: Cluster

    @property
    def name(self) -> str:
        return self.cluster.name

    def of(self, world: World) -> pl.Expr:
        return self.cluster.of(world)


def by_cluster(spec: ClusterSpec) -> AggregateSpec:
    clusters = (_InCluster(each) for each in spec.columns if isinstance(each, Cluster))
    return replace(spec.cells | AggregateSpec(frozenset(clusters)), is_private=True)


def as_rows(spec: ClusterSpec, cube: pl.DataFrame) -> tuple[pl.DataFrame, pl.LazyFrame]:
    """The spec's cells, and rows that are each the mean of their cluster's within a cell."""
    keys, weight = spec.cells.keys, pl.col("w")
    cells = add_up(cube, keys)
    numbered = cells.select(*keys, pl.int_range(pl.len()).alias(CELL))
    means = {Weight().name: weight / pl.col(ROWS)}
    means |= {q.name: (pl.col(f"wx:{q.name}") / weight).fill_nan(0) for q in spec.cells.quantities}
    placed = cube.join(numbered, keys, nulls_equal=True, maintain_order="left")
    rows = placed.select(CELL, Cluster().name, ROWS, **means).lazy()
    each_row = pl.int_range(pl.len()).repeat_by(ROWS).explode()
    return cells, rows.select(pl.exclude(ROWS).gather(each_row))
