"""Steps that leave rows out by a rule."""

from typing import Any, Literal

import polars as pl
from pydantic import field_validator

from fairpipe.base.errors import FormulaError
from fairpipe.data.rows import code_columns, date_columns, numeric_columns, row_expression
from fairpipe.data.spelling import NAMES_SCHEMA, Names
from fairpipe.data.steps.base import Step, StepContext, noted
from fairpipe.data.steps.grouping import is_counted
from fairpipe.data.world import HIDDEN, World, named
from fairpipe.statel.parser import parse_row
from fairpipe.statel.syntax import Outcome, Row, columns_in, walk

_STAYS = HIDDEN + "stays"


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
    def row(self) -> Row:
        return parse_row(self.where)

    @property
    def keeps_rows(self) -> bool:
        return False

    @property
    def only_filters(self) -> bool:
        return True

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(columns_in(self.row))

    @property
    def reads_label(self) -> bool:
        return any(
            isinstance(node, Outcome) and node.kind != "predicted" for node in walk(self.row)
        )

    @property
    def numbers(self) -> frozenset[str]:
        return frozenset(numeric_columns(self.row))

    @property
    def codes(self) -> frozenset[str]:
        return code_columns(self.row)

    @property
    def dates(self) -> frozenset[str]:
        return date_columns(self.row)

    def apply(self, world: World, context: StepContext) -> World:
        return world.with_frame(world.frame.filter(row_expression(self.row, world)))


class Deduplicate(Step):
    """Keep one row of each set of equal rows."""

    keyword = "deduplicate"
    short_forms = ({"type": "null"}, NAMES_SCHEMA)

    by: Names = ()
    """The columns that identify a case; by default all. A row that lacks one of them stays."""
    keep: Literal["first", "last"] = "first"
    order_by: Names = ()
    """What first and last refer to; by default the order of the rows."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        return {} if value is True else value if isinstance(value, dict) else {"by": value}

    @property
    def row_wise(self) -> bool:
        return False

    @property
    def keeps_rows(self) -> bool:
        return False

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.by + self.order_by)

    @property
    def codes(self) -> frozenset[str]:
        return frozenset(self.by)

    @property
    def dates(self) -> frozenset[str]:
        return frozenset(self.order_by)

    @property
    def reads_everything(self) -> bool:
        return not self.by

    def apply(self, world: World, context: StepContext) -> World:
        frame, count = world.frame, world.roles.weight
        stays = pl.any_horizontal(False, *(world.column(name).is_null() for name in self.by))
        if count is not None and is_counted(world):
            # A missing or negative count stays as it is, for the audit to refuse.
            stays |= ~(world.number(count) > 0).fill_null(False)
            # The other cases within a row are duplicates of each other.
            one = pl.when(stays).then(named(count)).otherwise(1).alias(count)
            frame = frame.filter(world.number(count).ne_missing(0)).with_columns(one)
        if self.order_by:
            order = [*map(world.column, self.order_by)]
            frame = frame.sort(order, nulls_last=self.keep == "first", maintain_order=True)
        names = self.by or [name for name in world.schema if not name.startswith(HIDDEN)]
        key = pl.struct(*map(world.column, names), stays.alias(_STAYS))
        is_kept = key.is_first_distinct() if self.keep == "first" else key.is_last_distinct()
        for name in self.order_by:
            if _holds_other_text_than_dates(world, name):
                world = noted(world, "ordered_as_text", column=name)
        return world.with_frame(frame.filter(is_kept | stays))


def _holds_other_text_than_dates(world: World, name: str) -> bool:
    """Dates that start with the year are in order even as text."""
    if world.dtype(name) not in (pl.String, pl.Categorical):
        return False
    is_date = world.column(name).cast(pl.String).str.contains(r"^\d{4}[-/]\d\d")
    return not world.frame.select(is_date.all()).collect().item()
