"""Tables that count people, in place of listing them."""

from typing import Self

import polars as pl
from pydantic import model_validator

from fairpipe.base.errors import ConfigError, InputError, list_problems
from fairpipe.base.wording import figure
from fairpipe.data.sources.columns import is_text
from fairpipe.data.sources.totals import TOTAL
from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.world import HIDDEN, World, named

_ROWS_NAMED = 10


class CountTable(Step):
    """Each row counts a group's applicants, and how many of them were selected."""

    keyword = "count_table"
    short_forms = ({"type": "null"},)

    applicants: str = "applicants"
    """The column that counts everyone."""
    selected: str | None = None
    """The column that counts positive decisions; the default is `selected`."""
    above_median: str | None = None
    """In place of `selected`: the column that counts scores above the whole sample's median."""

    @model_validator(mode="after")
    def _names_two_columns(self) -> Self:
        if self.selected is not None and self.above_median is not None:
            raise ValueError("give selected or above_median, not both")
        if self.positives == self.applicants:
            raise ValueError(f"column {self.applicants!r} cannot hold both counts")
        return self

    @property
    def positives(self) -> str:
        return self.above_median or self.selected or "selected"

    @property
    def keeps_rows(self) -> bool:
        return False

    @property
    def weighs_by(self) -> str:
        return self.applicants

    @property
    def reads(self) -> frozenset[str]:
        return frozenset({self.applicants, self.positives})

    @property
    def numbers(self) -> frozenset[str]:
        return self.reads

    @property
    def writes(self) -> frozenset[str]:
        return self.reads

    @property
    def reads_everything(self) -> bool:
        return True  # any column may mark a subtotal

    @property
    def decides(self) -> bool:
        return True

    def apply(self, world: World, context: StepContext) -> World:
        roles = world.roles
        if roles.task != "binary":
            raise ConfigError(f"a count table has two outcomes, and this audit is {roles.task}")
        if roles.weight not in (None, self.applicants):
            raise ConfigError("a count table brings its own weights; drop columns.weight")
        everyone, chosen = world.number(self.applicants), world.number(self.positives)
        self._refuse_impossible(world, everyone, chosen)
        self._refuse_subtotals(world, everyone, chosen)
        halves = [
            world.frame.with_columns(
                size.alias(self.applicants), pl.lit(said).alias(self.positives)
            )
            for said, size in ((True, chosen), (False, everyone - chosen))
        ]
        return world.with_frame(pl.concat(halves)).with_roles(
            prediction=self.positives,
            positive_prediction=None,
            threshold=None,
            weight=self.applicants,
            weights="counts",
        )

    def _refuse_impossible(self, world: World, everyone: pl.Expr, chosen: pl.Expr) -> None:
        are_whole = (everyone % 1 == 0) & (chosen % 1 == 0)
        is_possible = (are_whole & chosen.is_between(0, everyone)).fill_null(False)
        rows = world.frame.select(chosen=chosen, everyone=everyone, is_possible=is_possible)
        wrong = rows.with_row_index(offset=1).filter(~pl.col("is_possible")).head(_ROWS_NAMED)
        problems = [
            f"row {row}: {self.positives} is {_shown(part)} "
            f"and {self.applicants} is {_shown(whole)}"
            for row, part, whole, _ in wrong.collect().iter_rows()
        ]
        if problems:
            rule = (
                f"counts must be whole numbers, with {self.positives} from 0 to {self.applicants}"
            )
            raise InputError(list_problems(rule, problems))

    def _refuse_subtotals(self, world: World, *counts: pl.Expr) -> None:
        """Rows that are called totals, and add up those before or after them, or all others."""
        texts = [
            n for n, kind in world.schema.items() if is_text(kind) and not n.startswith(HIDDEN)
        ]
        pattern = rf"(?i)^(?:all|.*\b{TOTAL}|{TOTAL} .*)$"
        marks = [
            pl.when(named(n).cast(pl.String).str.contains(pattern)).then(pl.lit(n)) for n in texts
        ]
        column = pl.coalesce(*marks, pl.lit(None, pl.String))
        is_total = column.is_not_null()
        plain = [pl.when(is_total).then(0).otherwise(count) for count in counts]
        pairs = [*zip(counts, plain, strict=True)]
        above, below = is_total.cum_sum() - is_total, is_total.cum_sum()
        times = counts[0].sum() / plain[0].sum()
        is_margin = (times % 1 == 0) & (counts[1].sum() == times * plain[1].sum())
        adds_up = pl.any_horizontal(
            is_margin,
            *(
                pl.all_horizontal(n == p.sum().over(block) for n, p in pairs)
                for block in (above, below)
            ),
        )
        found = world.frame.select(column.filter(is_total & adds_up & (counts[0] > 0)).first())
        if (name := found.collect().item()) is not None:
            raise InputError(
                f"column {name!r} marks rows of totals, whose people would count twice; delete "
                "them, or leave them out with a `filter` before this step"
            )


def _shown(count: float | None) -> str:
    return "missing" if count is None else figure(count)
