from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from fairpipe.base.errors import InputError
from tests.support.audits import audit


def truths(formula, values, dtype=None):
    """The row formula on each row; None where neither it nor its negation holds."""
    table = {"x": pl.Series(values, dtype=dtype), "row": range(len(values)), "p": 1, "y": 1}
    counts = [
        f"given row == {row}: count({sign}({formula})) >= 0"
        for row in range(len(values))
        for sign in ("", "not ")
    ]
    found = [verdict.value for verdict in audit(table, *counts).verdicts]
    truth = {(1, 0): True, (0, 1): False, (None, None): None}
    return [truth[pair] for pair in zip(found[::2], found[1::2], strict=True)]


@pytest.mark.parametrize(
    ("formula", "values", "dtype", "expected"),
    [
        ("x >= 0.7", [0.7, 0.69], pl.Float32, [True, False]),
        ("x == 0.7", [Decimal("0.70"), Decimal("0.71")], None, [True, False]),
        ("x >= 0.5", [float("nan"), None, 1.0], None, [None, None, True]),
        ("x is missing", [float("nan"), None, 1.0], None, [True, True, False]),
        ("x > 2.5", [2, 3], pl.Int8, [False, True]),
        ("x < 1000", [5, 255], pl.UInt8, [True, True]),
        ("x > -1", [0, 2**64 - 1], pl.UInt64, [True, True]),
        ("x == 9007199254740993", [2**53, 2**53 + 1], pl.Int64, [False, True]),
        ("x not in (1, 2.5)", [1, 2, None], None, [False, True, None]),
        ('x == "z"', ["a", "b"], pl.Enum(["a", "b"]), [False, False]),
        ('x < "b"', ["b", "a"], pl.Categorical, [False, True]),
        ('x >= "2026-02-01"', [date(2026, 1, 31), date(2026, 2, 1)], None, [False, True]),
        ('x >= "2026-02-01T01:00+01:00"', [datetime(2026, 2, 1, tzinfo=UTC)], None, [True]),
        ("x or true", [None, False], pl.Boolean, [True, True]),
        ("x implies false", [None, False, True], pl.Boolean, [None, True, False]),
    ],
)
def test_rows_compare_in_their_own_type(formula, values, dtype, expected):
    assert truths(formula, values, dtype) == expected


@pytest.mark.parametrize(
    ("formula", "values", "remedy"),
    [
        ('x == "1"', [1], "unquoted"),
        ("x", [1], "compare it with a value"),
        ('x > "March"', [date(2026, 1, 1)], "2026-03-31"),
    ],
)
def test_unlike_things_are_not_compared(formula, values, remedy):
    with pytest.raises(InputError, match=remedy):
        truths(formula, values)


def test_text_is_not_compared_with_a_number():
    table, as_text = {"x": [1], "p": 1, "y": 1}, {"derive": {"t": "cast(x as text)"}}
    with pytest.raises(InputError, match="in quotes"):
        audit(table, "count(t == 1) >= 0", prepare=[as_text])


@pytest.mark.parametrize("value", [5.0, -0.0, 0.1, 1e-7, 1e20, True, 12, "05"])
def test_a_value_has_the_same_key_in_a_column_and_in_a_config(value):
    table, formula = {"x": [value], "p": 1, "y": 1}, "for each x: count(true) == 1"
    assert audit(table, formula, expect_groups={"x": [value]}).status == "pass"
    assert audit(table, formula, expect_groups={"x": [value, "other"]}).status == "no_data"
