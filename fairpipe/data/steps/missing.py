"""Steps for missing values."""

from typing import Any, Literal, Self, get_args

import polars as pl
from pydantic import Field, model_validator

from fairpipe.base.errors import InputError
from fairpipe.data.keys import key_of
from fairpipe.data.outcomes import weight
from fairpipe.data.spelling import NAMES_SCHEMA, Names, Value
from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.steps.grouping import keys
from fairpipe.data.world import World

Estimate = Literal["mean", "median", "mode"]


class DropMissing(Step):
    """Leave out the rows that lack a value."""

    keyword = "drop_missing"
    short_forms = ({"type": "null"}, NAMES_SCHEMA)

    columns: Names = ()
    """By default the label, prediction, score and weight."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        return {} if value is True else value if isinstance(value, dict) else {"columns": value}

    @property
    def keeps_rows(self) -> bool:
        return False

    @property
    def only_filters(self) -> bool:
        return True

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.columns)

    @property
    def reads_label(self) -> bool:
        return not self.columns

    def apply(self, world: World, context: StepContext) -> World:
        roles = world.roles
        names = self.columns or (roles.label, roles.prediction, roles.score, roles.weight)
        present = (world.column(name).is_not_null() for name in names if name is not None)
        return world.with_frame(world.frame.filter(True, *present))


class FillMissing(Step):
    """Put a value where one is missing."""

    keyword = "fill_missing"
    short_forms = (
        {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}},
    )

    values: dict[str, Value] = Field(default={})
    """For each column, the value."""
    estimates: dict[str, Estimate] = Field(default={})
    """For each column, the weighted summary of its other rows that serves as the value."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if not isinstance(value, dict) or any(isinstance(item, dict) for item in value.values()):
            return value
        estimates = {name: item for name, item in value.items() if item in get_args(Estimate)}
        values = {name: item for name, item in value.items() if name not in estimates}
        return {"values": values, "estimates": estimates}

    @model_validator(mode="after")
    def _fills_each_once(self) -> Self:
        if not self.reads:
            raise ValueError("give a value for each column, as in 'fill_missing: {income: 0}'")
        if twice := self.values.keys() & self.estimates.keys():
            raise ValueError(f"column {min(twice)!r} has both a value and an estimate")
        return self

    @property
    def row_wise(self) -> bool:
        return not self.estimates

    @property
    def reads(self) -> frozenset[str]:
        return frozenset([*self.values, *self.estimates])

    @property
    def numbers(self) -> frozenset[str]:
        return frozenset(name for name, kind in self.estimates.items() if kind != "mode")

    @property
    def writes(self) -> frozenset[str]:
        return self.reads

    def apply(self, world: World, context: StepContext) -> World:
        filled = [_filled(world, name, value) for name, value in self.values.items()]
        for name, kind in self.estimates.items():
            values = world.column(name)
            filled.append(values.fill_null(pl.lit(_estimate(world, name, kind)).first()))
        return world.with_frame(world.frame.with_columns(filled))


def _filled(world: World, name: str, value: Value) -> pl.Expr:
    dtype = world.dtype(name)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if dtype.is_numeric() and is_number:
        return world.column(name).fill_null(world.literal_for(name, value))  # type: ignore[arg-type]
    if dtype == pl.Null or (dtype == pl.Boolean and isinstance(value, bool)):
        return world.column(name).fill_null(pl.lit(value))
    return keys(world, name).fill_null(key_of(value))


def _estimate(world: World, name: str, kind: Estimate) -> pl.Series:
    """One value, which is missing if all are."""
    values = world.column(name) if kind == "mode" else world.number(name)
    if world.dtype(name).is_nested():
        raise InputError(f"column {name!r} holds {world.dtype(name)} values, which have no {kind}")
    value, mass = pl.col("value"), pl.col("mass")
    rows = world.frame.select(value=values, mass=weight(world)).filter(
        value.is_not_null(), mass > 0
    )
    if kind == "mean":
        mean = ((value * mass).sum() / mass.sum()).fill_nan(None)
        return rows.select(mean).collect().to_series()
    levels = rows.group_by("value").agg(mass.sum()).sort("value")
    if kind == "mode":
        return levels.select(value.filter(mass == mass.max()).first()).collect().to_series()
    lower = value.filter(2 * mass.cum_sum() >= mass.sum()).first()
    upper = value.filter(2 * mass.cum_sum() > mass.sum()).first()
    return levels.select((lower + upper) / 2).collect().to_series()
