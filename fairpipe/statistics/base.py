"""Statistics of groups, and those among them that are a ratio of two sums over rows."""

from abc import ABC, abstractmethod
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from fairpipe.base.errors import InputError

# Bounds the float64 copy that a narrower `sens` needs.
_ELEMENTS_AT_ONCE = 1 << 22


class ShapeError(InputError, ValueError):
    """A tensor does not have the shape that a statistic needs."""


class Statistic(torch.nn.Module, ABC):
    """A number for each group: `pred` is (N, 1), and `sens` is (N, S), a column for each group."""

    @abstractmethod
    def forward(self, pred: Tensor, sens: Tensor, *stat_args: Any, **stat_kwargs: Any) -> Tensor:
        """The value in each group, of shape (S,)."""


class RatioStatistic(Statistic):
    """A ratio of two sums over rows, so that batches add up. `sens=None` makes one group of all."""

    @property
    def needs_label(self) -> bool:
        """Whether a call needs anything besides `pred` and `sens`."""
        return True

    @abstractmethod
    def num(self, pred: Tensor, sens: Tensor | None, *stat_args: Any, **stat_kwargs: Any) -> Tensor:
        """Each group's numerator, in float64."""

    @abstractmethod
    def denom(
        self, pred: Tensor, sens: Tensor | None, *stat_args: Any, **stat_kwargs: Any
    ) -> Tensor:
        """Each group's denominator, in float64."""

    def forward(
        self, pred: Tensor, sens: Tensor | None, *stat_args: Any, **stat_kwargs: Any
    ) -> Tensor:
        """`num / denom` in the inputs' floating type: NaN for 0/0, and infinite for x/0."""
        num = self.num(pred, sens, *stat_args, **stat_kwargs)
        denom = self.denom(pred, sens, *stat_args, **stat_kwargs)
        # An undefined group must not send NaN back into the gradients of the others.
        undefined = denom == 0
        ratio = num / denom.masked_fill(undefined, 1)
        return torch.where(undefined, (num / denom).detach(), ratio).to(result_dtype(pred, sens))

    def overall_statistic(self, pred: Tensor, *stat_args: Any, **stat_kwargs: Any) -> Tensor:
        """The value with groups ignored: a scalar."""
        return self.forward(pred, None, *stat_args, **stat_kwargs).squeeze(-1)


def widened(tensor: Tensor) -> Tensor:
    """float32 stops counting at 2**24, but Apple's GPUs have nothing wider."""
    return tensor.to(torch.float32 if tensor.device.type == "mps" else torch.float64)


def result_dtype(first: Tensor, *others: object) -> torch.dtype:
    """The widest floating type among the inputs, or the type of the sums if all are whole."""
    floating = [
        x.dtype for x in (first, *others) if isinstance(x, Tensor) and x.is_floating_point()
    ]
    return reduce(torch.promote_types, floating) if floating else widened(first[:0]).dtype


def checked_pred(pred: Tensor) -> Tensor:
    if pred.ndim != 2 or pred.shape[1] != 1:
        raise ShapeError(f"pred has shape {tuple(pred.shape)}; expected (N, 1), a single column")
    return widened(pred)


def checked_label(label: object, rows: int) -> Tensor:
    if not isinstance(label, Tensor):
        raise TypeError(f"label must be a tensor of shape ({rows}, 1), not {type(label).__name__}")
    if label.shape != (rows, 1):
        raise ShapeError(f"label has shape {tuple(label.shape)}; expected ({rows}, 1), like pred")
    return widened(label)


def check_sens(sens: Tensor, rows: int | None = None) -> None:
    if sens.ndim != 2 or rows not in (None, sens.shape[0]):
        expected = f"({'N' if rows is None else rows}, S), a column for each group"
        raise ShapeError(f"sens has shape {tuple(sens.shape)}; expected {expected}")


def group_sums(values: Tensor, sens: Tensor | None) -> Tensor:
    """Sums `sens * values` over rows, for widened `values` of shape (N, 1)."""
    if sens is None:
        return values.sum(0)
    check_sens(sens, len(values))
    if sens.dtype == values.dtype:
        return values[:, 0] @ sens
    step = max(1, _ELEMENTS_AT_ONCE // max(1, sens.shape[1]))
    blocks = zip(torch.split(values[:, 0], step), torch.split(sens, step), strict=True)
    return reduce(torch.add, (part @ widened(block) for part, block in blocks))
