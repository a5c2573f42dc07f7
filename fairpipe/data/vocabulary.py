"""Text as the small codes that counting packs."""

import secrets
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.data.categories import Categories
from fairpipe.data.keys import as_names

_SLOTS = 1 << 20
_FEW = 1 << 8
_ROWS_IN_CACHE = 1 << 15


class Vocabulary:
    """Polars' cast to Categorical behind a cache by hash, which is several times faster.

    Two of 200,000 names share a 64-bit hash with a chance of one in a billion.
    """

    def __init__(self) -> None:
        self._categories, self._seed = Categories(), secrets.randbits(63)
        self._tidy_below = 0
        self._known: dict[str, int] = {}

    @property
    def dtype(self) -> pl.Categorical:
        return self._categories.dtype

    @cached_property
    def _entries(self) -> NDArray[np.uint64]:
        """A hash's low bits choose the slot, so there the entry has room for the name's code."""
        return np.zeros(_SLOTS, np.uint64)

    def coded(self, text: pl.Series, *, as_numbers: bool) -> pl.Series:
        """Its `names` or their numbers, from text or from what `numbers` has made of it."""
        # A series' methods would take some names for patterns.
        codes = text.alias("")
        if not codes.dtype.is_integer():
            codes = self.names(codes).to_physical() if as_numbers else self.names(codes)
        elif not as_numbers:
            codes = codes.cast(pl.UInt32).cat.to(self.dtype)
        return codes.alias(text.name)

    def names(self, text: pl.Series) -> pl.Series:
        """`as_names`, as codes. It looks at no row unless some name so far was untidy."""
        codes = text if text.dtype == self.dtype else self.encode(text.cast(pl.String))
        most, start = codes.to_physical().max(), self._tidy_below
        if isinstance(most, int) and most >= start:
            numbers = pl.Series(np.arange(start, most + 1, dtype=np.uint32))
            new = numbers.cat.to(self.dtype, strict=False).cast(pl.String)
            if new.has_nulls() or not as_names(new).equals(new):
                return as_names(codes)
            self._tidy_below = start + len(new)
        return codes

    def numbers(self, encoded: Any) -> pl.Series:
        """Those of its `names`, from Arrow's chunks with a dictionary each.

        A code that its dictionary lacks is an IndexError.
        """
        tables = [self._numbers_of(chunk.dictionary) for chunk in encoded.chunks]
        # The narrowest type is the quickest to count. Its greatest number stands for null.
        dtype = np.min_scalar_type(max(table.max(initial=0) for table in tables) + 1)
        null, found = np.iinfo(dtype).max, []
        for table, chunk in zip(tables, encoded.chunks, strict=True):
            codes = (
                chunk.indices if chunk.type.index_type == "int32" else chunk.indices.cast("int32")
            )
            codes = codes.fill_null(len(table)) if chunk.null_count else codes
            known = (np.append(table, -1) if chunk.null_count else table).astype(dtype)
            found.append(_taken(known, np.from_dlpack(codes).view(np.uint32)))
        numbers = pl.Series(np.concatenate(found))
        has_nulls = encoded.null_count or any(table.min(initial=0) < 0 for table in tables)
        return numbers.set(numbers == null, None) if has_nulls else numbers

    def _numbers_of(self, dictionary: Any) -> NDArray[np.int64]:
        """With -1 for what is no name."""

        def looked_up(text: pl.Series) -> pl.Series:
            return self.names(text).to_physical().cast(pl.Int64).fill_null(-1)

        if len(dictionary) > _FEW:
            dictionary.validate(full=True)
            return looked_up(pl.Series(dictionary)).to_numpy()
        # Each row group has its own, and a call on Polars would cost more than its rows.
        names = dictionary.to_pylist()
        if new := [name for name in names if name not in self._known]:
            self._known.update(zip(new, looked_up(pl.Series(new, dtype=pl.String)), strict=True))
        return np.array([self._known[name] for name in names], np.int64)

    def encode(self, text: pl.Series) -> pl.Series:
        if len(text) <= _FEW:
            return text.cast(self.dtype)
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


def _taken(table: NDArray[Any], places: NDArray[np.uint32]) -> NDArray[Any]:
    """`take`, which for bytes `translate` does in half the time."""
    if table.dtype != np.uint8 or not places.max(initial=0) < len(table) <= _FEW:
        return table.take(places)
    narrow = places.astype(np.uint8).tobytes()
    return np.frombuffer(narrow.translate(table.tobytes().ljust(_FEW)), np.uint8)
