"""A model that is ready to score the rows of one world."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import polars as pl
import torch
from torch import Tensor

from fairpipe.base.errors import ConfigError, InputError
from fairpipe.base.wording import some
from fairpipe.data.models.config import Output
from fairpipe.data.outcomes import binary_class
from fairpipe.data.world import Roles, World
from fairpipe.statistics.device import Device


@dataclass(frozen=True)
class Differentiable:
    """A model as a function of a matrix."""

    on: Callable[[torch.device], Callable[[Tensor], Tensor]]
    """The function, once it is on a device; an `Affine` if it is linear."""
    dtype: torch.dtype
    cost: int
    """Multiply-adds for one row."""


class Scorer(ABC):
    columns: tuple[str, ...]
    output: Output
    classes: tuple[str, ...] | None = None
    """The class of each output, where there are several and they have names."""
    accepts_missing = False

    @abstractmethod
    def scored(self, world: World, into: str, device: Device) -> pl.LazyFrame:
        """The rows with the model's score, or its decision, in the column `into`."""

    @abstractmethod
    def differentiable(self) -> Differentiable: ...

    def features(self, world: World) -> list[pl.Expr]:
        """The columns of the matrix that the differentiable form takes; inputs keep their names."""
        return [world.number(name) for name in self.columns]

    def gives_decisions(self, roles: Roles) -> bool:
        return roles.task != "binary" or self.output == "decisions"

    def class_keys(self, outputs: int) -> tuple[str, ...]:
        keys = self.classes or tuple(map(str, range(outputs)))
        if len(keys) != outputs:
            raise ConfigError(f"the model has {len(keys)} classes, but {outputs} outputs a row")
        return keys

    def positive_index(self, roles: Roles) -> int:
        """Which of two classes is the positive one."""
        if self.classes is None:
            return 1
        if len(self.classes) != 2:
            raise ConfigError(f"the audit is binary, but the model has {len(self.classes)} classes")
        classes = [binary_class(key) for key in self.classes]
        for key in (roles.positive_label, roles.positive_prediction or roles.positive_label):
            if binary_class(key) in classes:
                return classes.index(binary_class(key))
        raise ConfigError(
            f"none of the model's classes ({some(self.classes)}) is the audit's positive class; "
            "give their names in the data, in the model's order, in its 'classes'"
        )

    def towards_positive(self, outputs: int, roles: Roles) -> list[float]:
        """Weights of the outputs whose sum rises with the score of the positive class."""
        if outputs == 1:
            return [1.0 if self.positive_index(roles) == 1 else -1.0]
        return [1.0 if index == self.positive_index(roles) else -1.0 for index in range(2)]

    def outcome(self, outputs: list[pl.Expr], roles: Roles) -> pl.Expr:
        """From the model's outputs to the score or the class; missing if any output is."""
        outputs = [output.fill_nan(None) for output in outputs]
        self.refuse_misfit(len(outputs), roles)
        is_known = pl.all_horizontal(output.is_not_null() for output in outputs)
        if roles.task == "multiclass":
            keys = dict(enumerate(self.class_keys(len(outputs))))
            winner = pl.concat_arr(outputs).arr.arg_max()
            return pl.when(is_known).then(winner.replace_strict(keys, default=None))
        if roles.task == "regression":
            return logistic(outputs[0]) if self.output == "logits" else outputs[0]
        if self.output == "probabilities":
            index = self.positive_index(roles)
            if len(outputs) == 1:
                return outputs[0] if index == 1 else 1 - outputs[0]
            return pl.when(is_known).then(outputs[index])
        weights = self.towards_positive(len(outputs), roles)
        terms = [weight * output for weight, output in zip(weights, outputs, strict=True)]
        lead = sum(terms[1:], terms[0])
        return logistic(lead) if self.output == "logits" else lead

    def threshold(self, roles: Roles) -> float | Literal["soft"] | None:
        """The world's threshold, unless it was for other scores and would decide all rows alike."""
        is_probability = self.output in ("logits", "probabilities")
        is_off = isinstance(roles.threshold, int | float) and not 0 < roles.threshold < 1
        return None if is_probability and is_off else roles.threshold

    def decision(self, outputs: list[pl.Expr], roles: Roles) -> pl.Expr:
        """From the outputs of the differentiable form to a binary decision."""
        return self.outcome(outputs, roles) >= self._cut_off(roles)

    def _cut_off(self, roles: Roles) -> float:
        threshold = self.threshold(roles)
        if not isinstance(threshold, int | float):
            raise ConfigError(
                "a row without a label is moved away from its decision, which takes a threshold "
                "for this model's scores; put a threshold step first, or give a target"
            )
        return threshold

    @staticmethod
    def refuse_misfit(outputs: int, roles: Roles) -> None:
        fits = {"binary": outputs in (1, 2), "multiclass": outputs > 1, "regression": outputs == 1}
        if not fits[roles.task]:
            raise ConfigError(
                f"the model gives {outputs} outputs a row, which does not suit a {roles.task} audit"
            )


def matrix(features: pl.DataFrame) -> Tensor:
    """Float64 columns as a tensor, with NaN where a value is missing."""
    return torch.from_numpy(features.to_numpy(order="c", writable=True))


def refuse_non_probabilities(values: Tensor) -> None:
    outside = values[(values < 0) | (values > 1)]
    if len(outside):
        raise InputError(
            f"the model's output is said to be probabilities, but one is {float(outside[0]):g}; "
            "set its output to logits or scores"
        )


def logistic(logit: pl.Expr) -> pl.Expr:
    return 1 / (1 + (-logit).exp())
