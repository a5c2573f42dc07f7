"""A step written in Python."""

import inspect
import sys
from typing import Any, ClassVar

import polars as pl
from pydantic import Field

from fairpipe.data.batches import once_in_batches
from fairpipe.data.imports import Reference, importing_from, load_object, users_code
from fairpipe.data.spelling import Names
from fairpipe.data.steps.base import StepContext
from fairpipe.data.steps.randomness import RandomStep
from fairpipe.data.world import HIDDEN, World
from fairpipe.errors import ConfigError, InputError
from fairpipe.wording import some


class Python(RandomStep):
    """Pass the rows through a function of your own, once."""

    keyword = "python"
    short_forms = ({"type": "string"},)
    synonyms: ClassVar = {"kwargs": "options", "creates": "adds"}

    function: Reference
    """`module:function`, from a Polars DataFrame to a table. A parameter `seed` gets one."""
    options: dict[str, Any] = Field(default={})
    """Keyword arguments for it."""
    lazy: bool = False
    """Give it a LazyFrame, so that the rows need not fit in memory."""
    adds: Names = ()
    """The columns that it adds."""
    same_rows: bool = False
    """It returns each row once, with its weight, so `flip_rate` and paired intervals apply."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"function": value}

    @property
    def keeps_rows(self) -> bool:
        return self.same_rows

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
        rows = world.frame if self.lazy else world.frame.collect()
        with importing_from(context.folder), users_code(self.function):
            options = dict(self.options)
            if "seed" in inspect.signature(function).parameters:
                # NumPy's legacy generator, and so scikit-learn, takes 32 bits at most.
                options.setdefault("seed", self.stream(context) % 2**32)
            result = world.with_frame(self._fixed(function(rows, **options)))
        self._refuse_losses(world, result)
        if self.same_rows and _height(rows.lazy()) != _height(result.frame):
            raise InputError(f"same_rows is set, but {self.function} changed the number of rows")
        return result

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
        roles = before.roles
        in_roles = (roles.label, roles.prediction, roles.score, roles.weight)
        needed = [name for name in before.schema if name.startswith(HIDDEN) or name in in_roles]
        if lost := [name for name in (*needed, *self.adds) if name not in after.schema]:
            raise InputError(
                f"the result of {self.function} lacks {some(lost)}; it must keep the columns in "
                f"roles, and all whose names start with {HIDDEN}"
            )


def _height(frame: pl.LazyFrame) -> int:
    return int(frame.select(pl.len()).collect().item())
