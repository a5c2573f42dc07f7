"""Costly work on rows, done once however often its result is read."""

import tempfile
from collections.abc import Callable, Iterable

import polars as pl

BATCH_ROWS = 2**17
BYTES_IN_MEMORY = 2**29


def once_in_batches(
    frame: pl.LazyFrame, work: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.LazyFrame:
    """The results of `work` on each batch. It gets an empty batch only if there are no rows."""
    parts: list[pl.LazyFrame] = []
    pending: list[pl.DataFrame] = []
    size = 0.0
    for batch in frame.collect_batches(chunk_size=BATCH_ROWS):
        if size > BYTES_IN_MEMORY:
            parts.append(_spilled(pending))
            pending, size = [], 0
        pending.append(work(batch))
        size += pending[-1].estimated_size()
    pending = pending or [work(pl.DataFrame(schema=frame.collect_schema()))]
    return pl.concat([*parts, pl.concat(pending).lazy()])


def _spilled(batches: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    # The file has no name, and the scan has a handle of its own: the rows go when the scan does.
    with tempfile.TemporaryFile() as file:
        pl.concat(batches).write_ipc(file)
        file.seek(0)
        return pl.scan_ipc(file)
