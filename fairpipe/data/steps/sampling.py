"""Steps that draw cases at random."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, model_validator

from fairpipe.base.errors import InputError
from fairpipe.data.batches import once_in_batches
from fairpipe.data.spelling import NAMES_SCHEMA, SomeNames
from fairpipe.data.steps.base import StepContext, noted
from fairpipe.data.steps.grouping import group_keys, is_counted
from fairpipe.data.steps.randomness import POSITION, RandomStep, bits
from fairpipe.data.world import HIDDEN, World

Counts = NDArray[np.int64]

_MOST_CASES = 10**9 - 1  # NumPy's limit for drawing without replacement
_DRAWS = HIDDEN + "draws"


class Sample(RandomStep):
    """Keep a random part of the cases."""

    keyword = "sample"
    short_forms = ({"type": "number"},)

    share: float | None = Field(default=None, gt=0, le=1)
    rows: int | None = Field(default=None, ge=1, le=_MOST_CASES)
    """How many cases. Without replacement, all of them if there are fewer."""
    replace: bool = False
    """Draw with replacement, as a bootstrap does."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if isinstance(value, str) and value.endswith("%"):
            return {"share": value[:-1] + "e-2"}
        is_count = isinstance(value, int) and value > 1
        return value if isinstance(value, dict) else {"rows" if is_count else "share": value}

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.share is None) == (self.rows is None):
            raise ValueError("give exactly one of share and rows")
        return self

    @property
    def keeps_rows(self) -> bool:
        return False

    @property
    def repeats_rows(self) -> bool:
        return self.replace

    def apply(self, world: World, context: StepContext) -> World:
        seed = self.stream(context)
        if is_counted(world) or self.replace:
            generator = np.random.default_rng(seed)
            return _redrawn(world, lambda counts, _: self._draw(counts, generator))
        size = self.rows or (pl.len() * self.share + 0.5).floor()
        rows = world.frame.with_row_index(POSITION).filter(bits(seed).rank("ordinal") <= size)
        return world.with_frame(rows.drop(POSITION))

    def _draw(self, counts: Counts, generator: np.random.Generator) -> Counts:
        total = int(counts.sum())
        size = self.rows or int(total * (self.share or 0) + 0.5)
        if self.replace:
            return generator.multinomial(size, counts / total)
        return generator.multivariate_hypergeometric(counts, min(size, total))


class Balance(RandomStep):
    """Cut every group down to the size of the smallest."""

    keyword = "balance"
    short_forms = (NAMES_SCHEMA,)

    by: SomeNames
    """The columns of the groups. Rows that lack one of them are left out."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"by": value}

    @property
    def keeps_rows(self) -> bool:
        return False

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.by)

    def apply(self, world: World, context: StepContext) -> World:
        seed, groups = self.stream(context), [*group_keys(world, self.by).values()]
        world = world.with_frame(world.frame.filter(key.is_not_null() for key in groups))
        if is_counted(world):
            generator = np.random.default_rng(seed)
            return _redrawn(world, lambda counts, rows: _levelled(counts, rows, groups, generator))
        is_drawn = bits(seed).rank("ordinal").over(groups) <= pl.len().over(groups).min()
        world = world.with_frame(
            world.frame.with_row_index(POSITION).filter(is_drawn).drop(POSITION)
        )
        if world.roles.weight is None:
            return world
        return noted(world, "balance_weights")


def _levelled(
    counts: Counts, frame: pl.LazyFrame, groups: list[pl.Expr], generator: np.random.Generator
) -> Counts:
    by_group = frame.with_row_index(POSITION).group_by(groups, maintain_order=True).agg(POSITION)
    members = [rows.to_numpy() for rows in by_group.collect()[POSITION]]
    smallest = min(int(counts[rows].sum()) for rows in members)
    drawn = np.zeros_like(counts)
    for rows in members:
        drawn[rows] = generator.multivariate_hypergeometric(counts[rows], smallest)
    return drawn


def _redrawn(world: World, draw: Callable[[Counts, pl.LazyFrame], Counts]) -> World:
    """The world in which each row stands for as many cases as `draw` makes of its count."""
    name = world.roles.weight if is_counted(world) else None
    count = pl.repeat(1.0, pl.len()) if name is None else world.number(name)
    # The draw is matched to the rows by position, so they are fixed first.
    fixed = once_in_batches(world.frame.filter(count.ne_missing(0)), lambda batch: batch)
    frame = fixed.filter(count.is_not_null())
    counts = frame.select(count).collect().to_series()
    if counts.is_empty():
        return world.with_frame(fixed)
    if not ((counts > 0) & (counts == counts.floor())).all() or counts.sum() > _MOST_CASES:
        raise InputError(f"counts must be whole, not negative, and at most {_MOST_CASES:,} in all")
    times = pl.LazyFrame({_DRAWS: draw(counts.cast(pl.Int64).to_numpy(), frame)})
    frame = pl.concat([frame, times], how="horizontal").filter(pl.col(_DRAWS) > 0)
    if name is None:
        copies = frame.with_columns(pl.int_ranges(_DRAWS).alias(_DRAWS)).explode(_DRAWS)
        return world.with_frame(copies.drop(_DRAWS))
    drawn = frame.with_columns(pl.col(_DRAWS).alias(name)).drop(_DRAWS)
    # A row without a count stays, for the audit to refuse or to report.
    return world.with_frame(
        pl.concat([drawn, fixed.filter(count.is_null())], how="vertical_relaxed")
    )
