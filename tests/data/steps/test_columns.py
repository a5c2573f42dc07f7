import math
from datetime import date

import numpy as np
import polars as pl
import pytest

from fairpipe.base.errors import ConfigError, InputError
from tests.support.steps import parse, rows, run, validate_steps

NAN = math.nan


def column_after(column, step, **others):
    return rows(run(pl.DataFrame({"x": column, **others}), f"- {step}"))["x"]


def test_filter_drops_undecided_rows():
    assert column_after([1.0, NAN, None, 5.0], "filter: not x < 3") == [5.0]


def test_drop_missing_looks_at_the_roles_unless_told():
    table = {"y": [1, None, 0, 1], "s": [0.1, 0.2, NAN, 0.4], "x": [None, 1, 2, 3]}
    assert rows(run(table, "[drop_missing]", label="y", score="s"))["x"] == [None, 3]
    assert rows(run(table, "[drop_missing: x]", label="y", score="s"))["x"] == [1, 2, 3]


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ([1, None], "0.5", [1.0, 0.5]),
        ([NAN, 2.5], "0", [0.0, 2.5]),
        ([1.0, None], "unknown", ["1", "unknown"]),
        (["a", None], "0", ["a", "0"]),
        ([True, None], "false", [True, False]),
        ([None, None], "3", [3, 3]),
        ([1, 2, None], "mean", [1, 2, 1.5]),
        (["b", "a", "c", "b", "a", None], "mode", ["b", "a", "c", "b", "a", "a"]),
        (pl.Series([None], dtype=pl.Float64), "median", [None]),
    ],
)
def test_fill_missing(column, value, expected):
    assert column_after(column, f"fill_missing: {{x: {value}}}") == expected


@pytest.mark.parametrize(("kind", "oracle"), [("mean", np.mean), ("median", np.median)])
@pytest.mark.parametrize("counts", [[1, 1, 2], [5, 1, 1], [0, 3, 3]])
def test_estimates_are_weighted(kind, oracle, counts):
    table = {"x": [1, 4, 9, None], "n": [*counts, 1]}
    filled = rows(run(table, [{"fill_missing": {"x": kind}}], weight="n"))["x"][-1]
    assert filled == pytest.approx(oracle(np.repeat([1, 4, 9], counts)))


def test_deduplicate_keeps_rows_without_a_key():
    table = {"id": [1, 1, None, None, 2, 1], "day": [2, 3, 1, 1, 1, None]}
    assert rows(run(table, "[deduplicate: id]"))["day"] == [2, 1, 1, 1]
    assert len(rows(run(table, "[deduplicate]"))["id"]) == 5
    latest = rows(run(table, "[deduplicate: {by: id, keep: last, order_by: day}]"))
    assert dict(zip(latest["id"], latest["day"], strict=True)) == {None: 1, 2: 1, 1: 3}


@pytest.mark.parametrize("step", ["deduplicate", "deduplicate: g"])
def test_deduplicating_counts_equals_deduplicating_the_people(step):
    table = {"g": ["a", "a", "b", "c", None], "n": [3, 2, 1, 0, 2]}
    people = rows(run({"g": ["a"] * 5 + ["b", None, None]}, f"- {step}"))["g"]
    counted = rows(run(table, f"- {step}", weight="n", weights="counts"))
    assert [g for g, n in zip(*counted.values(), strict=True) for _ in range(n)] == people


def test_deduplicate_leaves_unfit_counts_for_the_audit_to_refuse():
    table = {"id": [1, 1, 1, 1], "n": [None, -2, 3, 4]}
    assert rows(run(table, "[deduplicate: id]", weight="n", weights="counts"))["n"] == [None, -2, 1]


def test_an_order_by_text_is_pointed_out_unless_it_is_of_dates_that_sort():
    table = {"iso": ["2026-09-01", None], "us": ["9/1/2026", "10/1/2026"]}
    [note] = run(table, "[deduplicate: {order_by: [iso, us]}]").notes
    assert "'us' is text" in note


@pytest.mark.parametrize(
    ("column", "options", "expected"),
    [
        (["a", "b", None], "values: {a: c}", ["c", "b", None]),
        (["a", "b", None], "values: {a: c}, otherwise: z", ["c", "z", None]),
        (["a", "b", None], "values: {a: 1, b: 0.5}", [1.0, 0.5, None]),
        (["a", "b"], "values: {a: true}, otherwise: false", [True, False]),
        ([1.0, 2.0, NAN], "values: {1: one}", ["one", "2", None]),
        ([-999, 2], "values: {-999: null}", [None, 2]),
        ([1.5, 2.0], "values: {2: 7}", [1.5, 7.0]),
        ([True, False], "values: {true: x}", ["x", "false"]),
        (pl.Series(["a", "b"], dtype=pl.Categorical), "values: {a: b, b: a}", ["b", "a"]),
    ],
)
def test_recode(column, options, expected):
    assert column_after(column, f"recode: {{column: x, {options}}}") == expected


def test_recoding_text_to_numbers_must_cover_every_value():
    with pytest.raises(InputError, match=r"step 1 \(recode\).*'b'.*otherwise"):
        column_after(["a", "b"], "recode: {x: {a: 1}}")


