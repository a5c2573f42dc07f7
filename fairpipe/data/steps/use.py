"""Other columns in the roles."""

from dataclasses import replace
from typing import Literal, Self

import polars as pl
from pydantic import model_validator

from fairpipe.base.errors import ConfigError
from fairpipe.data.outcomes import POSITIVE, binary_class
from fairpipe.data.spelling import Key
from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.world import Roles, World


class Use(Step):
    """Give roles to other columns."""

    keyword = "use"

    label: str | None = None
    prediction: str | None = None
    """Decisions. The former score is another model's, so it goes unless `score` names it."""
    score: str | None = None
    """Scores, which then decide, unless `prediction` is given too."""
    threshold: float | Literal["soft"] | None = None
    """By default the threshold stays."""
    weight: str | Literal[False] | None = None
    """A column, or false for no weights."""
    weights: Literal["sampling", "counts"] | None = None
    positive: Key | None = None
    """The positive class in the new label and prediction, if they spell it differently."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if not self.reads and self.weight is None:
            raise ValueError("name a column for label, prediction, score or weight")
        if self.threshold is not None and (self.score is None or self.prediction is not None):
            raise ValueError("threshold goes with score, and not with prediction")
        if self.positive is not None and self.label is None and self.prediction is None:
            raise ValueError("positive goes with label or prediction")
        return self

    @property
    def keeps_rows(self) -> bool:
        return self.weight is None and self.weights is None

    @property
    def weighs_by(self) -> str | None:
        return self.weight or None

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(filter(None, (self.label, self.prediction))) | self.numbers

    @property
    def numbers(self) -> frozenset[str]:
        return frozenset(name for name in (self.score, self.weight) if name)

    @property
    def decides(self) -> bool:
        return self.prediction is not None or self.score is not None

    def apply(self, world: World, context: StepContext) -> World:
        for name in self.numbers:
            world.number(name)
        roles = self._deciding(world) if self.decides else world.roles
        if self.label is not None:
            positive = self._positive(world, self.label, roles.positive_label)
            roles = replace(roles, label=self.label, positive_label=positive)
        if self.weight is not None:
            roles = replace(roles, weight=self.weight or None)
        if self.label is not None or self.prediction is not None:
            roles = replace(roles, negatives=None)
        weights = "sampling" if roles.weight is None else self.weights or roles.weights
        return replace(world, roles=replace(roles, weights=weights))

    def _deciding(self, world: World) -> Roles:
        roles = replace(world.roles, prediction=self.prediction, score=self.score)
        if self.prediction is not None:
            return replace(
                roles, positive_prediction=self._positive_decision(world, self.prediction)
            )
        if roles.task == "multiclass":
            raise ConfigError("a multiclass audit takes its decisions from prediction, not score")
        if roles.task == "regression":
            return replace(roles, prediction=self.score, score=None)
        return roles if self.threshold is None else replace(roles, threshold=self.threshold)

    def _positive_decision(self, world: World, column: str) -> str | None:
        roles = world.roles
        guess = self._positive(world, column, roles.positive_prediction or roles.positive_label)
        is_stated = self.positive is not None or roles.positive_prediction is not None
        if is_stated or roles.prediction is None or not _is_coded(world.dtype(column)):
            return guess
        # Steps decide in Booleans, which hide how the source's decisions spelt the class.
        if world.dtype(roles.prediction) == pl.Boolean and binary_class(guess) != POSITIVE:
            raise ConfigError(f"say which value of {column!r} is positive, as in 'positive: 1'")
        return None

    def _positive(self, world: World, column: str, former: str | None) -> str | None:
        if self.positive is not None or former is None or world.roles.task != "binary":
            return self.positive or former
        # A word such as "approved" cannot be the positive class of numbers or Booleans.
        is_word = any(map(str.isalpha, former)) and former.lower() not in ("no", "false")
        return None if is_word and _is_coded(world.dtype(column)) else former


def _is_coded(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean
