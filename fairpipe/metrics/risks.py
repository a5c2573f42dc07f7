"""Scores as risks: their mean, the Brier score, observed over expected, and net benefit."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from fairpipe.base.errors import InputError
from fairpipe.cubes.cube import UNDECIDED
from fairpipe.cubes.fields import Dimension, Quantity, Score
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.cubes.specs import AggregateSpec, squared_measure
from fairpipe.cubes.view import View
from fairpipe.data import outcomes
from fairpipe.data.world import Roles, Task, World
from fairpipe.metrics.base import Context
from fairpipe.metrics.influence import Pull
from fairpipe.metrics.means import RowMean
from fairpipe.metrics.ratios import Kinds, Ratio, RatioMetric, unlabelled_groups
from fairpipe.metrics.scores import HAS_SCORE
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Counts, Measure
from fairpipe.statel.scope import Scope
from fairpipe.statistics.rare import RareMeans

NOT_RISKS = "it needs probabilities, and some scores lie outside [0, 1]"


@dataclass(frozen=True)
class Outside(Dimension):
    """Whether a row's score is no probability."""

    name = "risk:outside"

    def of(self, world: World) -> pl.Expr:
        return (~Score().of(world).is_between(0, 1)).fill_null(False)

    def is_in(self, view: View) -> bool:
        """One such score shows that the column is on another scale, for every group, and
        even if a restriction leaves it out."""
        return bool(view.cube.measure("w")[view.cube.frame[self.name].to_numpy()].any())


@dataclass(frozen=True)
class _Risk(Quantity):
    name = "risk"

    def of(self, world: World) -> pl.Expr:
        return Score().of(world).clip(0, 1)


@dataclass(frozen=True)
class _SquaredError(Quantity):
    name = "risk:squared error"

    def of(self, world: World) -> pl.Expr:
        return (_Risk().of(world) - outcomes.actual(world).cast(pl.Float64)) ** 2


class _Adds(NamedTuple):
    """What a row adds to a sum: a number for its kind, 2·decision + label, and so many of its x."""

    by_kind: tuple[float, ...] = (0, 0, 0, 0)
    by_x: float = 0


_ONE, _X = _Adds((1, 1, 1, 1)), _Adds(by_x=1)


