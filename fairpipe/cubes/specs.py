"""What is asked of a world's rows, as plain data.

A cube has a column for each dimension, and the measures `n` (rows), `w` (Σw) and `w2` (Σw²).
For each quantity x it adds Σw·x, Σw·x², Σw²·x and Σw²·x².
"""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, lru_cache
from typing import TypeAlias

from fairpipe.cubes.clusters import Cluster
from fairpipe.cubes.fields import (
    ACTUAL,
    PREDICTED,
    Cubed,
    Dimension,
    Field,
    GroupKey,
    Output,
    Quantity,
    truths_in,
)
from fairpipe.cubes.joint import Carried
from fairpipe.data.world import HIDDEN, Roles
from fairpipe.statel import syntax as s

ROWS = "n"
WEIGHTS = ("w", "w2")
MOMENTS = ("wx", "wx2", "w2x", "w2x2")
AREA, NOISE = "area", "noise"
CLASSES = (PREDICTED, ACTUAL)


@dataclass(frozen=True)
class AggregateSpec:
    """What one cube must hold."""

    dimensions: frozenset[Dimension] = frozenset(CLASSES)
    quantities: frozenset[Quantity] = frozenset()
    is_private: bool = False
    """Its cells may be about one person each, so it is neither published nor cached."""

    @staticmethod
    def of(*fields: Dimension | Quantity, is_private: bool = False) -> "AggregateSpec":
        """These, beside both classes."""
        dimensions = frozenset(each for each in (*fields, *CLASSES) if isinstance(each, Dimension))
        quantities = frozenset(each for each in fields if isinstance(each, Quantity))
        return AggregateSpec(dimensions, quantities, is_private)

    @staticmethod
    @lru_cache(maxsize=1024)
    def by(grouping: s.Grouping) -> "AggregateSpec":
        return AggregateSpec.of(*map(GroupKey, grouping))

    @staticmethod
    def deciding(*rows: s.Row) -> "AggregateSpec":
        """What settles these row formulas in each cell."""
        return AggregateSpec(frozenset(CLASSES).union(*map(truths_in, rows)))

    def __or__(self, other: "AggregateSpec") -> "AggregateSpec":
        return AggregateSpec(
            self.dimensions | other.dimensions,
            self.quantities | other.quantities,
            self.is_private or other.is_private,
        )

    @cached_property
    def is_optional(self) -> bool:
        return any(dimension.is_optional for dimension in self.dimensions)

    @property
    def most_cells(self) -> int:
        """Of an optional one."""
        return max(dimension.most_cells for dimension in self.dimensions)

    @property
    def carried(self) -> set[Carried]:
        return {each for each in (*self.dimensions, *self.quantities) if isinstance(each, Carried)}

    @cached_property
    def crossed(self) -> list[Dimension]:
        """Its dimensions besides the classes."""
        return sorted(self.dimensions.difference(CLASSES), key=lambda each: each.name)

    @property
    def group_columns(self) -> list[str]:
        """The user's own, without the hidden ones."""
        columns = (each.column for each in self.crossed if isinstance(each, GroupKey))
        return [column for column in columns if not column.startswith(HIDDEN)]

    @cached_property
    def axes(self) -> list[Dimension]:
        return [*self.crossed, *(side for side in CLASSES if side in self.dimensions)]

    @cached_property
    def keys(self) -> list[str]:
        return [dimension.name for dimension in self.axes]

    @cached_property
    def measures(self) -> list[str]:
        quantities = sorted(self.quantities, key=lambda each: each.name)
        return [ROWS, *WEIGHTS, *(name for each in quantities for name in moments_of(each))]

    @cached_property
    def id(self) -> str:
        """Its name in stored runs. The classes, the model's output and tails go without saying."""
        asked = (each.name for each in self.quantities if not isinstance(each, Output | Cubed))
        names = [*(each.id for each in self.crossed), *sorted(asked)]
        return "private " * self.is_private + repr(names)


TOTALS = AggregateSpec()


@dataclass(frozen=True)
class ColumnsSpec:
    """Some fields of every row, in the rows' order, and the cell of a cube that each row is in."""

    columns: tuple[Field, ...]
    cells: AggregateSpec = TOTALS

    is_private = True

    def __or__(self, other: AggregateSpec) -> "ColumnsSpec":
        return replace(self, cells=self.cells | other)

    @property
    def carried(self) -> set[Carried]:
        return self.cells.carried

    @cached_property
    def id(self) -> str:
        """The cluster goes without saying, and so do the columns of the cells' quantities."""
        asked = (each for each in self.columns if each not in self.cells.quantities)
        names = [each.name for each in asked if not isinstance(each, Cluster)]
        return f"{type(self).__name__} {names} of {self.cells.id}"


class ClusterSpec(ColumnsSpec):
    """Each row's cluster, weight and quantities. It is not read where there are no clusters."""


@dataclass(frozen=True)
class RanksSpec(ColumnsSpec):
    """Scores and weights, for the AUC of each group of the cells that `given` keeps.

    In place of the rows, an engine may give one CELL of each group with its AREA and NOISE.
    """

    given: tuple[s.Row, ...] = ()

    @cached_property
    def id(self) -> str:
        return f"ranks of {self.cells.id} given {self.given}"


Spec: TypeAlias = AggregateSpec | ColumnsSpec


@dataclass(frozen=True)
class CalendarSpec:
    """The days whose rows must be counted. Of the others, a footer may tell enough."""

    since: date = date.max
    last_days: int = 0
    """Also so many of the last days that have rows."""
    counts_later: bool = False
    """Also the rows from the as-of time on."""


def moments_of(quantity: Quantity) -> list[str]:
    moments = MOMENTS[:1] if quantity.is_sum_only else MOMENTS
    return [f"{moment}:{quantity.name}" for moment in moments]


def size_measure(roles: Roles) -> str:
    """The measure that says how many people a cell is about."""
    return "w" if roles.weights == "counts" else ROWS


def squared_measure(roles: Roles) -> str:
    """The measure that holds Σw². A weight that counts cases is that many cases of weight 1."""
    return "w2" if roles.weight is not None and roles.weights == "sampling" else "w"
