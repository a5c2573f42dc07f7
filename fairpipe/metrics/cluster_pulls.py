"""How far each cluster pulls a term's value in each group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.base.errors import InputError
from fairpipe.cubes.clusters import Cluster
from fairpipe.cubes.cube import CELL, Cube
from fairpipe.cubes.fields import Weight
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.cubes.specs import (
    TOTALS,
    AggregateSpec,
    ClusterSpec,
    ColumnsSpec,
    size_measure,
    squared_measure,
)
from fairpipe.metrics.base import Estimate, Metric
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.influence import Influence, Pull
from fairpipe.metrics.settings import MetricSettings
from fairpipe.metrics.strata import stratified
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope
from fairpipe.statistics.cluster_sums import ClusterSums, Loadings, Matrix, matrix, of_rows


class Pulls(NamedTuple):
    sums: ClusterSums
    loadings: Loadings


def cluster_spec(settings: MetricSettings, cells: AggregateSpec = TOTALS) -> ClusterSpec:
    """All reported groupings share one, since sorting the rows by cluster is most of the cost."""
    columns = tuple(column for grouping in settings.groups for column in grouping)
    return ClusterSpec((Cluster(), Weight()), cells | AggregateSpec.by(columns))


def source_of(metric: Metric, term: s.Term, settings: MetricSettings) -> ColumnsSpec | None:
    """What gives a term's pulls by cluster; None for a metric that does not know its pulls."""
    spec = metric.spec(term, settings)
    if isinstance(spec, ColumnsSpec):
        return spec if Cluster() in spec.columns else None
    return cluster_spec(settings, spec) if metric.has_influence else None


def pulls_of(cubes: Cubes, scope: Scope, term: s.Term, by: s.Grouping) -> Pulls:
    """In the groups of `cubes.estimate`."""
    metric = cubes.metric(term)
    spec = source_of(metric, term, cubes.settings)
    assert spec is not None
    view = cubes.view(metric.world(term, scope), spec, by)
    estimate = cubes.estimate_in(view, term)
    if not isinstance(spec, ClusterSpec):
        return view.remember((term, Pulls), lambda: _of_rows(cubes, estimate))
    return _of_cells(cubes, view.cube, estimate.influence, np.arange(len(view.kept)))


def standardised_pulls(cubes: Cubes, scope: Scope, disparity: s.Disparity) -> Pulls:
    """In the compared groups."""
    spec = source_of(cubes.metric(disparity.term), disparity.term, cubes.settings)
    assert spec is not None
    view = cubes.view(scope, spec | AggregateSpec.by(disparity.control), disparity.by)
    places = cubes.compared(scope, disparity.by)[1]
    among = view.cells_of(places)
    strata = stratified(cubes, view.of_groups(places, among), disparity.term, disparity)
    return _of_cells(cubes, view.cube, strata.influence, np.flatnonzero(among))


def largest_size(cubes: Cubes, scope: Scope) -> float:
    """The cases in a row's cluster, on average, in the kind of cell where they are most."""
    cube = cubes.view(scope, cluster_spec(cubes.settings)).cube
    rows, cell = pl.concat(cube.rows), _kinds(cube)[0]
    cases = pl.col(Weight().name) if size_measure(cube.roles) == "w" else pl.repeat(1.0, pl.len())
    sized = rows.select(CELL, cases.sum().over(Cluster().name).alias("size")).collect()
    kind = cell[sized[CELL].to_numpy()]
    return float((np.bincount(kind, sized["size"]) / np.bincount(kind)).max(initial=1))


def _of_cells(cubes: Cubes, cube: Cube, influence: Influence, cells: Indices) -> Pulls:
    """`cells` are the places in the cube of those that the influence has."""
    (kind, count), view, quantity = _kinds(cube), influence.view, influence.quantity
    # Each batch of rows has brought its own cells, and any one of a kind speaks for all.
    kinds, first = np.unique(kind[cells], return_index=True)
    kinds, first = kinds[view.kept[first]], first[view.kept[first]]

    def loaded(*pulls: Pull) -> Matrix:
        parts = np.sum(pulls, axis=0)[: 1 + (quantity is not None), first]
        columns = kinds + count * np.arange(len(parts))[:, None]
        groups = np.broadcast_to(view.grid.group[first], parts.shape)
        counts = np.isfinite(parts) & (parts != 0)
        shape = count * len(parts), view.grid.size
        return matrix(parts[counts], columns[counts], groups[counts], shape)

    with np.errstate(all="ignore"):
        cases = 1 / replace(influence, pulls=[influence.share]).noise.numpy()
    sums = cube.remember((ClusterSums, quantity), lambda: _cell_sums(cubes, cube, quantity))
    pulls, shares = loaded(*influence.pulls), loaded(influence.share)
    return Pulls(sums, Loadings(pulls, shares, influence.noise.numpy(), cases))


def _cell_sums(cubes: Cubes, cube: Cube, quantity: str | None) -> ClusterSums:
    """A column for the weight in each kind of cell, and then as many for the quantity."""
    (kind, count), weight = _kinds(cube), _weights(cube)
    narrow = kind.astype(np.min_scalar_type(2 * count))
    column = np.concatenate([narrow.take(cells) for cells in _batches(cube, CELL)])
    ids = _column(cube, Cluster().name)
    if quantity is None:
        return _limited(cubes, ClusterSums.of(ids, column, weight, count))
    weight = np.ones(len(ids)) if weight is None else weight
    values = np.r_[weight, weight * np.nan_to_num(_column(cube, quantity))]
    both = np.r_[ids, ids], np.r_[column, column + count]
    return _limited(cubes, ClusterSums.of(*both, values, 2 * count))


def _of_rows(cubes: Cubes, estimate: Estimate) -> Pulls:
    cube, pulls = estimate.view.cube, estimate.row_pulls
    weight = np.ones(len(pulls.group)) if (given := _weights(cube)) is None else given
    squares = weight**2 if squared_measure(cube.roles) == "w2" else weight
    ids = _column(cube, Cluster().name)
    sums, loadings = of_rows(ids, estimate.view.grid.size, *pulls, weight, squares)
    return Pulls(_limited(cubes, sums), loadings)


def _limited(cubes: Cubes, sums: ClusterSums) -> ClusterSums:
    if np.count_nonzero(np.diff(sums.sums.indptr)) > (most := cubes.settings.limits.max_clusters):
        raise InputError(
            f"there are more than {most:,} clusters; name a coarser `columns.cluster`, set it to "
            "false if nobody repeats, or raise `limits.max_clusters`"
        )
    return sums


def _kinds(cube: Cube) -> tuple[Indices, int]:
    """A number for each cell that is the same for cells with the same keys, and how many."""

    def work_out() -> tuple[Indices, int]:
        keys = cube.frame.columns[: cube.frame.columns.index("n")]
        ranks = cube.frame.select(pl.struct(pl.nth(range(len(keys)))).rank("dense")).to_series()
        kind = ranks.to_numpy().astype(np.intp) - 1
        return kind, int(kind.max(initial=0)) + 1

    return cube.remember("kinds of cell", work_out)


def _batches(cube: Cube, name: str) -> Iterator[NDArray[Any]]:
    for rows in cube.rows:
        yield rows.select(name).collect(engine="in-memory").to_series().to_numpy()


def _column(cube: Cube, name: str) -> NDArray[Any]:
    return np.concatenate([*_batches(cube, name)])


def _weights(cube: Cube) -> Floats | None:
    if cube.roles.weight is None:
        return None
    return np.asarray(np.nan_to_num(_column(cube, Weight().name)))
