"""A Parquet file's distinct rows, and how often each occurs, where they are few.

Parquet stores such columns as small codes. Counting the codes of each row group as it is decoded is
faster than a Polars query, which first turns them into values.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.data.counting import add_up
from fairpipe.data.sources.columns import is_text
from fairpipe.data.sources.table import OnRows
from fairpipe.data.world import REPEATS

if TYPE_CHECKING:
    from fairpipe.data.sources.part import Part

FEWEST_ROWS_IN_A_FILE = 1 << 18
MOST_DISTINCT = 1 << 15
_MOST_VALUES = 1 << 10
_BATCH_ROWS = 1 << 17
_FEWEST_ROWS_IN_A_GROUP = 1 << 15
_MOST_GROUPS_AT_ONCE = 64


class _TooVariedError(Exception):
    pass


def distinct_rows(parts: "Sequence[Part]", on_rows: OnRows) -> pl.DataFrame | None:
    """The parts' distinct rows, and REPEATS; None where a plain read is quicker."""
    sizes = list(takewhile(bool, (part.countable_rows for part in parts)))
    if len(sizes) < len(parts) or sum(sizes) < FEWEST_ROWS_IN_A_FILE * len(parts):
        return None
    total = None
    for part in parts:
        if (more := part.distinct(on_rows)) is None or (total := _merged(total, more)) is None:
            return None
    return total


def may_repeat(dtype: pl.DataType) -> bool:
    return is_text(dtype) or dtype == pl.Boolean or (dtype.is_integer() and dtype != pl.Int128)


def count_repeats(path: Path, schema: pl.Schema, on_rows: OnRows) -> pl.DataFrame | None:
    """These columns and REPEATS; None where a plain read is better, or has a fault to report."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    threads, total = pl.thread_pool_size(), None
    pool = ThreadPoolExecutor(threads)
    try:
        footer = pq.read_metadata(path)
        groups = range(footer.num_row_groups)
        if (len(groups) - 1) * _FEWEST_ROWS_IN_A_GROUP > footer.num_rows:
            return None
        step = min(math.ceil(len(groups) / threads), _MOST_GROUPS_AT_ONCE) or 1
        shares = [groups[start : start + step] for start in groups[::step]]
        for counted in pool.map(partial(_in_row_groups, path, footer, schema), shares):
            on_rows(int(counted[REPEATS].sum()))
            if (total := _merged(total, counted)) is None:
                break
    except (_TooVariedError, pa.ArrowException, OSError, UnicodeError):
        return None
    finally:
        pool.shutdown(cancel_futures=True)
    return total if total is not None and total[REPEATS].sum() == footer.num_rows else None


def _merged(total: pl.DataFrame | None, more: pl.DataFrame) -> pl.DataFrame | None:
    """None once the distinct rows are too many."""
    both = more if total is None else pl.concat([total, more])
    distinct = add_up(both, [name for name in both.columns if name != REPEATS], [REPEATS])
    return distinct if distinct.height <= MOST_DISTINCT else None


def _in_row_groups(path: Path, footer: Any, schema: pl.Schema, groups: range) -> pl.DataFrame:
    import pyarrow.parquet as pq

    texts = [name for name, dtype in schema.items() if is_text(dtype)]
    known: dict[str, dict[object, int]] = {name: {} for name in schema}
    with pq.ParquetFile(path, metadata=footer, read_dictionary=texts, pre_buffer=False) as file:
        read = partial(file.iter_batches, _BATCH_ROWS, columns=schema.names(), use_threads=False)
        batches = (batch for group in groups for batch in read(row_groups=[group]))
        found = [np.stack([*_in_batch(batch, known)]) for batch in batches if len(batch)]
    *codes, repeats = np.concatenate([np.zeros((len(schema) + 1, 0), np.intp), *found], axis=1)
    columns = (
        pl.Series(name, list(known[name]), dtype).gather(own)
        for (name, dtype), own in zip(schema.items(), codes, strict=True)
    )
    return pl.DataFrame([*columns, pl.Series(REPEATS, repeats, pl.Int64)])


def _in_batch(batch: Any, known: dict[str, dict[object, int]]) -> Iterator[NDArray[np.intp]]:
    """For the batch's distinct rows: each column's codes in `known`, and then the counts."""
    cell, alphabets = np.zeros(len(batch), np.int16), []
    for name, codes in known.items():
        digits, values = _digits(batch.column(name))
        alphabets.append(np.array([codes.setdefault(value, len(codes)) for value in values]))
        if math.prod(map(len, alphabets)) > MOST_DISTINCT:
            raise _TooVariedError
        cell *= len(values)
        cell += digits
    counts = np.bincount(cell)
    filled = np.flatnonzero(counts)
    places = np.unravel_index(filled, [*map(len, alphabets)])
    yield from map(np.take, alphabets, places)
    yield counts[filled]


def _digits(array: Any) -> tuple[NDArray[np.int16], Sequence[object]]:
    """Each row's place among some values. Arrow's own `to_numpy` would import pandas."""
    import pyarrow as pa

    kind, (validity, data, *_) = array.type, array.buffers()
    is_known = _bits(validity, array).view(bool) if array.null_count else None
    values: Sequence[object]
    if pa.types.is_dictionary(kind) and "string" in str(kind.value_type):
        if len(array.dictionary) > _MOST_VALUES:
            raise _TooVariedError
        digits, values = _numbers(array.indices).astype(np.int16), array.dictionary.to_pylist()
    elif pa.types.is_boolean(kind):
        digits, values = _bits(data, array).astype(np.int16), [False, True]
    elif pa.types.is_integer(kind):
        numbers = _numbers(array)
        if is_known is not None:
            numbers = np.where(is_known, numbers, numbers[is_known.argmax()] * is_known.any())
        digits, values = _from_the_least(numbers)
    else:
        raise _TooVariedError
    if is_known is None:
        return digits, values
    return np.where(is_known, digits, len(values)), [*values, None]


def _from_the_least(numbers: NDArray[Any]) -> tuple[NDArray[np.int16], range]:
    digits = numbers.astype(np.int16)
    # One quick pass shows that no bit was lost, unless some number is negative.
    fits = 0 <= int(np.bitwise_or.reduce(numbers)) < 2**15 or np.array_equal(digits, numbers)
    values = range(int(digits.min()), int(digits.max()) + 1)
    if not fits or len(values) > _MOST_VALUES:
        raise _TooVariedError
    return digits - values.start if values.start else digits, values


def _numbers(array: Any) -> NDArray[Any]:
    whole = np.frombuffer(array.buffers()[1], str(array.type), array.offset + len(array))
    return whole[array.offset :]


def _bits(buffer: Any, array: Any) -> NDArray[np.uint8]:
    unpacked = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return unpacked[array.offset :][: len(array)]
