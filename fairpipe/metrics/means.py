"""Means of a number that each row has: a column, a regression's output, or a metric's own."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
import polars as pl
import torch

from fairpipe.base.errors import InputError
from fairpipe.cubes.cube import FALSE, Cube
from fairpipe.cubes.fields import (
    ACTUAL,
    CUBED,
    PREDICTED,
    ColumnValue,
    Known,
    Output,
    OutputKind,
    Quantity,
)
from fairpipe.cubes.grid import Floats, Indices, Mask
from fairpipe.cubes.specs import MOMENTS, TOTALS, AggregateSpec, squared_measure
from fairpipe.cubes.view import View
from fairpipe.data.world import Task, World
from fairpipe.metrics.base import Context
from fairpipe.metrics.influence import Pull
from fairpipe.metrics.ratios import Kinds, Ratio, RatioMetric, unlabelled_groups
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statistics.clustered import Sample
from fairpipe.statistics.estimates import FEWEST_ROWS_FOR_A_MEAN, Means, Rates


class _Mean(Ratio):
    """There is one kind of row."""

    @cached_property
    def sample(self) -> Sample:
        second = squared_measure(self.view.cube.roles)
        moments = MOMENTS if second == "w2" else MOMENTS[:2] * 2
        names = ["w", second, *(f"{moment}:{self.quantity}" for moment in moments)]
        w, ww, wx, wxx, wwx, wwxx = (torch.from_numpy(self.kinds.sums(name)[0]) for name in names)
        is_output = self.quantity in {metric.output for metric in REGRESSION}
        if not is_output and wx.any() and torch.equal(wx, wxx):
            # A column of 0 and 1 is a rate, and may be too rare for the limits of a mean.
            return Rates(wx, (w - wx).clamp(min=0), wwx, (ww - wwx).clamp(min=0))
        third = f"{moments[2]}:{CUBED}{self.quantity}"
        is_counted = third in self.view.cube.frame
        wwxxx = torch.from_numpy(self.kinds.sums(third)[0]) if is_counted else None
        return Means.from_sums(w, wx, wxx, ww, wwx, wwxx, wwxxx)

    def _pull(self, kind: Indices, on_numerator: Floats, on_denominator: Floats) -> Pull:
        return on_denominator, on_numerator


@dataclass(frozen=True, eq=False, kw_only=True)
class _MeanMetric(RatioMetric):
    is_mean: bool = True
    without_interval: str = (
        f"a mean has no sound interval without {FEWEST_ROWS_FOR_A_MEAN} rows in each group, "
        "not all alike"
    )

    @abstractmethod
    def quantity(self, term: Any) -> Quantity: ...

    @abstractmethod
    def _is_known(self, term: Any, cube: Cube) -> Mask: ...

    def estimate(self, term: Any, view: View, context: Context) -> Ratio:
        name, is_known = self.quantity(term).name, self._is_known(term, view.cube)
        kinds = Kinds(view, is_known.astype(np.int8) - 1, 1, ~is_known)
        sums, one = (kinds.sums(f"wx:{name}")[0], kinds.sums("w")[0]), np.ones(1)
        unlabelled = unlabelled_groups(view, np.full_like(is_known, self.needs_label))
        return _Mean(kinds, context, *sums, one, one, unlabelled, name)


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnMean(_MeanMetric):
    needs_label: bool = False

    def quantity(self, term: s.Mean) -> Quantity:
        return ColumnValue(term.column)

    def spec(self, term: s.Mean, settings: MetricSettings) -> AggregateSpec:
        is_missing = AggregateSpec.deciding(s.IsMissing(s.Column(term.column)))
        return is_missing | AggregateSpec.of(self.quantity(term))

    def _is_known(self, term: s.Mean, cube: Cube) -> Mask:
        return np.equal(cube.truth(s.IsMissing(s.Column(term.column))), FALSE)


@dataclass(frozen=True, eq=False, kw_only=True)
class OutputMean(_MeanMetric):
    """Every cube of a regression has its outputs."""

    output: OutputKind
    tasks: tuple[Task, ...] = ("regression",)

    def quantity(self, term: s.Statistic) -> Quantity:
        return Output(self.output)

    def spec(self, term: s.Statistic, settings: MetricSettings) -> AggregateSpec:
        return TOTALS

    def paired_spec(self, term: s.Statistic, settings: MetricSettings) -> AggregateSpec:
        return AggregateSpec.of(self.quantity(term))

    def _is_known(self, term: s.Statistic, cube: Cube) -> Mask:
        if not self.needs_label:
            return cube.is_known(PREDICTED.name)
        if cube.roles.label is None:
            raise InputError(
                f"{term.name} needs the true outcome; name its column in columns.label"
            )
        return cube.is_known(PREDICTED.name) & cube.is_known(ACTUAL.name)


@dataclass(frozen=True, eq=False, kw_only=True)
class RowMean(_MeanMetric):
    """The mean of any expression, over the rows where it is not missing."""

    @abstractmethod
    def of(self, world: World) -> pl.Expr: ...

    def quantity(self, term: s.Statistic) -> Quantity:
        return _Expression(self)

    def spec(self, term: s.Statistic, settings: MetricSettings) -> AggregateSpec:
        return AggregateSpec.of(self.quantity(term), Known(self.quantity(term)))

    def _is_known(self, term: s.Statistic, cube: Cube) -> Mask:
        return cube.frame[Known(self.quantity(term)).name].to_numpy()


@dataclass(frozen=True)
class _Expression(Quantity):
    metric: RowMean

    @property
    def name(self) -> str:
        return self.metric.name

    def of(self, world: World) -> pl.Expr:
        return self.metric.of(world).cast(pl.Float64)


def _error(name: str, output: OutputKind, title: str) -> OutputMean:
    traits: dict[str, Any] = {"range": (0, inf), "better": -1, "worsens_with_errors": True}
    return OutputMean(name=name, output=output, titles=(title,), **traits)


REGRESSION = (
    OutputMean(
        name="mean_prediction",
        output="prediction",
        titles=("Mean prediction",),
        leans=1,
        needs_label=False,
    ),
    OutputMean(
        name="mean_error",
        output="error",
        titles=("Mean error",),
        gloss="The prediction less the true value.",
        leans=1,
    ),
    _error("mean_absolute_error", "absolute_error", "Mean absolute error"),
    _error("mean_squared_error", "squared_error", "Mean squared error"),
)