@dataclass(eq=False, kw_only=True)
class _OfRisks(Ratio):
    metric: "_RiskMetric"
    x_numerator: float
    x_denominator: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if Outside().is_in(self.view):
            self.values[:], self.fault = np.nan, NOT_RISKS

    def counts(self, groups: Indices) -> Counts | None:  # type: ignore[override]
        return None if self.fault else super().counts(groups)

    def measure(self, group: int, term: s.Term, scope: Scope) -> Measure:
        found = super().counts(np.array([group])).measure(0, term, scope)
        if self.fault:
            return replace(found, value=None, numerator=None, denominator=None, reason=self.fault)
        return found

    def sums(self, weight: str, power: str = "") -> Floats:
        """(kinds, groups): Σ weight·x to the power "", "x" or "x2"."""
        if power and self.quantity is None:
            return np.zeros((4, self.view.grid.size))
        return self.kinds.sums(weight + (power and f"{power}:{self.quantity}"))

    @cached_property
    def sample(self) -> RareMeans:
        second, value = squared_measure(self.view.cube.roles), self.values
        a = self.unit_numerator[:, None] - value * self.unit_denominator[:, None]
        b = self.x_numerator - value * self.x_denominator
        plain, of_x, of_squares = (self.sums(second, power) for power in ("", "x", "x2"))
        with np.errstate(all="ignore"):
            variance = (a * a * plain + 2 * a * b * of_x + b * b * of_squares).sum(0).clip(0)
            weight = self.sums("w").sum(0)
            size, per_row = weight**2 / plain.sum(0), weight / self.denominator
            rise, fall = (each * per_row for each in self.metric.reach(self))
            parts = value, variance / self.denominator**2 * size / (size - 1), size, rise, fall
        value_, variance_, size_, rise_, fall_ = map(torch.from_numpy, parts)
        return RareMeans(value_, variance_, size_, rise=rise_, fall=fall_)

    def _pull(self, kind: Indices, on_numerator: Floats, on_denominator: Floats) -> Pull:
        top, bottom = self.unit_numerator[kind], self.unit_denominator[kind]
        return (
            on_numerator * top + on_denominator * bottom,
            on_numerator * self.x_numerator + on_denominator * self.x_denominator,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _RiskMetric(RatioMetric):
    x: Quantity | None = None
    tasks: tuple[Task, ...] = ("binary",)
    needs_score: bool = True
    is_mean: bool = True
    without_interval: str = "one row gives no interval"

    @abstractmethod
    def adds(self, roles: Roles) -> tuple[_Adds, _Adds]:
        """To the numerator, and to the denominator."""

    @abstractmethod
    def reach(self, ratio: _OfRisks) -> tuple[Floats | float, Floats | float]:
        """How far above and below the value a row may lie, on the scale of the numerator."""

    def spec(self, term: s.Statistic, settings: MetricSettings) -> AggregateSpec:
        return AggregateSpec.of(HAS_SCORE, Outside(), *filter(None, [self.x]))

    def estimate(self, term: s.Statistic, view: View, context: Context) -> Ratio:
        cube, (top, bottom) = view.cube, self.adds(view.cube.roles)
        true = cube.truth(s.Outcome("actual"))
        said = cube.truth(s.Outcome("predicted")).clip(0) if cube.roles.has_decisions else 0
        is_undecided = (true == UNDECIDED) | ~cube.frame[HAS_SCORE.name].to_numpy()
        kind = np.where(is_undecided, UNDECIDED, 2 * said + true).astype(np.int8)
        kinds, name = Kinds(view, kind, 4, is_undecided), self.x.name if self.x else None
        x = kinds.sums(f"wx:{name}").sum(0) if name else 0
        units = np.array(top.by_kind, float), np.array(bottom.by_kind, float)
        return _OfRisks(
            kinds,
            context,
            units[0] @ kinds.sums("w") + top.by_x * x,
            units[1] @ kinds.sums("w") + bottom.by_x * x,
            *units,
            unlabelled_groups(view, np.ones_like(is_undecided)),
            name,
            metric=self,
            x_numerator=top.by_x,
            x_denominator=bottom.by_x,
        )


class _Brier(_RiskMetric):
    def quantity(self, term: s.Statistic) -> Quantity | None:
        return self.x

    def adds(self, roles: Roles) -> tuple[_Adds, _Adds]:
        return _X, _ONE

    def reach(self, ratio: _OfRisks) -> tuple[Floats, Floats]:
        return 1 - ratio.values, ratio.values


class _ObservedOverExpected(_RiskMetric):
    def adds(self, roles: Roles) -> tuple[_Adds, _Adds]:
        return _Adds((0, 1, 0, 1)), _X

    def reach(self, ratio: _OfRisks) -> tuple[float, Floats]:
        """A risk that did not come true lowers it, and the large risks count the most."""
        return 1, ratio.values * ratio.sums("w", "x2").sum(0) / ratio.denominator


class _NetBenefit(_RiskMetric):
    def adds(self, roles: Roles) -> tuple[_Adds, _Adds]:
        at = roles.threshold
        if roles.prediction is not None or not isinstance(at, int | float) or not 0 <= at < 1:
            raise InputError(
                "net_benefit weighs false positives by the odds of the threshold, so it needs "
                "decisions from one `threshold` on a risk, of at least 0 and under 1"
            )
        return _Adds((0, 0, -at / (1 - at), 1)), _ONE

    def reach(self, ratio: _OfRisks) -> tuple[Floats, Floats]:
        return 1 - ratio.values, ratio.values - ratio.unit_numerator.min()


class _MeanScore(RowMean):
    def of(self, world: World) -> pl.Expr:
        return Score().of(world)


RISKS = (
    _MeanScore(
        name="mean_score",
        titles=("Mean score",),
        tasks=("binary",),
        needs_label=False,
        needs_score=True,
        leans=1,
    ),
    _Brier(
        name="brier_score",
        x=_SquaredError(),
        titles=("Brier score",),
        gloss="The mean squared distance between risk and outcome; 0 is perfect.",
        range=(0, 1),
        better=-1,
    ),
    _ObservedOverExpected(
        name="oe_ratio",
        x=_Risk(),
        titles=("Observed over expected",),
        gloss="The events that happened, divided by those that were predicted; 1 is right.",
        range=(0, inf),
    ),
    _NetBenefit(
        name="net_benefit",
        titles=("Net benefit",),
        gloss="The share of cases rightly treated, less a penalty for needless treatment.",
        range=(-inf, 1),
        reads_decision=True,
        better=1,
        worsens_with_errors=True,
    ),
)
