"""Blocks of whole lines."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

_BLOCKS_IN_A_QUOTE = 4


class Peeking(Iterator[bytes]):
    """Blocks, of which the last is joined to the one before, so that it holds the whole footer."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._ahead = blocks, deque(islice(blocks, 2))

    @property
    def is_spent(self) -> bool:
        return not self._ahead

    def __next__(self) -> bytes:
        if not self._ahead:
            raise StopIteration
        self._ahead.extend(islice(self._blocks, 1))
        block = self._ahead.popleft()
        return block + self._ahead.pop() if len(self._ahead) == 1 else block


def is_utf8(block: bytes) -> bool:
    try:
        return block.isascii() or bool(block.decode())
    except UnicodeDecodeError:
        return False


def whole_quotes(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The blocks, joined where one ends inside a quote."""
    for block in blocks:
        for _ in range(_BLOCKS_IN_A_QUOTE):
            if (
                b'"' not in block
                or np.count_nonzero(np.frombuffer(block, "u1") == ord('"')) % 2 == 0
            ):
                break
            block += next(blocks, b"")
        yield block
