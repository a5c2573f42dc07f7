"""A fast proof that a block of CSV is regular, so that Polars will read it rightly.

Polars pads short rows, drops the end of long ones, and reads 01 as 1. Each class of byte becomes
a bitmap here, one bit a byte, so that the checks cost far less than parsing does.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]

_ONE, _LAST = np.uint64(1), np.uint64(63)


@dataclass(frozen=True)
class Shape:
    rows: int
    lines: int
    padded: bool
    """Some cell may start or end with a space."""
    zeros: bool
    """Some cell may be a code with a leading zero."""


def regular_shape(block: bytes, separator: str, width: int) -> Shape | None:
    """None unless every row has `width` cells, none is blank, and all quotes are in order."""
    data = np.frombuffer(block, np.uint8)
    is_break = data == ord("\n")
    breaks, gaps = _bits(is_break), _bits(data == ord(separator))
    lines = int(np.bitwise_count(breaks).sum())

    def bits_of(character: str) -> Bits:
        is_there = character != separator and character.encode() in block
        return _bits(data == ord(character)) if is_there else np.zeros_like(breaks)

    returns, quotes, spaces = bits_of("\r"), bits_of('"'), bits_of(" ") | bits_of("\t")
    if b'"' in block:
        quoted = _between(quotes)
        spaces |= (breaks | returns) & quoted
        breaks, gaps, returns = breaks & ~quoted, gaps & ~quoted, returns & ~quoted
        bounds = breaks | gaps | returns | quotes
        stray = quotes & ((quoted & ~_following(bounds)) | (~quoted & ~_preceding(bounds)))
        if stray.any() or quoted[-1] >> _LAST:
            return None
        is_break = np.unpackbits(breaks.view(np.uint8), bitorder="little").view(np.bool_)
    if block[-1:] != b"\n" or (returns & ~_preceding(breaks)).any():
        return None

    ends = np.flatnonzero(is_break)
    if not np.array_equal(_count_before(gaps, ends), np.arange(1, len(ends) + 1) * (width - 1)):
        return None
    edges = breaks | gaps | returns | quotes
    filler = edges | spaces
    if _has_blank_row(filler & ~breaks, breaks):
        return None
    first = _following(edges)
    zeros = _bits(data == ord("0")) & first & ~_preceding(edges)
    return Shape(
        rows=len(ends),
        lines=lines,
        padded=bool((spaces & (first | _preceding(edges))).any())
        or (b"\xa0" in block and b"\xc2\xa0" in block)
        or (b"\xef" in block and b"\xef\xbb\xbf" in block),
        zeros=bool(zeros.any() and (zeros & _preceding(_bits(data - ord("0") < 10))).any()),
    )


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


def _count_before(bits: Bits, positions: NDArray[np.intp]) -> NDArray[np.int64]:
    word = positions >> 6
    through = np.cumsum(np.bitwise_count(bits), dtype=np.int64)
    return through.take(word) - np.bitwise_count(
        bits.take(word) >> (positions & 63).view(np.uint64)
    )


def _has_blank_row(filler: Bits, breaks: Bits) -> bool:
    starts = _following(breaks)
    if not (starts & (filler | breaks)).any():
        return False
    # Adding a row's first bit carries through its filler, and reaches the break if that is all.
    start, fill, end = (int.from_bytes(b.tobytes(), "little") for b in (starts, filler, breaks))
    return (start + fill) & end != 0
