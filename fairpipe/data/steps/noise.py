"""Random moves of numeric columns."""

from typing import Any, Self

import polars as pl
from pydantic import Field, model_validator

from fairpipe.base.errors import ConfigError
from fairpipe.data.steps.base import StepContext, noted
from fairpipe.data.steps.grouping import is_counted
from fairpipe.data.steps.randomness import POSITION, normal, uniform
from fairpipe.data.steps.region import RegionStep
from fairpipe.data.world import HIDDEN, World


class Noise(RegionStep):
    """Add random noise: Gaussian, or uniform in a ball."""

    keyword = "noise"
    short_forms = ({"type": "object", "additionalProperties": {"type": "number"}},)

    sd: float | None = Field(default=None, gt=0)
    """The standard deviation of Gaussian noise."""
    radius: float | None = Field(default=None, gt=0)
    """The radius of the ball for uniform noise."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("noise needs columns and a size, as in 'noise: {income: 500}'")
        if not cls.names_options(value):
            return {"columns": list(value), "scale": value, "sd": 1}
        return value

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if not self.columns:
            raise ValueError("name the columns that get noise")
        if (self.sd is None) == (self.radius is None):
            raise ValueError("give exactly one of sd (Gaussian) and radius (uniform)")
        if self.sd is not None and self.norm != "linf":
            raise ValueError("norm goes only with radius")
        if problems := self.strangers(self.columns, "among the columns"):
            raise ValueError("; ".join(problems))
        return self

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.columns)

    @property
    def numbers(self) -> frozenset[str]:
        return self.reads

    @property
    def writes(self) -> frozenset[str]:
        return self.reads

    @property
    def perturbs(self) -> bool:
        return True

    def apply(self, world: World, context: StepContext) -> World:
        if world.roles.weight in self.columns:
            raise ConfigError(f"{world.roles.weight!r} is the weight, which cannot get noise")
        is_cube = self.radius is not None and self.norm == "linf"
        draws = {}
        for index, name in enumerate(self.columns):
            seed = self.stream(context, name)
            draws[f"{HIDDEN}draw_{index}"] = 2 * uniform(seed) - 1 if is_cube else normal(seed)
        size = pl.lit(self.sd or self.radius)
        if self.norm == "l2":
            length = pl.sum_horizontal(pl.col(draw) ** 2 for draw in draws).sqrt()
            size = size * uniform(self.stream(context)) ** (1 / len(draws)) / length
        moved = [
            self._moved(world, name, pl.col(draw) * size)
            for name, draw in zip(self.columns, draws, strict=True)
        ]
        frame = world.frame.with_row_index(POSITION).with_columns(**draws).with_columns(moved)
        if is_counted(world):
            world = noted(world, "noise_shared")
        return world.with_frame(frame.drop(POSITION, *draws))

    def _moved(self, world: World, name: str, move: pl.Expr) -> pl.Expr:
        values, (low, high) = world.number(name), self.bounds_of(name)
        moved = values + move * self.scale.get(name, 1.0)
        # A value that is already out of bounds is not dragged further than the noise reaches.
        return moved.clip(values.clip(upper_bound=low), values.clip(lower_bound=high)).alias(name)
