"""A step written in Python."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import polars as pl
from pydantic import Field

from fairpipe.base.errors import ConfigError, InputError
from fairpipe.base.wording import some
from fairpipe.data.batches import once_in_batches
from fairpipe.data.imports import Reference, importing_from, load_object, users_code
from fairpipe.data.outcomes import weight
from fairpipe.data.spelling import Names
from fairpipe.data.steps.base import StepContext
from fairpipe.data.steps.randomness import RandomStep
from fairpipe.data.world import HIDDEN, World

_ROW = HIDDEN + "row_number"
_FORMER_WEIGHT = HIDDEN + "former_weight"


class Python(RandomStep):
    """Pass the rows through a function of your own, once."""

    keyword = "python"
    short_forms = ({"type": "string"},)

    function: Reference
    """`module:function`, from a Polars DataFrame to a table. A parameter `seed` gets one."""
    options: dict[str, Any] = Field(default={})
    """Keyword arguments for it."""
    lazy: bool = False
    """Give it a LazyFrame, so that the rows need not fit in memory."""
    adds: Names = ()
    """The columns that it adds."""
    inputs: Names = ()
    """The columns that it reads. Without them, what it adds waits for any late column."""
    same_rows: bool = False
    """It returns each row once, with its weight, so `flip_rate` and paired intervals apply."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"function": value}

    @property
    def keeps_rows(self) -> bool:
        return self.same_rows

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.inputs)

    @property
    def creates(self) -> frozenset[str]:
        return frozenset(self.adds)

    @property
    def reads_everything(self) -> bool:
        return True

    @property
    def decides(self) -> bool:
        return True

    @property
    def is_opaque(self) -> bool:
        return True

    def apply(self, world: World, context: StepContext) -> World:
        function = load_object(self.function, context.folder)
        if not callable(function):
            raise ConfigError(f"{self.function} is not a function")
        if not self.lazy:
            world = world.with_frame(world.frame.collect().lazy())
        if not self.same_rows:
            return self._called(function, world, context)
        # Our columns record what each row was, so they stay out of reach: a function that replaced
        # a value everywhere would hide its own changes. The number is text for the same reason.
        ours = _ours(world)
        numbered = world.frame.with_row_index(_ROW).cast({_ROW: pl.String})
        result = self._called(function, world.with_frame(numbered.drop(ours)), context)
        former = numbered.select(_ROW, *ours, weight(world).alias(_FORMER_WEIGHT))
        rows = result.frame.join(former, on=_ROW, how="left", maintain_order="left")
        is_same = pl.col(_ROW).is_unique() & pl.col(_FORMER_WEIGHT).eq_missing(weight(result))
        expected = world.frame.select(pl.len()).collect().item()
        if rows.select(pl.len(), is_same.sum()).collect().row(0) != (expected, expected):
            raise InputError(
                f"same_rows is set, but {self.function} did not return each row once, with its "
                f"weight and its {_ROW}"
            )
        return world.with_frame(rows.drop(_ROW, _FORMER_WEIGHT))

    def _called(self, function: Callable[..., Any], world: World, context: StepContext) -> World:
        rows = world.frame if self.lazy else world.frame.collect()
        with importing_from(context.folder), users_code(self.function):
            options = dict(self.options)
            if "seed" in inspect.signature(function).parameters:
                # NumPy's legacy generator, and so scikit-learn, takes 32 bits at most.
                options.setdefault("seed", self.stream(context) % 2**32)
            result = world.with_frame(self._fixed(function(rows, **options)))
        self._refuse_losses(world, result)
        # By way of pandas, a date comes back as a time.
        return result.with_frame(
            result.frame.cast({name: world.dtype(name) for name in _ours(world)})
        )

    def _fixed(self, table: Any) -> pl.LazyFrame:
        """The rows, so that each read gets the same even if the function is random."""
        if isinstance(table, pl.LazyFrame):
            return once_in_batches(table, lambda batch: batch)
        if isinstance(table, pl.DataFrame):
            return table.lazy()
        if "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame):
            return pl.from_pandas(table).lazy()
        if hasattr(table, "__arrow_c_stream__"):
            return pl.DataFrame(table).lazy()
        raise InputError(f"{self.function} must return a table, not {type(table).__name__}")

    def _refuse_losses(self, before: World, after: World) -> None:
        needed = (*_in_roles(before), *_ours(before), *self.adds)
        if lost := [name for name in needed if name not in after.schema]:
            raise InputError(
                f"the result of {self.function} lacks {some(lost)}; it must keep the columns in "
                f"roles, and all whose names start with {HIDDEN}"
            )


def _in_roles(world: World) -> list[str]:
    roles = world.roles
    names = (roles.label, roles.prediction, roles.score, roles.weight)
    return [name for name in world.schema if name in names]


def _ours(world: World) -> list[str]:
    """The hidden columns, less those in roles, which the function may change."""
    in_roles = _in_roles(world)
    return [name for name in world.schema if name.startswith(HIDDEN) and name not in in_roles]
