"""The calibration slope and intercept, which need every score."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch

from fairpipe.cubes.clusters import Cluster
from fairpipe.cubes.cube import CELL
from fairpipe.cubes.fields import Score, Weight
from fairpipe.cubes.grid import Floats, Indices, Mask
from fairpipe.cubes.specs import AggregateSpec, ColumnsSpec, squared_measure
from fairpipe.cubes.view import View
from fairpipe.data.world import Task
from fairpipe.metrics.base import Context, Metric
from fairpipe.metrics.influence import Influence, RowPulls
from fairpipe.metrics.risks import NOT_RISKS, Outside
from fairpipe.metrics.scores import HAS_SCORE, OfScores
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statel.scope import Scope
from fairpipe.statistics.estimates import FEWEST_ROWS_FOR_A_MEAN, Means
from fairpipe.statistics.recalibration import Fit, recalibrate

_CERTAIN = (
    "a score of exactly 0 or 1 has infinite log odds, and the outcomes contradict it; "
    "keep the scores inside (0, 1)"
)


class _Rows(NamedTuple):
    """Those of a joint cube are its cells."""

    cell: Indices
    score: Floats
    weight: Floats
    squared_weight: Floats
    place: Indices

    def where(self, kept: Mask) -> "_Rows":
        columns: Iterable[Any] = self
        return self if kept.all() else _Rows(*(each[kept] for each in columns))


@dataclass(eq=False)
class _Recalibration(OfScores):
    has_slope: bool
    needs = "both classes, and for a slope scores that do not separate them"

    def _values(self) -> Floats:
        if Outside().is_in(self.view):
            return np.full(self.view.grid.size, np.nan)
        return np.where(self._is_contradicted, np.nan, self._fit.values)

    def measure(self, group: int, term: s.Term, scope: Scope) -> Measure:
        found = super().measure(group, term, scope)
        if found.value is None and self.view.remember(
            Outside(), lambda: Outside().is_in(self.view)
        ):
            return replace(found, reason=NOT_RISKS)
        return replace(found, reason=_CERTAIN) if self._is_contradicted[group] else found

    @cached_property
    def sample(self) -> Means:
        """With the sandwich variance, which holds if the line is wrong. The rarer class sets the
        size, since a thousand rows with five events tell as little as five rows."""
        rows, fit, view = self._inner, self._fit, self.view
        variance = self._total(rows.cell, rows.squared_weight * fit.pulls**2)
        weights, squares = (view.table(n, self.label, 2) for n in ("w", self._squared))
        with np.errstate(all="ignore"):
            size = (weights**2 / squares).min(0)
            parts = self.values, variance * size / (size - 1), size
        return Means(*map(torch.from_numpy, parts))

    @cached_property
    def influence(self) -> Influence:
        """Of a joint cube, which is keyed by the score."""
        return Influence.of_cells(self.view, self.row_pulls)

    @cached_property
    def row_pulls(self) -> RowPulls:
        every, rows, grid = self._every, self._inner, self.view.grid
        pull, share = np.zeros((2, len(every.cell)))
        information = rows.score * (1 - rows.score)
        whole = self._total(rows.cell, rows.weight * information)[grid.group[rows.cell]]
        pull[rows.place], share[rows.place] = self._fit.pulls, information / whole
        return RowPulls(grid.group[every.cell], pull, share)

    @cached_property
    def _fit(self) -> Fit:
        rows, grid = self._inner, self.view.grid
        log_odds, label = np.log(rows.score / (1 - rows.score)), self.label[rows.cell].astype(float)
        return recalibrate(
            log_odds, label, rows.weight, grid.group[rows.cell], grid.size, has_slope=self.has_slope
        )

    @cached_property
    def _is_contradicted(self) -> Mask:
        """A certain score that came true adds nothing to the likelihood, while the slope is
        positive. One that did not makes it zero."""
        rows = self._rows
        is_certain = np.isin(rows.score, (0, 1))
        is_wrong = rows.score != self.label[rows.cell]
        is_wrong |= self.has_slope & (self._fit.values <= 0)[self.view.grid.group[rows.cell]]
        return self._total(rows.cell, is_certain & is_wrong) > 0

    @cached_property
    def _inner(self) -> _Rows:
        return self._rows.where((self._rows.score > 0) & (self._rows.score < 1))

    @cached_property
    def _rows(self) -> _Rows:
        rows = self._every
        return rows.where((self.label[rows.cell] >= 0) & (rows.weight > 0))

    @cached_property
    def _every(self) -> _Rows:
        cube = self.view.cube
        if cube.rows:
            table = pl.concat(cube.rows).collect()
            cell, score, weight = (table[n].to_numpy() for n in (CELL, Score().name, Weight().name))
            squares = weight**2 if self._squared == "w2" else weight
        else:
            score, weight, squares = map(cube.measure, (Score().name, "w", self._squared))
            cell = np.arange(len(score))
        return _Rows(cell, score, weight, squares, np.arange(len(cell)))

    @property
    def _squared(self) -> str:
        return squared_measure(self.view.cube.roles)

    def _total(self, cell: Indices, values: Floats | Mask) -> Floats:
        grid = self.view.grid
        return np.bincount(grid.group[cell], values, grid.size).astype(np.float64)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Coefficient(Metric):
    has_slope: bool
    tasks: tuple[Task, ...] = ("binary",)
    needs_score: bool = True
    has_influence: bool = True
    without_interval: str = (
        f"it has no sound interval without {FEWEST_ROWS_FOR_A_MEAN} cases of each class"
    )

    def spec(self, term: s.Statistic, settings: MetricSettings) -> ColumnsSpec:
        return ColumnsSpec((Score(), Weight(), Cluster()), AggregateSpec.of(HAS_SCORE, Outside()))

    def paired_spec(self, term: s.Statistic, settings: MetricSettings) -> AggregateSpec:
        return AggregateSpec.of(Score(), HAS_SCORE, Outside(), is_private=True)

    def estimate(self, term: s.Statistic, view: View, context: Context) -> _Recalibration:
        return _Recalibration(view, self.has_slope)


RECALIBRATION = (
    _Coefficient(
        name="calibration_slope",
        has_slope=True,
        titles=("Calibration slope",),
        gloss="1 is right; under 1 the risks are too extreme, and over 1 too timid.",
    ),
    _Coefficient(
        name="calibration_intercept",
        has_slope=False,
        titles=("Calibration intercept",),
        gloss="0 is right; under 0 the risks are too high, and over 0 too low.",
    ),
)
