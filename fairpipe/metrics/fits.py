"""What `adjust` and `probabilities` share: the rows of a fit, and its values in the groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.cubes.clusters import Cluster
from fairpipe.cubes.cube import CELL
from fairpipe.cubes.fields import Field, Weight
from fairpipe.cubes.specs import AggregateSpec, ColumnsSpec, squared_measure
from fairpipe.cubes.view import View
from fairpipe.metrics.base import LimitsAt
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.clusters import has_clusters
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.ratios import RatioMetric
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Breakdown, Measure, Shown
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope
from fairpipe.statistics.contrasts import Joint, Sampling
from fairpipe.statistics.estimates import Curve

MOST_NUMBERS = 50_000_000
"""In the matrix of a fit: its distinct rows times its terms."""


@dataclass(frozen=True, eq=False)
class Fitted(Breakdown):
    joint: Joint | None
    """Of the groups that have a value."""
    table_name: str
    table: Callable[[float], pl.DataFrame] | None
    """At an error rate."""

    def shown(self, alpha: float) -> Shown:
        assert self.joint is not None
        ends = np.full((2, len(self.values)), nan)
        ends[:, ~np.isnan(self.values)] = self.joint.own_limits(alpha / 2)
        return Shown(*np.where(np.isfinite(ends), ends, nan).tolist())

    def limits(self, term: s.Disparity, reference: int | None) -> LimitsAt:
        joint = self.joint
        assert joint is not None
        return lambda alpha, growth: joint.grown(growth).disparity_limits(
            term.kind, alpha, reference, term.direction
        )


def floats(measures: Sequence[Measure]) -> list[float]:
    return [nan if each.value is None else float(each.value) for each in measures]


def rows_spec(
    term: s.Term, by: s.Grouping, fields: Sequence[Field], settings: MetricSettings
) -> ColumnsSpec:
    metric = metric_of(term)
    if not isinstance(metric, RatioMetric):
        raise _unfit(term)
    own = filter(None, [metric.quantity(term)])
    cells = metric.spec(term, settings) | AggregateSpec.by(by)
    return ColumnsSpec(tuple(dict.fromkeys([*fields, *own, Weight(), Cluster()])), cells)


def fit_rows(
    cubes: Cubes, scope: Scope, term: s.Term, by: s.Grouping, fields: Sequence[Field]
) -> pl.DataFrame:
    """The scope's distinct rows: the fields, `group` (the place in any view by `by`), `outcome`
    (null where the term leaves the row out), any cluster, and `n`, `size`, `w` and `w2`."""
    view = cubes.view(scope, rows_spec(term, by, fields, cubes.settings), by)
    rows = view.remember("rows", lambda: pl.concat(view.cube.rows).collect())
    weight, roles = pl.col(Weight().name), view.cube.roles

    def of_cell(values: np.ndarray) -> pl.Expr:
        return pl.lit(pl.Series(values)).gather(CELL)

    metric = cubes.metric(term)
    assert isinstance(metric, RatioMetric)
    quantity = metric.quantity(term)
    outcome = pl.col(quantity.name) if quantity else of_cell(_hits(cubes, view, term))
    keys = [*(pl.col(each.name) for each in fields), of_cell(view.grid.group).alias("group")]
    keys += [pl.col(Cluster().name)] if has_clusters(cubes, scope) else []
    return (
        rows.filter(of_cell(cubes.cells_in(scope, view)), weight > 0)
        .group_by(*keys, outcome.fill_nan(None).alias("outcome"), maintain_order=True)
        .agg(
            n=pl.len(),
            size=weight.sum() if roles.weights == "counts" else pl.len().cast(pl.Float64),
            w=weight.sum(),
            w2=(weight**2 if squared_measure(roles) == "w2" else weight).sum(),
        )
    )


def sampling_of(rows: pl.DataFrame) -> Sampling:
    ids = rows.get_column(Cluster().name, default=None)
    cluster = None if ids is None else np.unique(ids.to_numpy(), return_inverse=True)[1]
    return Sampling(rows["w"].to_numpy(), rows["w2"].to_numpy(), cluster)


def limit_numbers(rows: int, terms: int) -> None:
    if rows * terms > MOST_NUMBERS:
        raise InputError(
            f"a fit of {terms:,} terms to {rows:,} distinct rows takes more than {MOST_NUMBERS:,} "
            "numbers; `bin` or round its columns, or `sample` the rows"
        )


def _hits(cubes: Cubes, view: View, term: s.Term) -> np.ndarray:
    """For each cell 1 or 0, or NaN where a share leaves it out."""
    if (found := cubes.ratio_in(view, term).hits()) is None or found[0] != Curve():
        raise _unfit(term)
    return found[1]


def _unfit(term: s.Term) -> InputError:
    return InputError(
        f"`adjust` and `probabilities` need a mean or a share of rows, which {to_text(term)} "
        "is not here; under `threshold: soft` use mean_score"
    )
