"""Arithmetic that neither wraps around nor rounds a quotient away."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from fairpipe.base.errors import RowError

WHOLE_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "pow": operator.pow,
}
LARGEST = 9.2e18
"""So far under 2⁶³ that a float's rounding cannot hide an overflow."""


def whole(sign: str, operands: Sequence[pl.Series], *, place: str) -> pl.Series:
    operation = WHOLE_OPERATIONS[sign]
    if (operation(*(each.cast(pl.Float64) for each in operands)).abs() > LARGEST).any():
        raise RowError(
            f"{place}: a whole number grows beyond 9.2 × 10¹⁸; for a result with 16 digits "
            "of precision, write a column as CAST(a AS DOUBLE)"
        )
    wide = (each if each.dtype == pl.Int128 else each.cast(pl.Int64) for each in operands)
    return pl.Series(operation(*wide)).cast(pl.Int64)


def quotient(operands: Sequence[pl.Series]) -> pl.Series:
    """Of decimals, as a float. Their digits are divided as whole numbers, so 0.3 / 0.1 is 3."""
    scales = [scale_of(each.dtype) for each in operands]
    above, below = (
        each.to_physical().cast(pl.Float64).to_numpy() * 10.0 ** (max(scales) - scale)
        for each, scale in zip(operands, scales, strict=True)
    )
    with np.errstate(all="ignore"):
        return pl.Series(above / below, nan_to_null=True)


def scale_of(dtype: pl.DataType) -> int:
    return dtype.scale if isinstance(dtype, pl.Decimal) else 0
