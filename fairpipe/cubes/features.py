"""A column that may explain a gap, cut into a few levels so that a cube can be keyed by it."""

import json
from contextlib import suppress
from dataclasses import astuple, dataclass
from fractions import Fraction
from functools import cached_property, reduce
from operator import add
from typing import Literal

import polars as pl

from fairpipe.cubes.fields import Dimension, GroupKey
from fairpipe.data.rows import row_expression
from fairpipe.data.world import World
from fairpipe.statel import syntax as s

FEATURE = "feature:"
Level = str | None


@dataclass(frozen=True)
class Feature(Dimension):
    """By `values`, a cell holds the value itself. By `bins`, it holds how many of the `marks` the
    value reaches; by `common`, its place among them, and for any other value their number."""

    column: str
    kind: Literal["text", "number", "truth"] = "text"
    """How a formula writes its values. Dates are written as text."""
    cut: Literal["values", "bins", "common"] = "values"
    marks: tuple[str, ...] = ()

    is_key = True
    is_optional = True
    most_cells = 1 << 22
    most_values = 1000

    @cached_property
    def name(self) -> str:
        """All of it, so that a cached or stored cube says what its cells mean."""
        return FEATURE + json.dumps(astuple(self))

    @property
    def id(self) -> str:
        """Without the marks, which come from the rows."""
        return FEATURE + self.column

    def of(self, world: World) -> pl.Expr:
        values = GroupKey(self.column).of(world)
        if self.cut == "values":
            return values
        if self.cut == "common":
            places = range(len(self.marks))
            place = values.cast(pl.String).replace_strict(
                self.marks, places, default=len(places), return_dtype=pl.UInt8
            )
            return pl.when(values.is_not_null()).then(place)
        return reduce(add, (row_expression(row, world).cast(pl.UInt8) for row in self.thresholds))

    @property
    def thresholds(self) -> list[s.Compare]:
        """Of `bins`."""
        return [self._compared(">=", mark) for mark in self.marks]

    def value(self, level: Level) -> str | None:
        """The one value that a level stands for, if there is one."""
        if level is None or self.cut == "values":
            return level
        is_listed = self.cut == "common" and int(level) < len(self.marks)
        return self.marks[int(level)] if is_listed else None

    def conditions(self, levels: list[Level]) -> dict[s.Row, list[bool]]:
        """Row formulas, each with the levels that it is true of."""
        found: dict[s.Row, list[bool]] = {
            s.IsMissing(s.Column(self.column)): [level is None for level in levels]
        }
        if self.cut == "bins":
            return found | self._ranges(levels)
        for level in levels:
            if (value := self.value(level)) is not None:
                # No formula can name an infinite number.
                with suppress(ValueError):
                    found[self._compared("==", value)] = [level == other for other in levels]
        if self.cut == "common" and self.marks:
            rest = s.OneOf(s.Column(self.column), (*map(self._literal, self.marks),), negated=True)
            found[rest] = [level == str(len(self.marks)) for level in levels]
        return found

    def _ranges(self, levels: list[Level]) -> dict[s.Row, list[bool]]:
        bins, count = [-1 if level is None else int(level) for level in levels], len(self.marks)
        found: dict[s.Row, list[bool]] = {}
        for place, mark in enumerate(self.marks, start=1):
            above = self._compared(">=", mark)
            found[self._compared("<", mark)] = [0 <= each < place for each in bins]
            found[above] = [each >= place for each in bins]
            if place < count:
                within = s.And((above, self._compared("<", self.marks[place])))
                found[within] = [each == place for each in bins]
        return found

    def _compared(self, sign: s.Operator, value: str) -> s.Compare:
        return s.Compare(s.Column(self.column), sign, self._literal(value))

    def _literal(self, value: str) -> s.Literal:
        if self.kind == "truth":
            return s.Literal(value == "true")
        return s.Literal(Fraction(value) if self.kind == "number" else value)


def features_in(cube: pl.DataFrame) -> list[Feature]:
    names = (name.removeprefix(FEATURE) for name in cube.columns if name.startswith(FEATURE))
    return [
        Feature(name, kind, cut, (*marks,)) for name, kind, cut, marks in map(json.loads, names)
    ]
