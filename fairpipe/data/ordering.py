"""Text that would sort otherwise than the numbers that it spells."""

from collections.abc import Sequence

import polars as pl

from fairpipe.base.errors import RowError

_NUMBER = r"^[-+−($€£¥₹ ]*[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[ %$€£)]*$"


def unless_numbers(operands: Sequence[pl.Series], *, place: str) -> pl.Series:
    """The first operand. Numbers of one shape, as codes have, sort alike in either way."""
    first, *others = (each.cast(pl.String) for each in operands)
    one, other = pl.col("one"), pl.col("other")
    shape, other_shape = (each.str.replace_all(r"\d", "0") for each in (one, other))
    may_differ = (shape != other_shape) | one.str.contains("[-−(eE]")
    for cells in others:
        pairs = pl.select(one=first, other=cells).filter(
            one.str.contains(_NUMBER), other.str.contains(_NUMBER), may_differ
        )
        if pairs.height:
            raise RowError(
                f"{place} would order numbers as text, such as {pairs[0, 0]!r} and "
                f"{pairs[0, 1]!r}; cast them with `derive`, as in CAST(income AS DOUBLE)"
            )
    return operands[0]
