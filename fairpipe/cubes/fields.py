"""What a cube is keyed by, and what it sums. Each is known by its name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.data import outcomes
from fairpipe.data.rows import row_expression
from fairpipe.data.world import Roles, World
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text

CUBED = "cubed:"

OutputKind = Literal["prediction", "error", "absolute_error", "squared_error"]


class Field(ABC):
    """Something that each row has."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def of(self, world: World) -> pl.Expr: ...

    def in_memory(self, world: World) -> pl.Expr:
        """The same values, where there is a quicker way that no database could follow."""
        return self.of(world)


class Dimension(Field):
    is_key: ClassVar[bool] = False
    """Whether cells hold it as text. Rows are counted in the stored type, which is faster."""
    reads_values: ClassVar[bool] = True
    """Otherwise it asks only which of its columns' values are alike, and which are missing."""
    is_optional: ClassVar[bool] = False
    """An audit can do without it, so a cube with it comes back empty where it would be large."""
    most_cells: ClassVar[int] = 1 << 14
    """What is large for an optional one."""
    most_values: ClassVar[float] = float("inf")

    @property
    def id(self) -> str:
        """What a run's index says of it."""
        return self.name


class Quantity(Field):
    """A real number a row. Cells hold its weighted first and second moments."""

    is_sum_only: ClassVar[bool] = False
    """Cells hold Σw·x alone, which is quicker."""


@dataclass(frozen=True)
class GroupKey(Dimension):
    column: str
    is_key, reads_values = True, False

    @property
    def name(self) -> str:
        return f"key:{self.column}"

    def of(self, world: World) -> pl.Expr:
        dtype = world.dtype(self.column)
        if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
            raise InputError(f"column {self.column!r} holds {dtype} values, which name no group")
        return world.column(self.column)


@dataclass(frozen=True)
class Value(Dimension):
    """A number itself. A cube with one is as large as the rows, and is never published."""

    column: str

    @property
    def name(self) -> str:
        return f"value:{self.column}"

    def of(self, world: World) -> pl.Expr:
        return world.number(self.column)


@dataclass(frozen=True)
class Score(Dimension):
    """The `Value` of whichever column holds the world's scores."""

    @property
    def name(self) -> str:
        return "score"

    def of(self, world: World) -> pl.Expr:
        if world.roles.score is None:
            raise InputError("the scores are needed; name their column in columns.score")
        return world.number(world.roles.score)


@dataclass(frozen=True)
class OutputValue(Dimension):
    """A regression's prediction or label itself, from whichever column holds it."""

    side: Literal["predicted", "actual"]

    @property
    def name(self) -> str:
        return f"output:{self.side}"

    def of(self, world: World) -> pl.Expr:
        roles = world.roles
        return world.number((roles.label if self.side == "actual" else roles.prediction) or "")


@dataclass(frozen=True)
class Raw(Field):
    """A column in its own type, for those who ask for columns."""

    column: str

    @property
    def name(self) -> str:
        return f"raw:{self.column}"

    def of(self, world: World) -> pl.Expr:
        return world.column(self.column)


@dataclass(frozen=True)
class Weight(Field):
    @property
    def name(self) -> str:
        return "weight"

    def of(self, world: World) -> pl.Expr:
        return outcomes.weight(world)


@dataclass(frozen=True)
class Known(Dimension):
    """Whether a row has a number for the field."""

    field: Field

    @property
    def name(self) -> str:
        return f"known:{self.field.name}"

    def of(self, world: World) -> pl.Expr:
        return self.field.of(world).is_not_nan().fill_null(False)


@dataclass(frozen=True)
class Truth(Dimension):
    row: s.Row

    @property
    def name(self) -> str:
        return f"row:{to_text(self.row)}"

    def of(self, world: World) -> pl.Expr:
        return row_expression(self.row, world)


@dataclass(frozen=True)
class ClassOf(Dimension):
    """The predicted or the true class; where there are no classes, `true` if the value is known."""

    side: Literal["predicted", "actual"]
    is_key = True

    @property
    def name(self) -> str:
        return self.side

    def of(self, world: World) -> pl.Expr:
        roles = world.roles
        if self.side == "predicted" and roles.has_decisions:
            return outcomes.decision(world)
        column = roles.label if self.side == "actual" else roles.prediction or roles.score
        if column is None:
            return pl.lit(None, dtype=pl.Boolean)
        if self.side == "actual" and roles.task != "regression":
            return GroupKey(column).of(world)
        return pl.when(world.number(column).is_not_null()).then(True)


PREDICTED = ClassOf("predicted")
ACTUAL = ClassOf("actual")


@dataclass(frozen=True)
class ColumnValue(Quantity):
    column: str

    @property
    def name(self) -> str:
        return f"column:{self.column}"

    def of(self, world: World) -> pl.Expr:
        return world.number(self.column)


@dataclass(frozen=True)
class Output(Quantity):
    """The model's real-valued output, or its error; missing where the model gives decisions."""

    kind: OutputKind

    @property
    def name(self) -> str:
        return self.kind

    def of(self, world: World) -> pl.Expr:
        roles = world.roles
        if roles.has_decisions:
            return pl.lit(None, dtype=pl.Float64)
        output = world.number(roles.prediction or roles.score or "")
        if self.kind == "prediction":
            return output
        error = output - world.number(roles.label or "")
        return {"error": error, "absolute_error": error.abs(), "squared_error": error * error}[
            self.kind
        ]


@dataclass(frozen=True)
class _Power(Quantity):
    inner: Quantity
    prefix: ClassVar[str]
    exponent: ClassVar[int]

    @property
    def name(self) -> str:
        return self.prefix + self.inner.name

    def of(self, world: World) -> pl.Expr:
        # Cells hold the square of this too, which must not overflow.
        return self.inner.of(world).clip(-1e40, 1e40) ** self.exponent


class Squared(_Power):
    prefix, exponent = "squared:", 2


class Cubed(_Power):
    """It shows how heavy a quantity's tail is."""

    prefix, exponent = CUBED, 3


def outputs(roles: Roles) -> frozenset[Quantity]:
    """The quantities that the task's statistics are made of."""
    if roles.has_decisions:
        return frozenset()
    if roles.is_soft or roles.label is None:
        return frozenset({Output("prediction")})
    errors = Output("error"), Output("absolute_error"), Output("squared_error")
    return frozenset({Output("prediction"), *errors})


def truths_in(row: s.Row) -> frozenset[Dimension]:
    """The largest parts of a row formula that need the rows. Cells settle all the rest."""
    if is_about_columns(row):
        return frozenset({Truth(row)})
    if isinstance(row, s.Not | s.And | s.Or | s.Implies):
        parts: list[s.Row] = list(s.children(row))  # type: ignore[arg-type]
        return frozenset().union(*map(truths_in, parts))
    return frozenset()


def is_about_columns(row: s.Row) -> bool:
    nodes = list(s.walk(row))
    return any(isinstance(node, s.Column | s.Compare) for node in nodes) and not any(
        isinstance(node, s.Outcome) for node in nodes
    )
