"""Text as the small codes that counting packs."""

import secrets

import numpy as np
import polars as pl

_SLOTS = 1 << 20


def own_categories() -> pl.Categorical:
    """A type that numbers one column's values from 0, where the shared one numbers everyone's."""
    return pl.Categorical(pl.Categories.random())


class Vocabulary:
    """Polars' cast to Categorical behind a cache by hash, which is several times faster.

    Two of 200,000 names share a 64-bit hash with a chance of one in a billion.
    """

    def __init__(self) -> None:
        self._dtype, self._seed = own_categories(), secrets.randbits(63)
        # Polars forgets a type's categories once no column has that type.
        self._anchor = pl.Series(dtype=self._dtype)
        self._hashes = np.zeros(_SLOTS, np.int64)
        self._codes = np.zeros(_SLOTS, np.uint32)

    def encode(self, text: pl.Series) -> pl.Series:
        hashes = text.hash(self._seed).to_numpy().view(np.int64)
        slots = hashes & (_SLOTS - 1)
        codes = self._codes.take(slots)
        new = np.flatnonzero(self._hashes.take(slots) != hashes)
        if len(new):
            codes[new] = text.gather(new).cast(self._dtype).to_physical().fill_null(0).to_numpy()
            # Of the names that want one slot, the hash and the code of the same one must stay.
            self._hashes[slots[new]] = hashes[new]
            kept = new[self._hashes[slots[new]] == hashes[new]]
            self._codes[slots[kept]] = codes[kept]
        numbers = pl.Series(text.name, codes)
        if text.has_nulls():
            numbers = numbers.set(text.is_null(), None)
        return numbers.cat.to(self._dtype)
