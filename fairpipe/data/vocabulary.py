"""Text as the small codes that counting packs."""

import secrets

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.data.categories import Categories
from fairpipe.data.keys import as_names

_SLOTS = 1 << 20
_ROWS_IN_CACHE = 1 << 15


class Vocabulary:
    """Polars' cast to Categorical behind a cache by hash, which is several times faster.

    Two of 200,000 names share a 64-bit hash with a chance of one in a billion.
    """

    def __init__(self) -> None:
        self._categories, self._seed = Categories(), secrets.randbits(63)
        # A hash's low bits choose the slot, so there the entry has room for the name's code.
        self._entries = np.zeros(_SLOTS, np.uint64)
        self._tidy_below = 0

    @property
    def dtype(self) -> pl.Categorical:
        return self._categories.dtype

    def names(self, text: pl.Series) -> pl.Series:
        """`as_names`, as codes. It looks at no row unless some name so far was untidy."""
        codes = text if text.dtype == self.dtype else self.encode(text.cast(pl.String))
        most, start = codes.to_physical().max(), self._tidy_below
        if isinstance(most, int) and most >= start:
            new = self.dtype.categories.to_series().slice(start)
            if new.has_nulls() or not as_names(new).equals(new):
                return as_names(codes)
            self._tidy_below = start + len(new)
        return codes

    def encode(self, text: pl.Series) -> pl.Series:
        codes, hashes = np.empty(len(text), np.uint32), text.hash(self._seed).to_numpy()
        for start in range(0, len(text), _ROWS_IN_CACHE):
            stretch = slice(start, start + _ROWS_IN_CACHE)
            codes[stretch] = self._codes(text, start, hashes[stretch])
        numbers = pl.Series(text.name, codes)
        if text.has_nulls():
            numbers = numbers.set(text.is_null(), None)
        return numbers.cat.to(self._categories.dtype)

    def _codes(self, text: pl.Series, start: int, hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
        slots = hashes.view(np.int64) & (_SLOTS - 1)
        codes = self._entries.take(slots, mode="wrap")
        codes ^= hashes
        if codes.max() >= _SLOTS:
            new = np.flatnonzero(codes >= _SLOTS)
            names = text.gather(start + new).cast(self._categories.dtype)
            codes[new] = names.to_physical().fill_null(0).to_numpy()
            kept = new[codes[new] < _SLOTS]
            self._entries[slots[kept]] = hashes[kept] ^ codes[kept]
        return codes
