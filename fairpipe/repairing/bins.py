"""Scores cut off after a few significant digits, which suits any scale and gives plain cuts."""

from dataclasses import dataclass
from decimal import Decimal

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
    origin: float = 0.0
    """What is taken off first, where all scores share their leading digits."""

    @property
    def name(self) -> str:
        return f"bin:{self.digits} digits of {self.column!r} less {self.origin}"

    def of(self, world: World) -> pl.Expr:
        if (column := self.column or world.roles.score) is None:
            return pl.lit(None, pl.Int32)
        # A stored 0.58 is a little less than 0.58, yet it reaches that threshold.
        slack = 2**-24 if world.dtype(column) == pl.Float32 else 1e-15
        return self.numbered(world.number(column), slack)

    def numbered(self, scores: pl.Expr, slack: float = 1e-15) -> pl.Expr:
        most, powers = 10.0**_MOST_POWER, np.arange(_LEAST_POWER, _MOST_POWER + 1)
        if self.origin:
            scores = scores - self.origin + scores.abs() * slack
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
        if not self.origin:
            return edges
        origin = Decimal(repr(self.origin))
        return np.array([float(origin + Decimal(repr(edge))) for edge in edges.tolist()])

    def bins_of(self, scores: Floats) -> Indices:
        numbers = pl.DataFrame({"score": scores}).select(self.numbered(pl.col("score")))
        return numbers.to_series().to_numpy()

    @property
    def _a_decade(self) -> int:
        return int(9 * 10 ** (self.digits - 1))


def bins_for(sample: Floats) -> FineBin:
    """The coarsest that lump together hardly more of these scores than are equal anyway."""

    def most_alike(values: Floats | Indices) -> int:
        return int(np.unique(values, return_counts=True)[1].max(initial=0))

    allowed = most_alike(sample) + _COARSE_SHARE * len(sample)
    tried = (FineBin(d, None, origin) for origin in (0.0, _origin(sample)) for d in DIGITS)
    fitting = (each for each in tried if most_alike(each.bins_of(sample)) <= allowed)
    return next(fitting, FineBin(DIGITS[-1]))


def _origin(sample: Floats) -> float:
    """A round number below the bulk of the scores, by about their spread."""
    finite = sample[np.isfinite(sample)]
    low, high = np.quantile(finite, [0.01, 0.99]).tolist() if len(finite) else (0, 0)
    if not 0 < high - low < np.inf:
        return 0.0
    return float(round(low - 2 * (high - low), -int(np.floor(np.log10(high - low)))))
