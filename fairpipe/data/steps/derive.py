"""New columns from SQL expressions."""

from functools import cached_property
from typing import Any

import polars as pl
from pydantic import Field, field_validator

from fairpipe.data.spelling import renamed
from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.steps.sql import Survey, survey
from fairpipe.data.world import HIDDEN, World, named

_RESULT = HIDDEN + "derived"
_ONE_BY_PARTS = {"name": "column", "into": "column", "expr": "sql", "expression": "sql"}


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
        if isinstance(value.get("columns"), dict):
            return value
        if (parts := renamed(value, _ONE_BY_PARTS)).keys() == {"column", "sql"}:
            return {"columns": {str(parts["column"]): parts["sql"]}}
        return {"columns": value}

    @field_validator("columns")
    @classmethod
    def _are_expressions(cls, columns: dict[str, str]) -> dict[str, str]:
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
    def creates(self) -> frozenset[str]:
        return frozenset(self.columns)

    def apply(self, world: World, context: StepContext) -> World:
        for name, found in self._surveys.items():
            # To SQL, NaN is a number above all others; here it is missing.
            floats = [column for column in sorted(found.columns) if world.dtype(column).is_float()]
            rows = world.frame.with_columns(map(world.column, floats))
            query = f'SELECT *, ({self.columns[name]}) AS "{_RESULT}" FROM self'
            # Some mistakes of types show only when the query runs; a row of nulls is enough.
            pl.DataFrame(schema=world.schema).clear(1).sql(query)
            rows = rows.sql(query)
            world = world.with_frame(rows.with_columns(named(_RESULT).alias(name)).drop(_RESULT))
            if found.can_fail:
                # Fail here, with the step's name, and not in the middle of a later read.
                world.frame.select(named(name).null_count()).collect()
        return world
