"""A world: rows, and the part that each column plays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

import polars as pl

from fairpipe.base.errors import ColumnTypeError, InputError
from fairpipe.base.notices import Notice
from fairpipe.base.wording import did_you_mean, some

Task = Literal["binary", "multiclass", "regression"]

HIDDEN = "__fairpipe_"
"""The prefix of our own columns. Every step carries them along."""
TIMES = HIDDEN + "times"
"""How many like rows one stands for, where they come so."""


@dataclass(frozen=True)
class Roles:
    """Decisions come from `prediction`, or else from `score` and `threshold`."""

    task: Task = "binary"
    label: str | None = None
    prediction: str | None = None
    score: str | None = None
    threshold: float | Literal["soft"] | None = None
    weight: str | None = None
    weights: Literal["sampling", "counts"] = "sampling"
    positive_label: str | None = None
    """The positive class as a key; None stands for 1, true or yes."""
    positive_prediction: str | None = None
    negatives: tuple[str, ...] | None = None
    """The names of a binary audit's other class, once the rows have shown them."""
    accepts_selection: bool = False
    """The labelled rows speak for all, even for a decision that none of them has."""

    @property
    def is_soft(self) -> bool:
        return self.prediction is None and self.threshold == "soft"

    @property
    def has_decisions(self) -> bool:
        return self.task != "regression" and not self.is_soft


@dataclass(frozen=True)
class Attacked:
    """How a world was found inside a ball around its parent."""

    exact: bool
    """It is the worst world of the whole ball for the attack's aim, not just the worst found."""
    norm: Literal["linf", "l2"]
    radius: float
    target: str | None = None
    """The class that the attack aims for; None where it aims for any wrong decision."""


@dataclass(frozen=True, eq=False)
class World:
    frame: pl.LazyFrame
    roles: Roles
    attacked: Attacked | None = None
    zone: str | None = None
    """The config's time zone, if it names one."""
    notices: tuple[Notice, ...] = ()
    recipes: tuple[Any, ...] = ()
    """How steps have made columns from others, in their order. The steps' own affair."""
    scored_by: Mapping[str, str] = field(default_factory=dict)
    """For each column that holds a model's outputs, the model's name."""
    cuts: Any = None
    """The step that has set a cut for each group. Like a threshold, they hold for later scores."""

    @cached_property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    def with_frame(self, frame: pl.LazyFrame) -> "World":
        return replace(self, frame=frame)

    def with_roles(self, **changes: Any) -> "World":
        return replace(self, roles=replace(self.roles, **changes))

    def dtype(self, name: str) -> pl.DataType:
        if name not in self.schema:
            present = [column for column in self.schema if not column.startswith(HIDDEN)]
            hint = did_you_mean(name, present) or f"; the columns are: {some(present)}"
            raise InputError(f"column {name!r} is absent{hint}")
        return self.schema[name]

    def column(self, name: str) -> pl.Expr:
        """The column in its own type, with NaN as missing."""
        values = named(name)
        return values.fill_nan(None) if self.dtype(name).is_float() else values

    def number(self, name: str) -> pl.Expr:
        """The column as float64."""
        dtype = self.dtype(name)
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            raise ColumnTypeError(f"column {name!r} must hold numbers, but its type is {dtype}")
        return self.column(name).cast(pl.Float64)

    def literal_for(self, name: str, number: float | Fraction) -> pl.Expr:
        """A number to compare with the column in its own type, so a stored 0.7 equals 0.7."""
        dtype = self.dtype(name)
        if dtype.is_float():
            return pl.lit(float(number), dtype=dtype)
        if number == int(number) and -(2**63) < number < 2**63:
            return pl.lit(int(number), dtype=pl.Int64)
        return pl.lit(float(number), dtype=pl.Float64)


def named(name: str) -> pl.Expr:
    """The column of exactly this name."""
    return pl.col(f"^{pl.escape_regex(name)}$" if looks_like_a_pattern(name) else name)


def looks_like_a_pattern(name: str) -> bool:
    """To `pl.col`, and so to many methods of a table, and of a series of this name."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def with_series(rows: pl.DataFrame, *columns: pl.Series) -> pl.DataFrame:
    """`with_columns`, without the cost of planning a query."""
    return pl.DataFrame(list((rows.to_dict() | {each.name: each for each in columns}).values()))
