"""Differentiable statistics of groups, with fairret's API. Importing them needs only torch."""

from fairpipe.statistics.base import RatioStatistic, ShapeError, Statistic
from fairpipe.statistics.fairret_adapter import FairretAdapter
from fairpipe.statistics.linear_fractional import LinearFractionalStatistic
from fairpipe.statistics.rates import (
    Accuracy,
    BaseRate,
    FalseDiscoveryRate,
    FalseNegativeFalsePositiveFraction,
    FalseNegativeRate,
    FalseOmissionRate,
    FalsePositiveRate,
    FScore,
    NegativePredictiveValue,
    PositivePredictiveValue,
    PositiveRate,
    TrueNegativeRate,
    TruePositiveRate,
)
from fairpipe.statistics.regression import (
    MeanAbsoluteError,
    MeanError,
    MeanPrediction,
    MeanSquaredError,
)
from fairpipe.statistics.stacked import StackedLinearFractionalStatistic

__all__ = [
    "Accuracy",
    "BaseRate",
    "FScore",
    "FairretAdapter",
    "FalseDiscoveryRate",
    "FalseNegativeFalsePositiveFraction",
    "FalseNegativeRate",
    "FalseOmissionRate",
    "FalsePositiveRate",
    "LinearFractionalStatistic",
    "MeanAbsoluteError",
    "MeanError",
    "MeanPrediction",
    "MeanSquaredError",
    "NegativePredictiveValue",
    "PositivePredictiveValue",
    "PositiveRate",
    "RatioStatistic",
    "ShapeError",
    "StackedLinearFractionalStatistic",
    "Statistic",
    "TrueNegativeRate",
    "TruePositiveRate",
]
