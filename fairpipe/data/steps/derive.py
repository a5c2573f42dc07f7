"""New columns from SQL expressions."""

from functools import cached_property
from typing import Any

import polars as pl
from pydantic import Field, field_validator

from fairpipe.base.errors import ConfigError
from fairpipe.data.sources.columns import is_text
from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.steps.program import Program
from fairpipe.data.steps.sql import MOST_TERMS, Survey, survey
from fairpipe.data.steps.terms import Translation
from fairpipe.data.world import HIDDEN, World, named

_RESULT = HIDDEN + "derived"


class Derive(Step):
    """Compute columns, each from a Polars SQL expression."""

    keyword = "derive"
    short_forms = ({"type": "object", "additionalProperties": {"type": ["string", "number"]}},)

    columns: dict[str, str] = Field(min_length=1)
    """For each column its expression, which may use the columns before it."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("derive needs a name for its column, as in 'derive: {ratio: a / b}'")
        return value if isinstance(value.get("columns"), dict) else {"columns": value}

    @field_validator("columns")
    @classmethod
    def _are_expressions(cls, columns: dict[str, str]) -> dict[str, str]:
        if len(columns) > MOST_TERMS:
            raise ValueError(f"there are {len(columns):,}, and the limit is {MOST_TERMS}")
        for name, sql in columns.items():
            try:
                survey(sql)
            except ValueError as error:
                raise ValueError(f"the SQL of {name!r}: {error}") from None
        return columns

    @cached_property
    def _surveys(self) -> dict[str, Survey]:
        return {name: survey(sql) for name, sql in self.columns.items()}

    @property
    def row_wise(self) -> bool:
        return all(found.is_row_wise for found in self._surveys.values())

    @property
    def reads(self) -> frozenset[str]:
        needed: frozenset[str] = frozenset()
        for name, found in reversed(self._surveys.items()):
            needed = (needed - {name}) | found.columns
        return needed

    @property
    def codes(self) -> frozenset[str]:
        surveys = self._surveys.values()
        others = (found.columns - found.codes for found in surveys)
        return self.reads.intersection(c for found in surveys for c in found.codes).difference(
            *others
        )

    @property
    def creates(self) -> frozenset[str]:
        return frozenset(self.columns)

    @property
    def operands(self) -> dict[str, frozenset[str]]:
        return {name: found.columns for name, found in self._surveys.items()}

    def apply(self, world: World, context: StepContext) -> World:
        for name, found in self._surveys.items():
            world = _with_column(world, name, self.columns[name], found)
            if is_too_wide := world.dtype(name) == pl.Int128:  # for Arrow and pandas
                world = world.with_frame(world.frame.with_columns(named(name).cast(pl.Int64)))
            if found.can_fail or is_too_wide:
                # Fail here, with the step's name, and not in the middle of a later read.
                world.frame.select(named(name).null_count()).collect()
        return world


def _with_column(world: World, name: str, sql: str, found: Survey) -> World:
    operands = sorted(found.columns)
    # Without any, some column must give the number of rows.
    inputs = [_operand(world, column) for column in operands] or [
        pl.first().is_null().alias(_RESULT)
    ]
    program = Program(world.frame.select(inputs).collect_schema())
    try:
        result = Translation(program, f"the SQL of {name!r} in `derive`").add(found.tokens)
    except pl.exceptions.SQLSyntaxError as error:
        if "GROUP BY" in str(error):
            raise ConfigError(f"in the SQL of {name!r}, an aggregate needs OVER ()") from None
        raise
    if not program.is_plain_sql:
        dtype, is_row_wise = program.dtype(result), found.is_row_wise
        values = pl.map_batches(inputs, program.run, dtype, is_elementwise=is_row_wise)
        return world.with_frame(world.frame.with_columns(values.alias(name)))
    stored = {f"{HIDDEN}stored_{index}": column for index, column in enumerate(operands)}
    rows = world.frame.with_columns(
        *inputs[: len(operands)], **{copy: named(column) for copy, column in stored.items()}
    )
    restored = {column: pl.col(copy) for copy, column in stored.items()} | {name: pl.col(_RESULT)}
    return world.with_frame(
        rows.sql(f'SELECT *, ({sql}) AS "{_RESULT}" FROM self')
        .with_columns(*(values.alias(column) for column, values in restored.items()))
        .drop(_RESULT, *stored)
    )


def _operand(world: World, name: str) -> pl.Expr:
    """To SQL, NaN is above all numbers, and a narrow or unsigned integer wraps around."""
    values, dtype = world.column(name), world.dtype(name)
    if not dtype.is_integer():
        return values.cast(pl.String) if is_text(dtype) else values
    return values.cast(pl.Int128 if dtype in (pl.UInt64, pl.Int128) else pl.Int64)
