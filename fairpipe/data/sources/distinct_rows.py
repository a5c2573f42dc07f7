"""Arrow batches of small codes as one row of each kind, with the number of its like."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.data.packing import Codes, pack
from fairpipe.data.world import TIMES

_ROWS_A_KIND = 8


class DistinctRows:
    """It calls on Polars only at the end: each call hands the interpreter to another thread."""

    def __init__(self) -> None:
        self._numbers: list[NDArray[np.float64]] = []
        """For each batch: a line for each column, with NaN for null, and one for TIMES."""
        self._dictionaries: list[list[Any]] = []

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def add(self, columns: Sequence[Any]) -> bool:
        """False, and nothing is added, unless the kinds are few."""
        dictionaries = [getattr(column, "dictionary", None) for column in columns]
        coded = [*filter(None, map(_codes, columns, dictionaries))]
        sizes, rows = [codes.axis.size for codes in coded], len(columns[0])
        if len(coded) < len(columns) or math.prod(sizes) * _ROWS_A_KIND > rows:
            return False
        filled = np.flatnonzero(times := np.bincount(pack(coded, rows)))
        lines = [
            np.where(digits < codes.axis.span, digits + codes.axis.low, np.nan)
            for codes, digits in zip(coded, np.unravel_index(filled, sizes), strict=True)
        ]
        self._numbers.append(np.array([*lines, times[filled]]))
        self._dictionaries.append(dictionaries)
        return True

    def frame(self, schema: pl.Schema) -> pl.DataFrame:
        """Columns with a dictionary come as text."""
        import pyarrow as pa

        *lines, times = np.concatenate(self._numbers, axis=1)
        widths, columns = [each.shape[1] for each in self._numbers], {}
        for name, line, words in zip(
            schema, lines, zip(*self._dictionaries, strict=True), strict=True
        ):
            if words[0] is None:
                columns[name] = pl.Series(line, nan_to_null=True).cast(schema[name])
                continue
            (joined := pa.concat_arrays(words)).validate(full=True)
            starts = np.cumsum([0, *map(len, words[:-1])]).repeat(widths)
            places = pl.Series(line + starts, nan_to_null=True).cast(pl.UInt32)
            columns[name] = pl.Series(joined).gather(places)
        return pl.DataFrame(columns | {TIMES: pl.Series(times).cast(pl.Int64)})


def _codes(column: Any, dictionary: Any) -> Codes | None:
    import pyarrow as pa

    values = column if dictionary is None else column.indices
    if pa.types.is_integer(values.type) and not values.null_count:
        codes: Codes | None = Codes([np.from_dlpack(values)])
    elif pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        codes = Codes.of(pl.Series(values))
    else:
        return None
    # Only a damaged file has a code that its dictionary lacks.
    least, beyond = (-(2**31), 2**31) if dictionary is None else (0, len(dictionary))
    return codes if codes and least <= codes.axis.low <= beyond - codes.axis.span else None
