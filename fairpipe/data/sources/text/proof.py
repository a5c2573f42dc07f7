"""Checking on all cores that a CSV file can be read where it lies."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import or_
from threading import Event
from typing import IO

import polars as pl

from fairpipe.data.sources.text import stream
from fairpipe.data.sources.text.blocks import whole_quotes
from fairpipe.data.sources.text.records import Body
from fairpipe.data.sources.text.shapes import Quirk

STRETCH_BYTES = 1 << 23
"""The least that is worth a thread."""
_LAST_LINE_BYTES = 1 << 16
_MOST_THREADS = 8
_LONGEST_LINE = 1 << 22


def quirks_if_regular(body: Body) -> Quirk | None:
    """None where the file needs a closer look, or a stretch of it starts inside a quote."""
    file, is_irregular = body.text.file, Event()

    def check(start: int, end: int) -> Quirk:
        quirks = Quirk(0)
        with file.open() as source:
            for block in whole_quotes(_blocks(source, start, end)):
                shape = None if 0 in block else body.shape_of(block)
                if is_irregular.is_set() or shape is None:
                    is_irregular.set()
                    break
                quirks |= shape.quirks
        return quirks

    with file.open() as source:
        cuts = _cuts(source, body.layout.skip)
        source.seek(max(cuts[0], cuts[-1] - _LAST_LINE_BYTES))
        if body.has_footer(source.read(_LAST_LINE_BYTES)):
            return None
    with ThreadPoolExecutor(len(cuts) - 1) as pool:
        quirks = reduce(or_, pool.map(check, cuts, cuts[1:]))
    return None if is_irregular.is_set() else quirks


def _cuts(source: IO[bytes], skip: int) -> list[int]:
    """Where the rows start, the starts of lines at even distances, and the end."""
    for _ in range(skip):
        source.readline()
    start, end = source.tell(), source.seek(0, 2)
    count = min((end - start) // STRETCH_BYTES + 1, pl.thread_pool_size(), _MOST_THREADS)
    cuts = [start]
    for index in range(1, count):
        source.seek(start + (end - start) * index // count)
        source.readline(_LONGEST_LINE)
        cuts.append(source.tell())
    return [*cuts, end]


def _blocks(source: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    source.seek(start)
    while block := source.read(min(stream.BLOCK_BYTES, max(end - source.tell(), 0))):
        if not block.endswith(b"\n"):
            block += source.readline(_LONGEST_LINE)
            if not block.endswith(b"\n") and not source.read(1):
                block += b"\n"
        yield block
