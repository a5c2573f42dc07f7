"""How far scores lie from the rates that follow them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairpipe.cubes.fields import Dimension, Quantity, Score
from fairpipe.cubes.grid import Floats
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.cubes.view import View
from fairpipe.data import outcomes
from fairpipe.data.world import World
from fairpipe.metrics.base import Context, Metric
from fairpipe.metrics.scores import HAS_SCORE, OfScores
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s

BINS = 10


@dataclass(frozen=True)
class _Bin(Dimension):
    """One of equal bins of [0, 1], which holds its upper edge as in scikit-learn.

    A score outside them gets BINS or more, unless its row has no weight.
    """

    @property
    def name(self) -> str:
        return "calibration:bin"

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
    @property
    def name(self) -> str:
        return "calibration:score"

    def of(self, world: World) -> pl.Expr:
        return Score().of(world)


class _Error(OfScores):
    needs = "labels, and scores in [0, 1]"

    def _values(self) -> Floats:
        """The weighted mean over the bins of |mean score − mean label|."""
        view = self.view
        place = view.cube.frame[_Bin().name].fill_null(0).clip(0, BINS).to_numpy().astype(np.int8)
        place = np.where(self.label < 0, np.int8(-1), place)
        scores, weights = (view.table(m, place, BINS + 1) for m in (f"wx:{_ScoreSum().name}", "w"))
        positives = view.table("w", np.where(self.label > 0, place, np.int8(-1)), BINS + 1)
        with np.errstate(all="ignore"):
            error = np.abs(scores - positives)[:BINS].sum(0) / weights.sum(0)
        return np.where(weights[BINS] > 0, np.nan, error)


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
    without_interval=(
        "calibration_error has no sound interval; judge it in a check without `confidence`"
    ),
)
