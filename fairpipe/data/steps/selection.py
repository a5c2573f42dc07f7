"""Steps that leave rows out by a rule."""

from typing import Any

from pydantic import field_validator

from fairpipe.data.rows import numeric_columns, row_expression
from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.world import World
from fairpipe.errors import FormulaError
from fairpipe.statel.parser import parse_row
from fairpipe.statel.syntax import columns_in


class Filter(Step):
    """Keep the rows where a row formula is true."""

    keyword = "filter"
    short_forms = ({"type": "string"},)

    where: str
    """A row formula, as in `age >= 18 and region is not missing`."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if isinstance(value, bool):
            value = str(value).lower()
        return value if isinstance(value, dict) else {"where": value}

    @field_validator("where")
    @classmethod
    def _parses(cls, text: str) -> str:
        try:
            parse_row(text)
        except FormulaError as error:
            raise ValueError(str(error)) from None
        return text

    @property
    def keeps_rows(self) -> bool:
        return False

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(columns_in(parse_row(self.where)))

    @property
    def numbers(self) -> frozenset[str]:
        return frozenset(numeric_columns(parse_row(self.where)))

    def apply(self, world: World, context: StepContext) -> World:
        return world.with_frame(world.frame.filter(row_expression(parse_row(self.where), world)))
