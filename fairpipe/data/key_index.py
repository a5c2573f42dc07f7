"""Finding many keys in a table, with an index that is built once for all batches."""

import secrets
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Up to this many slots a key, whole numbers are their own addresses.
_SPARSEST = 16


class KeyIndex:
    """Gives each key's code, or `absent`. The table's keys are distinct and none is missing."""

    def __init__(self, keys: pl.DataFrame, codes: NDArray[Any], absent: int) -> None:
        self._absent, self._least = absent, None
        column = keys.to_series()
        if keys.width == 1 and len(column) and column.dtype.is_integer():
            least, most = column.min(), column.max()
            assert isinstance(least, int) and isinstance(most, int)  # noqa: PT018
            if most - least <= _SPARSEST * len(column) and max(-least, most) < 2**61:
                # The first and the last slot take all keys that lie outside.
                self._least = least - 1
                self._codes = np.full(most - least + 3, absent, codes.dtype)
                self._codes[column.cast(pl.Int64).to_numpy() - self._least] = codes
                return
        self._keys, self._codes = keys.rechunk(), np.append(codes, codes.dtype.type(absent))
        self._fill()

    def codes(self, keys: pl.DataFrame) -> NDArray[Any]:
        if self._least is not None:
            numbers = keys.to_series().cast(pl.Int64, strict=False)
            if numbers.has_nulls():
                numbers = numbers.fill_null(self._least)
            return np.asarray(self._codes.take(numbers.to_numpy() - self._least, mode="clip"))
        rows = self._rows(self._hash(keys))
        if len(self._keys):
            # Equal hashes are no proof.
            found = self._keys[rows.clip(0)]
            for name in keys.columns:
                rows[~found[name].eq_missing(keys[name]).to_numpy()] = -1
        return self._codes.take(rows)

    def _hash(self, keys: pl.DataFrame) -> NDArray[np.int64]:
        return keys.hash_rows(self._seed).to_numpy().view(np.int64)

    def _fill(self) -> None:
        """Open addressing: a key lies in the first free slot from the one that its hash names."""
        while True:
            self._seed = secrets.randbits(63)
            hashes = self._hash(self._keys)
            if pl.Series(hashes).n_unique() == len(hashes):
                break
        self._hashes = np.append(hashes, 0)
        self._slots = np.full(4 << len(hashes).bit_length(), -1, np.int32)
        waiting, slots = np.arange(len(hashes), dtype=np.int32), hashes
        while len(waiting):
            slots = slots & (len(self._slots) - 1)
            is_free = self._slots[slots] < 0
            self._slots[slots[is_free]] = waiting[is_free]
            has_lost = self._slots[slots] != waiting
            waiting, slots = waiting[has_lost], slots[has_lost] + 1

    def _rows(self, hashes: NDArray[np.int64]) -> NDArray[np.int32]:
        """The table's row with each hash, or -1."""
        mask, step = len(self._slots) - 1, 0
        rows = self._slots.take(hashes & mask)
        waiting = np.flatnonzero((rows >= 0) & (self._hashes.take(rows) != hashes))
        while len(waiting):
            step, wanted = step + 1, hashes[waiting]
            rows[waiting] = found = self._slots.take((wanted + step) & mask)
            waiting = waiting[(found >= 0) & (self._hashes.take(found) != wanted)]
        return rows
