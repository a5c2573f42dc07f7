"""Costly work on rows, done once however often its result is read."""

import tempfile
from collections.abc import Callable, Iterable, Iterator

import polars as pl

BATCH_ROWS = 2**17
BYTES_IN_MEMORY = 2**29


def once_in_batches(
    frame: pl.LazyFrame, work: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.LazyFrame:
    """The results of `work` on each batch. It gets an empty batch only if there are no rows."""
    rows = kept(map(work, frame.collect_batches(chunk_size=BATCH_ROWS)))
    return work(pl.DataFrame(schema=frame.collect_schema())).lazy() if rows is None else rows


def kept(batches: Iterable[pl.DataFrame]) -> pl.LazyFrame | None:
    """The batches, in memory as far as they fit and otherwise on disk; None if there are none."""
    parts: list[pl.LazyFrame] = []
    pending: list[pl.DataFrame] = []
    size = 0.0
    for batch in batches:
        if size > BYTES_IN_MEMORY:
            parts.append(spilled(pending))
            pending, size = [], 0
        pending.append(batch)
        size += batch.estimated_size()
    return pl.concat([*parts, pl.concat(pending).lazy()]) if pending else None


def rebatched(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Small neighbours of one schema as one, since each batch has a fixed cost."""
    pending: list[pl.DataFrame] = []
    for frame in frames:
        if pending and frame.schema != pending[0].schema:
            yield pl.concat(pending)
            pending = []
        pending += [frame] if frame.height else []
        if sum(each.height for each in pending) >= rows:
            yield pl.concat(pending)
            pending = []
    if pending:
        yield pl.concat(pending)


def spilled(batches: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    # The file has no name, and the scan has a handle of its own: the rows go when the scan does.
    with tempfile.TemporaryFile() as file:
        pl.concat(batches).write_ipc(file)
        file.seek(0)
        return pl.scan_ipc(file)
