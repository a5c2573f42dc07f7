"""The conditions that a scan tries on a column, each with the row formula that says it."""

from dataclasses import dataclass
from fractions import Fraction

import polars as pl
import torch

from fairpipe.base.errors import InputError
from fairpipe.statel import syntax as s
from fairpipe.statistics.conjunctions import Feature

MOST_UNBINNED_VALUES = 10
BINS = 8


@dataclass(frozen=True)
class Conditions:
    column: s.Column
    feature: Feature
    values: pl.Series
    """For each code but the last two, its value; or the upper edge of its bin."""
    is_binned: bool

    @classmethod
    def of(cls, column: pl.Series, min_count: float = 1) -> "Conditions":
        """Values on fewer than `min_count` rows can be in no subgroup, so they share one code."""
        name, dtype = column.name, column.dtype
        if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
            raise InputError(f"column {name!r} holds {dtype} values, which a scan cannot split on")
        is_ordered = dtype.is_numeric() or dtype.is_temporal()
        if not is_ordered and dtype != pl.Boolean:
            column = column.cast(pl.String)
        values, counts = column.alias("value").drop_nulls().value_counts().sort("value")
        is_binned = is_ordered and len(values) > MOST_UNBINNED_VALUES
        if is_binned:
            values = _edges(values, counts.cast(pl.Int64))
            codes = values.search_sorted(column, side="left").cast(pl.Int32)
            ranges = _ranges(len(values) + 1)
        else:
            values = _finite(values.filter(counts >= min_count))
            codes = _positions(column, values).fill_null(len(values))
            ranges = torch.arange(len(values))[:, None] + torch.arange(2)
        missing = len(values) + 1
        if column.has_nulls():
            codes = codes.scatter(column.is_null().arg_true(), missing)
            ranges = torch.cat([ranges, torch.tensor([[missing, missing + 1]])])
        coded = torch.from_numpy(codes.to_numpy(writable=True))
        width = max(int(coded.max()) + 1, int(ranges.max()) if len(ranges) else 0)
        starts, ends = ranges.T.contiguous()
        return cls(s.Column(name), Feature(coded, starts, ends, width), values, is_binned)

    def formulas(self, condition: int) -> list[s.Row]:
        """Those that together say the condition."""
        start, end = int(self.feature.starts[condition]), int(self.feature.ends[condition])
        if start > len(self.values):
            return [s.IsMissing(self.column)]
        if not self.is_binned:
            return [self._compare("==", start)]
        above = [self._compare(">", start - 1)] if start else []
        return above + ([self._compare("<=", end - 1)] if end <= len(self.values) else [])

    def _compare(self, operator: s.Operator, place: int) -> s.Row:
        value = self.values[place]
        if self.values.dtype.is_numeric():
            # The shortest digits that give the same number back in the column's own type.
            value = Fraction(self.values.slice(place, 1).cast(pl.String).item())
        elif self.values.dtype.is_temporal():
            value = value.isoformat()
        return s.Compare(self.column, operator, s.Literal(value))


def _positions(column: pl.Series, values: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.cast(pl.Enum(values), strict=False).to_physical().cast(pl.Int32)
    places = pl.int_range(len(values), dtype=pl.Int32, eager=True)
    return column.replace_strict(values, places, default=None, return_dtype=pl.Int32)


def _edges(values: pl.Series, counts: pl.Series) -> pl.Series:
    """Quantiles, of which none is the largest value, as nothing would lie above it."""
    running = counts.cum_sum()
    targets = pl.Series([running[-1] * step // BINS for step in range(1, BINS)])
    places = running.search_sorted(targets, side="left").clip(upper_bound=len(values) - 2)
    return _finite(values.gather(places.unique().sort()))


def _finite(values: pl.Series) -> pl.Series:
    """No formula can name an infinite number."""
    return values.filter(values.is_finite()) if values.dtype.is_float() else values


def _ranges(bins: int) -> torch.Tensor:
    """Everything up to each edge, everything past it, and each inner bin alone."""
    edges = range(1, bins)
    ranges = [(0, edge) for edge in edges] + [(edge, bins) for edge in edges]
    ranges += [(edge, edge + 1) for edge in edges[:-1]]
    return torch.tensor(ranges, dtype=torch.int64).reshape(-1, 2)
