"""New weights for groups."""

from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import Field, model_validator

from fairpipe.base.errors import ConfigError, InputError
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.outcomes import actual, weight
from fairpipe.data.spelling import NAMES_SCHEMA, Key, SomeNames
from fairpipe.data.steps.base import Step, StepContext, noted
from fairpipe.data.steps.grouping import group_keys, is_counted, keys, with_group_values
from fairpipe.data.world import HIDDEN, World

REWEIGHED = HIDDEN + "reweighed"
_LABEL = HIDDEN + "label_key"
_FACTOR = HIDDEN + "factor"


class Reweigh(Step):
    """Weigh groups anew: to make the label independent of them, or to give them set shares."""

    keyword = "reweigh"
    short_forms = (NAMES_SCHEMA,)

    by: SomeNames
    """The columns of the groups. Rows that lack one of them keep their weight."""
    to: Literal["independent", "equal"] | dict[Key, Annotated[float, Field(gt=0)]] = "independent"
    """`independent` evens out the labels (Kamiran and Calders); else each group's share."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if isinstance(value, dict) and len(value) == 1 and not cls.names_options(value):
            [(column, shares)] = value.items()
            return {"by": column, "to": shares}
        return value if isinstance(value, dict) else {"by": value}

    @model_validator(mode="after")
    def _shares_are_of_one_column(self) -> Self:
        if isinstance(self.to, dict) and len(self.by) > 1:
            raise ValueError("shares by value need a single column; derive one that joins them")
        return self

    @property
    def row_wise(self) -> bool:
        return False

    @property
    def keeps_rows(self) -> bool:
        return False

    @property
    def reweighs(self) -> bool:
        return True

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.by)

    @property
    def reads_label(self) -> bool:
        return self.to == "independent"

    def apply(self, world: World, context: StepContext) -> World:
        groups = group_keys(world, self.by)
        cell = groups | ({_LABEL: _class(world)} if self.to == "independent" else {})
        sums = world.frame.select(**cell, mass=weight(world)).drop_nulls().group_by(*cell).sum()
        cells = sums.filter(pl.col("mass") > 0).sort(*cell).collect()
        mass = pl.col("mass")
        if self.to == "independent":
            wanted = mass.sum().over(*groups) * mass.sum().over(_LABEL) / mass.sum()
            if cells.height < cells.n_unique([*groups]) * cells[_LABEL].n_unique():
                world = noted(world, "reweigh_lacks_class")
        elif self.to == "equal":
            wanted = mass.mean()
        else:
            share = self._shares(cells.to_series(), self.to)
            wanted = mass.sum() * share / share.sum()
        factors = cells.select(*cell, (wanted / mass).alias(_FACTOR))
        former = world.number(world.roles.weight) if world.roles.weight else pl.lit(1.0)
        frame = with_group_values(world.frame, cell, factors).with_columns(
            (former * pl.col(_FACTOR).fill_null(1.0)).alias(REWEIGHED)
        )
        if is_counted(world):
            world = noted(world, "reweigh_counts")
        return world.with_frame(frame.drop(_FACTOR)).with_roles(
            weight=REWEIGHED, weights="sampling"
        )

    def _shares(self, found: pl.Series, shares: dict[str, float]) -> pl.Series:
        column = self.by[0]
        if unlisted := [key for key in found if key not in shares]:
            raise InputError(
                f"no share is given for {some([*map(repr, unlisted)])} in column {column!r}"
                + did_you_mean(unlisted[0], shares.keys() - set(found))
            )
        if len(found) and (absent := sorted(shares.keys() - set(found))):
            raise InputError(f"no row has {some([*map(repr, absent)])} in column {column!r}")
        return found.replace_strict(shares, return_dtype=pl.Float64)


def _class(world: World) -> pl.Expr:
    label = world.roles.label
    if label is None or world.roles.task == "regression":
        raise ConfigError("there is no class to even out; give 'to: equal' or each group's share")
    return actual(world) if world.roles.task == "binary" else keys(world, label)
