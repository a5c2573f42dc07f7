"""Whether a value, or a whole range of values, is one that a test allows."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise
from typing import Any

from fairpipe.statel.evidence import Number
from fairpipe.statel.syntax import Bound, Interval, Operator

Allowed = Bound | tuple[Interval, ...]

OPERATORS: dict[Operator, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


def allows(allowed: Allowed, value: Number) -> bool:
    def holds(sign: Operator, number: Fraction) -> bool:
        # A float meets the bound as a float, so that a mean of 0.7 is `<= 0.7` and `>= 0.7`.
        return bool(OPERATORS[sign](value, float(number) if isinstance(value, float) else number))

    if isinstance(allowed, Bound):
        return holds(allowed.operator, allowed.number)
    return any(
        holds(">" if interval.low_open else ">=", interval.low)
        and holds("<" if interval.high_open else "<=", interval.high)
        for interval in allowed
    )


def agreement(allowed: Allowed, low: Number, high: Number) -> bool | None:
    """The answer that every value from `low` to `high` gets, or None if they differ."""
    inner = sorted(edge for edge in edges(allowed) if low < edge < high)
    # The answer can change only at an edge, so the edges and a point between each two suffice.
    points: list[Number] = [low, *inner, high]
    between = [(a + b) / 2 for a, b in pairwise(points) if math.isfinite(a) and math.isfinite(b)]
    answers = {allows(allowed, point) for point in points + between}
    return answers.pop() if len(answers) == 1 else None


def edges(allowed: Allowed) -> list[Fraction]:
    if isinstance(allowed, Bound):
        return [allowed.number]
    return [edge for interval in allowed for edge in (interval.low, interval.high)]
