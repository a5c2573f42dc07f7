"""Scores cut off after a few significant digits, which suits any scale and gives plain cuts."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairpipe.cubes.fields import Dimension
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.data.world import World

DIGITS = range(3, 7)
_LEAST_POWER, _MOST_POWER = -9, 12
_COARSE_SHARE = 0.01


@dataclass(frozen=True)
class FineBin(Dimension):
    """Bins are numbered in the order of their scores."""

    digits: int
    column: str | None = None
    """In place of the world's own scores."""

    @property
    def name(self) -> str:
        return f"bin:{self.digits} digits of {self.column!r}"

    def of(self, world: World) -> pl.Expr:
        if (column := self.column or world.roles.score) is None:
            return pl.lit(None, pl.Int32)
        # A stored 0.58 is a little less than 0.58, yet it reaches that threshold.
        slack = 2**-24 if world.dtype(column) == pl.Float32 else 1e-15
        return self.numbered(world.number(column), slack)

    def numbered(self, scores: pl.Expr, slack: float = 1e-15) -> pl.Expr:
        most, powers = 10.0**_MOST_POWER, np.arange(_LEAST_POWER, _MOST_POWER + 1)
        scores = scores.clip(-most, most)
        decade = (scores.abs().cast(pl.Float32).log10() - _LEAST_POWER).clip(0).cast(pl.UInt32)
        scaled = scores * pl.lit(pl.Series(10.0 ** (self.digits - 1 - powers))).gather(decade)
        leading = (scaled + scaled.abs() * slack).floor()
        return (leading + scores.sign() * decade * self._a_decade).cast(pl.Int32)

    def edges(self, numbers: Indices) -> Floats:
        """The least score in each bin."""
        decade = ((abs(numbers) - 10 ** (self.digits - 1)) // self._a_decade).clip(0)
        leading = np.sign(numbers) * (abs(numbers) - decade * self._a_decade)
        power = decade + _LEAST_POWER - self.digits + 1
        # Whole powers of ten are exact, so this is the float nearest to the decimal.
        edges: Floats = leading * 10.0 ** power.clip(0) / 10.0 ** (-power).clip(0)
        return edges

    def bins_of(self, scores: Floats) -> Indices:
        numbers = pl.DataFrame({"score": scores}).select(self.numbered(pl.col("score")))
        return numbers.to_series().to_numpy()

    @property
    def _a_decade(self) -> int:
        return int(9 * 10 ** (self.digits - 1))


def digits_for(sample: Floats) -> int:
    """The fewest that lump together hardly more of these scores than are equal anyway."""

    def most_alike(values: Floats) -> int:
        return int(np.unique(values, return_counts=True)[1].max(initial=0))

    allowed = most_alike(sample) + _COARSE_SHARE * len(sample)
    fitting = (d for d in DIGITS if most_alike(FineBin(d).bins_of(sample)) <= allowed)
    return next(fitting, DIGITS[-1])