def test_bands_include_their_lower_edge_in_the_columns_own_type():
    bands = column_after([24.0, 25, 44.9, 45, NAN, None], "bin: {x: [25, 45]}")
    assert bands == ["<25", "25 to <45", "25 to <45", ">=45", None, None]
    single = pl.Series([0.7], dtype=pl.Float32)
    assert column_after(single, "bin: {column: x, edges: [0.7], labels: [lo, hi]}") == ["hi"]


@pytest.mark.parametrize(
    ("column", "step", "expected"),
    [
        (["f", "m", None], "swap: x", ["m", "f", None]),
        (["f", "m", "x"], "swap: {x: [f, m]}", ["m", "f", "x"]),
        (["f", "f"], "swap: {x: [f, m]}", ["m", "m"]),
        ([True, False], "swap: x", [False, True]),
        ([0.0, 1.0, NAN], "swap: x", [1.0, 0.0, None]),
        ([1, 2, 3], "swap: {x: [3, 1]}", [3, 2, 1]),
        (pl.Series(["f", "m"], dtype=pl.Enum(["f", "m"])), "swap: x", ["m", "f"]),
    ],
)
def test_swap(column, step, expected):
    assert column_after(column, step) == expected


def test_a_swap_that_would_change_nothing_is_refused():
    with pytest.raises(InputError, match="neither 'F' nor 'M' occurs"):
        column_after(["f", "m"], "swap: {x: [F, M]}")
    with pytest.raises(InputError, match="name two values"):
        column_after(["f", "m", "x"], "swap: x")
    misspelt = run({"x": ["Female", "Male"]}, "[swap: {x: [Femal, Male]}]")
    assert "did you mean 'Female'" in misspelt.notes[0]


SQL_TABLE = {
    "a": [1, 3],
    "b": [2.0, NAN],
    "year": ["x", "it's"],
    "my col": [5, 6],
    "day": [date(2026, 1, 2), date(2025, 1, 2)],
}


@pytest.mark.parametrize(
    ("sql", "reads", "row_wise", "expected"),
    [
        ("a / 2", {"a"}, True, [0.5, 1.5]),
        ("b > 1", {"b"}, True, [True, None]),
        ('"my col" - `a`', {"my col", "a"}, True, [4, 3]),
        (
            "CASE WHEN year = 'it''s' THEN 'select' ELSE upper(year) END",
            {"year"},
            True,
            ["X", "select"],
        ),
        ("extract(year from day)", {"day"}, True, [2026, 2025]),
        ("day >= DATE '2026-01-01'", {"day"}, True, [True, False]),
        ("cast(a as double precision) + a::int", {"a"}, True, [2.0, 6.0]),
        ("a in (1, 2) and b is distinct from 1e3", {"a", "b"}, True, [True, False]),
        ("a - avg(a) over ()", {"a"}, False, [-1.0, 1.0]),
        ("rank() over (order by a desc)", {"a"}, False, [2, 1]),
        (
            "sum(a) over (order by day rows between unbounded preceding and current row)",
            {"a", "day"},
            False,
            [4, 3],
        ),
    ],
)
def test_derive(sql, reads, row_wise, expected):
    steps = [{"derive": {"z": sql}}]
    [step] = parse(steps)
    assert (step.reads, step.row_wise) == (reads, row_wise)
    assert rows(run(SQL_TABLE, steps))["z"] == expected


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt32, pl.UInt64])
def test_derive_does_not_wrap_narrow_or_unsigned_integers(dtype):
    table = pl.DataFrame({"a": [100], "b": [120]}).cast(dtype)
    world = run(table, "[derive: {z: (a - b) * b, a: a + b}]")
    schema = world.frame.collect_schema()
    assert (rows(world), schema["b"]) == ({"a": [220], "b": [120], "z": [-2400]}, dtype)
    assert schema["z"] == pl.Int64


def test_an_aggregate_without_a_window_is_told_the_remedy():
    with pytest.raises(InputError, match=r"'z', an aggregate needs OVER \(\)"):
        run(SQL_TABLE, "[derive: {z: a - avg(a)}]")


@pytest.mark.parametrize(
    "sql",
    [
        "(SELECT max(a) FROM read_csv('{file}'))",
        "a IN (FROM read_csv('{file}'))",
        "trim((FROM '{file}'))",
        "1) AS q FROM read_csv('{file}') WHERE (true",
        "a /* note */",
        "a; DROP TABLE self",
        "E'\\'' || a",
        "random()",
        "current_date",
        "unnest([1, 2])",
        "a AS b",
        "a, b",
        "a +",
        "",
    ],
)
def test_derive_takes_only_a_repeatable_expression(sql, tmp_path):
    (file := tmp_path / "other.csv").write_text("a\n1\n")
    with pytest.raises(ConfigError, match="the SQL of 'z'"):
        validate_steps([{"derive": {"z": sql.format(file=file)}}])


@pytest.mark.parametrize("sql", ["cast(year as int)", "year * day", "upper(a)", "aa"])
def test_sql_that_does_not_suit_the_data_names_the_step(sql):
    with pytest.raises(InputError, match=r"step 1 \(derive\)"):
        run(SQL_TABLE, [{"derive": {"z": sql}}])
