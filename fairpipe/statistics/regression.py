"""The statistics of regression. An error is the prediction less the label."""

from abc import abstractmethod

import torch
from torch import Tensor

from fairpipe.statistics.base import RatioStatistic, checked_label, checked_pred, group_sums
from fairpipe.statistics.linear_fractional import Coefficient
from fairpipe.statistics.rates import LabelledStatistic, PositiveRate


class MeanPrediction(PositiveRate):
    """The mean of the predictions. It ignores a label."""


class MeanError(LabelledStatistic):
    """The bias: positive where the model predicts too much."""

    def num_intercept(self, label: Tensor) -> Coefficient:
        return -label

    def num_slope(self, label: Tensor) -> Coefficient:
        return 1.0

    def denom_intercept(self, label: Tensor) -> Coefficient:
        return 1.0


class _MeanLoss(RatioStatistic):
    """A ratio of sums that is not linear in `pred`, so it has no constraint and joins no stack."""

    @abstractmethod
    def _loss(self, error: Tensor) -> Tensor: ...

    def num(self, pred: Tensor, sens: Tensor | None, label: Tensor) -> Tensor:
        pred = checked_pred(pred)
        return group_sums(self._loss(pred - checked_label(label, len(pred))), sens)

    def denom(self, pred: Tensor, sens: Tensor | None, label: Tensor) -> Tensor:
        return group_sums(torch.ones_like(checked_label(label, len(checked_pred(pred)))), sens)


class MeanAbsoluteError(_MeanLoss):
    """The mean size of the errors."""

    def _loss(self, error: Tensor) -> Tensor:
        return error.abs()


class MeanSquaredError(_MeanLoss):
    """The mean square of the errors."""

    def _loss(self, error: Tensor) -> Tensor:
        return error.square()
