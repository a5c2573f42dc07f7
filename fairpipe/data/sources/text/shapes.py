"""A fast proof that a block of CSV is regular, so that Polars will read it rightly.

Polars pads short rows, drops the end of long ones, and reads 01 as 1. Each class of byte becomes
a bitmap here, one bit a byte, so that the checks cost far less than parsing does.
"""

from dataclasses import dataclass
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]

_ONE, _LAST = np.uint64(1), np.uint64(63)
_FEW_COLUMNS = 16
_ODD_SPACES = ("\xa0".encode(), "\ufeff".encode(), b"\0")


class Quirk(Flag):
    """What some cell may have, that Polars' own parser would get wrong."""

    PADDING = auto()
    LEADING_ZERO = auto()
    """Or a leading plus."""
    QUOTED_BLANK = auto()


@dataclass(frozen=True)
class Shape:
    rows: int
    lines: int
    quirks: Quirk


def regular_shape(block: bytes, separator: str, width: int) -> Shape | None:
    """None unless every row has `width` cells, none is blank, and all quotes are in order."""
    if not block.endswith(b"\n"):
        return None
    data = np.frombuffer(block, np.uint8)

    def bits_of(characters: str) -> Bits | None:
        present = [ord(each) for each in characters if each != separator and ord(each) in block]
        return reduce(or_, (_bits(data == code) for code in present)) if present else None

    breaks, gaps = _bits(data == ord("\n")), _bits(data == ord(separator))
    returns, quotes, spaces = bits_of("\r"), bits_of('"'), bits_of(" \t")
    rows = lines = _count(breaks)
    quirks = Quirk(0)
    if quotes is not None:
        quoted = _between(quotes)
        line_ends = _either(breaks, returns)
        blanks = line_ends | gaps if separator.isspace() else line_ends
        spaces = _either(blanks & quoted, spaces)
        bounds = line_ends | gaps | quotes
        openers, closers = quotes & quoted, quotes & ~quoted
        stray = (openers & ~_following(bounds)) | (closers & ~_preceding(bounds))
        if _any(stray) or quoted[-1] >> _LAST:
            return None
        if _any(_following(openers) & closers):
            quirks |= Quirk.QUOTED_BLANK
        breaks, gaps = breaks & ~quoted, gaps & ~quoted
        returns = None if returns is None else returns & ~quoted
        rows = _count(breaks)
    if returns is not None and _any(returns & ~_preceding(breaks)):
        return None

    starts, edges = _following(breaks), _either(_either(breaks | gaps, returns), quotes)
    if not _has_width(starts, gaps, breaks, width):
        return None
    if _has_blank_row(starts, _either(edges, spaces), breaks):
        return None
    first, last = _following(edges), _preceding(edges)
    if spaces is not None and _any(spaces & (first | last)):
        quirks |= Quirk.PADDING
    if any(odd[0] in block and odd in block for odd in _ODD_SPACES):
        quirks |= Quirk.PADDING
    zeros = _bits(data == ord("0")) & first & ~last
    if _any(zeros) and _any(zeros & _preceding(_bits(data >= ord("0")))):
        quirks |= Quirk.LEADING_ZERO
    if b"+" in block and _any(_bits(data == ord("+")) & first):
        quirks |= Quirk.LEADING_ZERO
    return Shape(rows, lines, quirks)


def _any(bits: NDArray[Any]) -> bool:
    return bool(bits.max())


def _count(bits: Bits) -> int:
    return int(np.bitwise_count(bits).sum(dtype=np.uint32))


def _either(bits: Bits, others: Bits | None) -> Bits:
    return bits if others is None else bits | others


def _bits(mask: NDArray[np.bool_]) -> Bits:
    words = np.zeros(len(mask) // 64 + 1, "<u8")
    packed = np.packbits(mask, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    return words


def _following(bits: Bits) -> Bits:
    """The bytes that follow these, and the block's first."""
    moved = bits << _ONE
    moved[1:] |= bits[:-1] >> _LAST
    moved[0] |= _ONE
    return moved


def _preceding(bits: Bits) -> Bits:
    moved = bits >> _ONE
    moved[:-1] |= bits[1:] << _LAST
    return moved


def _between(quotes: Bits) -> Bits:
    """The bytes from each opening quote up to its closing one."""
    inside = quotes.copy()
    for step in (1, 2, 4, 8, 16, 32):
        inside ^= inside << np.uint64(step)
    inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> _LAST)
    return inside


def _has_width(starts: Bits, gaps: Bits, breaks: Bits, width: int) -> bool:
    if width <= _FEW_COLUMNS and len(breaks) > 1 and breaks[:-1].min():
        # Subtracting a row's first bit clears its first gap. Every word has a break, so no
        # borrow runs further than the next word.
        left = gaps | breaks
        for _ in range(width - 1):
            less = left - starts
            less[1:] -= left[:-1] < starts[:-1]
            left &= less
        return np.array_equal(left, breaks)
    ends = np.flatnonzero(np.unpackbits(breaks.view(np.uint8), bitorder="little").view(np.bool_))
    word = ends >> 6
    through = np.cumsum(np.bitwise_count(gaps), dtype=np.int64).take(word)
    before = through - np.bitwise_count(gaps.take(word) >> (ends & 63).view(np.uint64))
    return np.array_equal(before, np.arange(1, len(ends) + 1) * (width - 1))


def _has_blank_row(starts: Bits, filler: Bits, breaks: Bits) -> bool:
    if not _any(starts & filler):
        return False
    # Adding a row's first bit carries through its filler, and reaches the break if that is all.
    start, fill, end = (
        int.from_bytes(bits.tobytes(), "little") for bits in (starts, filler & ~breaks, breaks)
    )
    return (start + fill) & end != 0
