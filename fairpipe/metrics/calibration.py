"""How far scores lie from the rates that follow them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from fairpipe.cubes.fields import Dimension, Quantity, Score
from fairpipe.cubes.grid import Floats
from fairpipe.cubes.specs import AggregateSpec, squared_measure
from fairpipe.cubes.view import View
from fairpipe.data import outcomes
from fairpipe.data.world import World
from fairpipe.metrics.base import Context, LimitsAt, Metric, as_span
from fairpipe.metrics.influence import Influence
from fairpipe.metrics.scores import HAS_SCORE, OfScores
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statistics.variation import absolute_sum_limits

BINS = 10


@dataclass(frozen=True)
class _Bin(Dimension):
    """One of equal bins of [0, 1], which holds its upper edge as in scikit-learn.

    A score outside them gets BINS or more, unless its row has no weight.
    """

    name = "calibration:bin"

    def of(self, world: World) -> pl.Expr:
        score = Score().of(world)
        is_outside = ~score.is_between(0, 1)
        if world.roles.weight is not None:
            is_outside &= outcomes.weight(world) > 0
        # Widened from float32, a stored 0.3 would lie beyond its edge.
        column = world.roles.score or ""
        edges = (world.literal_for(column, edge / BINS) for edge in range(1, BINS))
        passed = sum((world.column(column) > edge).cast(pl.UInt8) for edge in edges)
        return is_outside.cast(pl.UInt8) * BINS + passed


@dataclass(frozen=True)
class _ScoreSum(Quantity):
    name = "calibration:score"

    def of(self, world: World) -> pl.Expr:
        return Score().of(world)


class _Error(OfScores):
    needs = "labels, and scores in [0, 1]"

    def _values(self) -> Floats:
        """The weighted mean over the bins of |mean score − mean label|."""
        is_outside = self.view.table("w", self._bin, BINS + 1)[BINS] > 0
        return np.where(is_outside, np.nan, np.abs(self._excess).sum(0))

    def limits(self, group: int) -> LimitsAt:
        view, squares = self.view, squared_measure(self.view.cube.roles)
        score, square = (view.cube.measure(f"{squares}{x}:{_ScoreSum().name}") for x in ("x", "x2"))
        seen = square + (self.label > 0) * (view.cube.measure(squares) - 2 * score)
        is_own = (view.grid.group == group) & (self._bin >= 0)
        # A bin without a positive row hides the variance that its scores promise.
        by_bin = (np.bincount(self._bin[is_own], each[is_own]) for each in (seen, score - square))
        total = self._total[group]
        noise = torch.from_numpy(np.maximum(*by_bin) / total**2)
        step = torch.tensor(view.cube.measure(squares)[is_own].sum() / total**2)
        value = torch.tensor(self.values[group])
        return lambda alpha, growth: as_span(
            absolute_sum_limits(value, noise / growth, step / growth, alpha)
        )

    @property
    def influence(self) -> Influence:
        group = self.view.grid.group
        share = np.where(self._bin < 0, 0, 1 / self._total.clip(1e-300)[group])
        sign = np.where(self._excess[self._bin.clip(0, BINS - 1), group] < 0, -1, 1)
        pull = -(sign * (self.label > 0) + self.values[group]) * share, sign * share
        return Influence(self.view, [pull], (share, np.zeros_like(share)), _ScoreSum().name)

    @cached_property
    def _bin(self) -> NDArray[np.int8]:
        place = self.view.cube.frame[_Bin().name].fill_null(0).clip(0, BINS).to_numpy()
        return np.where(self.label < 0, -1, place.astype(np.int8)).astype(np.int8)

    @cached_property
    def _total(self) -> Floats:
        return self.view.total("w", self._bin >= 0)

    @cached_property
    def _excess(self) -> Floats:
        """(bins, groups): scores less labels, as a share of the group."""
        view, of_positives = self.view, np.where(self.label > 0, self._bin, np.int8(-1))
        scores = view.table(f"wx:{_ScoreSum().name}", self._bin, BINS + 1)
        with np.errstate(all="ignore"):
            return (scores - view.table("w", of_positives, BINS + 1))[:BINS] / self._total


@dataclass(frozen=True, eq=False, kw_only=True)
class _CalibrationError(Metric):
    def spec(self, term: s.Statistic, settings: MetricSettings) -> AggregateSpec:
        return AggregateSpec.of(_Bin(), _ScoreSum(), HAS_SCORE, is_private=True)

    def estimate(self, term: s.Statistic, view: View, context: Context) -> _Error:
        return _Error(view)


CALIBRATION_ERROR = _CalibrationError(
    name="calibration_error",
    titles=("Calibration error",),
    gloss="How far scores lie from the rates that follow them.",
    needs_score=True,
    range=(0, 1),
    better=-1,
    has_influence=True,
)
