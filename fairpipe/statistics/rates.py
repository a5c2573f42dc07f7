"""The rates of binary classification. A coefficient that a class does not state is zero."""

import math

from torch import Tensor

from fairpipe.statistics.linear_fractional import Coefficient, LinearFractionalStatistic


class PositiveRate(LinearFractionalStatistic):
    """The share predicted positive. It ignores a label."""

    def num_intercept(self, label: Tensor | None = None) -> Coefficient:
        return 0.0

    def num_slope(self, label: Tensor | None = None) -> Coefficient:
        return 1.0

    def denom_intercept(self, label: Tensor | None = None) -> Coefficient:
        return 1.0

    def denom_slope(self, label: Tensor | None = None) -> Coefficient:
        return 0.0


class LabelledStatistic(LinearFractionalStatistic):
    """The base of the statistics whose coefficients depend on the label alone."""

    def num_intercept(self, label: Tensor) -> Coefficient:
        return 0.0

    def num_slope(self, label: Tensor) -> Coefficient:
        return 0.0

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return 0.0

    def denom_slope(self, label: Tensor) -> Coefficient:
        return 0.0


class TruePositiveRate(LabelledStatistic):
    """TP / (TP + FN): recall."""

    def num_slope(self, label: Tensor) -> Coefficient:
        return label

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return label


class FalsePositiveRate(LabelledStatistic):
    """FP / (FP + TN)."""

    def num_slope(self, label: Tensor) -> Coefficient:
        return 1 - label

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return 1 - label


class TrueNegativeRate(LabelledStatistic):
    """TN / (FP + TN): specificity."""

    def num_intercept(self, label: Tensor) -> Coefficient:
        return 1 - label

    def num_slope(self, label: Tensor) -> Coefficient:
        return label - 1

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return 1 - label


class FalseNegativeRate(LabelledStatistic):
    """FN / (TP + FN)."""

    def num_intercept(self, label: Tensor) -> Coefficient:
        return label

    def num_slope(self, label: Tensor) -> Coefficient:
        return -label

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return label


class PositivePredictiveValue(LabelledStatistic):
    """TP / (TP + FP): precision."""

    def num_slope(self, label: Tensor) -> Coefficient:
        return label

    def denom_slope(self, label: Tensor) -> Coefficient:
        return 1.0


class FalseDiscoveryRate(LabelledStatistic):
    """FP / (TP + FP)."""

    def num_slope(self, label: Tensor) -> Coefficient:
        return 1 - label

    def denom_slope(self, label: Tensor) -> Coefficient:
        return 1.0


class NegativePredictiveValue(LabelledStatistic):
    """TN / (TN + FN)."""

    def num_intercept(self, label: Tensor) -> Coefficient:
        return 1 - label

    def num_slope(self, label: Tensor) -> Coefficient:
        return label - 1

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return 1.0

    def denom_slope(self, label: Tensor) -> Coefficient:
        return -1.0


class FalseOmissionRate(LabelledStatistic):
    """FN / (TN + FN)."""

    def num_intercept(self, label: Tensor) -> Coefficient:
        return label

    def num_slope(self, label: Tensor) -> Coefficient:
        return -label

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return 1.0

    def denom_slope(self, label: Tensor) -> Coefficient:
        return -1.0


class Accuracy(LabelledStatistic):
    """The share predicted rightly."""

    def num_intercept(self, label: Tensor) -> Coefficient:
        return 1 - label

    def num_slope(self, label: Tensor) -> Coefficient:
        return 2 * label - 1

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return 1.0


class BaseRate(LabelledStatistic):
    """The share whose label is positive, whatever was predicted."""

    def num_intercept(self, label: Tensor) -> Coefficient:
        return label

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return 1.0


class FalseNegativeFalsePositiveFraction(LabelledStatistic):
    """FN / FP: treatment equality compares it."""

    def num_intercept(self, label: Tensor) -> Coefficient:
        return label

    def num_slope(self, label: Tensor) -> Coefficient:
        return -label

    def denom_slope(self, label: Tensor) -> Coefficient:
        return 1 - label


class FScore(LabelledStatistic):
    """The harmonic mean of precision and recall, with recall `beta` times as important."""

    def __init__(self, beta: float = 1.0) -> None:
        super().__init__()
        if not 0 <= beta < math.inf:
            raise ValueError(f"beta must be finite and not negative, not {beta!r}")
        self.beta = beta

    def num_slope(self, label: Tensor) -> Coefficient:
        return (1 + self.beta**2) * label

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return self.beta**2 * label

    def denom_slope(self, label: Tensor) -> Coefficient:
        return 1.0
