"""The options that say where `noise` and `attack` may move a row."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import Field

from fairpipe.base.wording import did_you_mean
from fairpipe.data.spelling import Bounds, Names
from fairpipe.data.steps.randomness import RandomStep


class RegionStep(RandomStep):
    columns: Names = ()
    """The columns that may move."""
    norm: Literal["linf", "l2"] = "linf"
    """`linf` limits each column's move to the radius; `l2` their Euclidean length."""
    scale: dict[str, Annotated[float, Field(gt=0)]] = Field(default={})
    """For each column, the unit in which its move is measured; by default 1."""
    bounds: dict[str, Bounds] | Bounds = Field(default={})
    """`[lowest, highest]`, for each column or for all; null leaves a side open."""

    def bounds_of(self, name: str) -> tuple[float, float]:
        bounds = self.bounds
        low, high = bounds.get(name, (None, None)) if isinstance(bounds, dict) else bounds
        return -float("inf") if low is None else low, float("inf") if high is None else high

    def strangers(self, known: Collection[str], what: str, *others: str) -> list[str]:
        """A problem for each column that the options name, but that is not `known`."""
        bounded = self.bounds if isinstance(self.bounds, dict) else ()
        return [
            f"{name!r} is not {what}{did_you_mean(name, known)}"
            for name in dict.fromkeys([*self.columns, *self.scale, *bounded, *others])
            if name not in known
        ]
