"""Each feature's levels, chosen from the first rows so that the one read can count them."""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR, Decimal
from typing import Any

import numpy as np
import polars as pl

from fairpipe.audit.causes.blocks import Margin
from fairpipe.base.errors import InputError
from fairpipe.cubes.features import Feature
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data.keys import key_of
from fairpipe.data.sources.columns import is_text
from fairpipe.data.world import World

SAMPLE_ROWS = 1 << 16
MOST_NAMES, MOST_NUMBERS, MOST_COMMON = 60, 10, 30
MOST_STRATA = 1 << 16
"""Of all sets of the features that are crossed, together."""
MOST_CELLS = 1 << 20
_ROWS_A_STRATUM = {10: 100, 5: 10, 4: 0}
"""For each number of bins. Strata of a row or two would compare nobody."""
_WIDEST_SPAN = 32
_MOST_SHIFT = 0.4


class Levels:
    def __init__(
        self, sample: World, columns: Sequence[str], fixed: Sequence[Feature] = ()
    ) -> None:
        """`fixed` are cut as an earlier run cut them."""
        self._sample, given = sample, {feature.column: feature for feature in fixed}
        rows = sample.frame.select(map(sample.column, columns)).collect()
        for bins, wanted in _ROWS_A_STRATUM.items():
            self.features = [given.get(each.name) or _feature(each, bins) for each in rows]
            levels = sample.frame.select(**{f.name: f.of(sample) for f in self.features})
            self._levels = levels.collect()
            if math.prod(each.n_unique() for each in self._levels) * wanted <= rows.height:
                break

    def blocks(self, spec: AggregateSpec) -> Iterator[AggregateSpec]:
        """The spec crossed with as many features as fit, the first listed first; then the rest."""
        sample, left = self._sample, self.features
        keys = sample.frame.select(pl.lit(0), **{each.name: each.of(sample) for each in spec.axes})
        cells = keys.collect().n_unique()
        while left:
            block, sizes = list[Feature](), list[int]()
            for feature in left:
                more = [*sizes, max(self._levels[feature.name].n_unique(), 2)]
                fits = math.prod(size + 1 for size in more) <= MOST_STRATA
                if not block or (fits and math.prod(more) * cells <= MOST_CELLS):
                    block, sizes = [*block, feature], more
            left = [feature for feature in left if feature not in block]
            yield spec | AggregateSpec.of(*block)

    def misled(self, feature: Feature, margin: Margin) -> bool:
        """Whether all rows, counted by the feature, show that the first were unlike the others."""
        if feature.cut == "values":
            most = 4 * MOST_NAMES if feature.kind == "text" else 3 * MOST_NUMBERS
            return len(margin.levels) > most
        first = self._levels[feature.name].drop_nulls().cast(pl.String)
        shares = dict(first.value_counts(normalize=True).rows())
        sizes = {k: n for k, n in zip(margin.levels, margin.sizes[0], strict=True) if k is not None}
        total = sum(sizes.values())
        return any(n > (shares.get(level, 0) + _MOST_SHIFT) * total for level, n in sizes.items())


def _feature(column: pl.Series, bins: int) -> Feature:
    name, dtype, values = column.name, column.dtype, column.drop_nulls()
    if dtype in (pl.Boolean, pl.Null):
        return Feature(name, "truth")
    if is_text(dtype):
        return _of_names(values.cast(pl.String))
    if dtype.is_numeric():
        return _of_numbers(name, values.cast(pl.Float64).to_numpy(), bins)
    if not isinstance(dtype, pl.Date | pl.Datetime | pl.Time):
        raise InputError(
            f"features: column {name!r} holds {dtype} values; make numbers or text of them with "
            "`derive`, or leave it out"
        )
    if values.n_unique() < 2:
        return Feature(name)
    moments = values.sort().gather([len(values) * place // bins for place in range(1, bins)])
    return Feature(name, "text", "bins", (*dict.fromkeys(each.isoformat() for each in moments),))


def _of_names(values: pl.Series) -> Feature:
    counts = values.alias("value").value_counts().sort("count", "value", descending=True)
    if counts.height <= min(MOST_NAMES, max(len(values) // 4, MOST_NUMBERS)):
        return Feature(values.name)
    common = counts.filter(pl.col("count") >= max(len(values) / 200, 30)).head(MOST_COMMON)
    return Feature(values.name, "text", "common", (*sorted(common["value"]),))


def _of_numbers(name: str, values: np.ndarray[Any, Any], bins: int) -> Feature:
    values = np.sort(values[np.isfinite(values)])
    distinct = np.unique(values)
    if len(distinct) > MOST_NUMBERS:
        return Feature(name, "number", "bins", (*_edges(values, bins),))
    # Whole numbers are counted in an array that has a place for each number between them.
    if len(distinct) and (distinct % 1 == 0).all() and np.ptp(distinct) > _WIDEST_SPAN:
        return Feature(name, "number", "bins", (*map(key_of, distinct[1:].tolist()),))
    return Feature(name, "number")


def _edges(values: np.ndarray[Any, Any], bins: int) -> Iterator[str]:
    """Round numbers near the quantiles. They read well, and seldom move from night to night."""
    for left in range(bins, 1, -1):
        low, high = (values[int(len(values) / left * slack)] for slack in (0.8, 1.2))
        if values[0] == values[-1]:
            return
        if low == values[-1]:
            low = values[values < low][-1]
        elif low == high:
            high = values[values > low][0]
        edge = _roundest(Decimal(repr(float(low))), Decimal(repr(float(high))))
        yield f"{edge:f}"
        values = values[values >= float(edge)]


def _roundest(low: Decimal, high: Decimal) -> Decimal:
    """Above `low`, and at most `high`."""
    power = max(low.adjusted(), high.adjusted()) + 1
    while True:
        for step in (Decimal(10).scaleb(power - 1), Decimal(5).scaleb(power - 1)):
            if (number := (high / step).to_integral_value(ROUND_FLOOR) * step) > low:
                return number.normalize()
        power -= 1
