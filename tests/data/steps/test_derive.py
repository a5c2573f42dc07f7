"""Whole numbers, decimals and dates in `derive`."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

import fairpipe
from fairpipe import InputError
from tests.support.steps import rows, run

TABLE = pl.DataFrame(
    {
        "big": [5_000_000_000, 3],
        "huge": [2**62 + 1, 2**62 + 1],
        "n": [1, 7],
        "money": [Decimal("0.30"), None],
        "written": ["20 Sep 2026", "3 Oct 2026"],
        "iso": ["2026-03-01T09:00:00", "2026-03-01T15:00:00"],
        "midnight": ["2026-03-01 00:00:00", "NA"],
        "due": ["2026-03-01", "2026-03-01"],
        "zoned": ["2026-03-01T23:00:00-05:00", "2026-03-02T01:00:00Z"],
        "slashed": ["03/04/2026", "12/13/2026"],
        "name": ["b", "a"],
        "day": [date(2026, 9, 21), date(2026, 9, 21)],
        "utc": [datetime(2026, 3, 2, 2, tzinfo=UTC)] * 2,
    }
)


def derived(sql):
    return rows(run(TABLE, [{"derive": {"z": sql}}]))["z"]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("huge + n - 1", [2**62 + 1, 2**62 + 7]),
        ("n - -n * 2 + -(n + 1) % 4", [1, 21]),
        ("cast(n as tinyint) * cast(100 as tinyint)", [100, 700]),
        ("(n > 1) * 2000000000 * 2", [0, 4_000_000_000]),
        ("cast(big as double) * big", [2.5e19, 9]),
        ("n::double precision * 2", [2, 14]),
        ("pow(n, 3)", [1, 343]),
        ("n / 3000000.0", [1 / 3_000_000, 7 / 3_000_000]),
        ("n / 10.0", [0.1, 0.7]),
        ("money / 0.1", [3, None]),
        ("money * money", [Decimal("0.09"), None]),
        ("1 / 3.0 * n", [1 / 3, 1 / 3 * 7]),
        ("round(n / 3, 2)", [0.33, 2.33]),
        ("pow(2, 3) + count(*) over ()", [10, 10]),
        ("n in (-1, 3 + 4)", [False, True]),
        ("n / sum(n) over () + count(*) over ()", [2.125, 2.875]),
        ("sum(n) over (order by n rows between 1 preceding and current row)", [1, 8]),
        ("case when n > 1 then n * 2 else -n end + 1", [0, 15]),
        ("name || 'x' = 'ax' or name ~ '^z'", [False, True]),
        ("name > 'a'", [True, False]),
        ("written >= '2026-10-01'", [False, True]),
        ("written not between '2026-09-01' and '30 Sep 2026'", [False, True]),
        ("written in ('2026-10-03', '2026-10-04')", [False, True]),
        ("written < day", [True, False]),
        ("iso >= '2026-03-01 12:00:00'", [False, True]),
        ("iso >= '2026-03'", [True, True]),
        ("midnight > '2026-03-01'", [False, None]),
        ("midnight = due", [True, False]),
        ("zoned > utc", [True, False]),
        ("day > '2026-09-20' and utc > '2026-03-01'", [True, True]),
        ("rank() over (order by zoned)", [2, 1]),
        ("max(written) over ()", ["2026-10-03"] * 2),
        ("greatest(written, '2026-09-25')", ["2026-09-25", "2026-10-03"]),
        ("extract(month from cast(written as date))", [9, 10]),
        ("iso::date + interval '1 day' > date '2026-03-01'", [True, True]),
        ("date(written)", [date(2026, 9, 20), date(2026, 10, 3)]),
        ("timestamp(iso) > datetime(due)", [True, True]),
        ("try_cast(name as date)", [None, None]),
        ("date(slashed, '%m/%d/%Y')", [date(2026, 3, 4), date(2026, 12, 13)]),
        ("extract(hour from timestamp '2026-01-01 07:00:00+05')", [2, 2]),
    ],
)
def test_the_value_is_the_true_one(sql, expected):
    assert derived(sql) == expected


@pytest.mark.parametrize(
    ("sql", "remedy"),
    [
        ("big * big", "AS DOUBLE"),
        ("big * big / big > 0", "AS DOUBLE"),
        ("huge + huge", "AS DOUBLE"),
        ("pow(big, 3)", "AS DOUBLE"),
        ("sum(huge) over ()", "AS DOUBLE"),
        ("extract(month from cast(slashed as date))", "%m/%d/%Y"),
        ("try_cast(slashed as timestamp)", "%m/%d/%Y"),
        ("date(slashed)", "%m/%d/%Y"),
        ("slashed >= '2026-06-01'", "%m/%d/%Y"),
        ("day > '03/04/2026'", "%m/%d/%Y"),
        ("row_number() over (partition by n order by slashed desc)", "%m/%d/%Y"),
        ("name::date", "TRY_CAST"),
        ("zoned >= '2026-03-02'", "give both a zone"),
        ("zoned > iso", "give both a zone"),
    ],
)
def test_what_has_no_true_value_is_refused_with_the_remedy(sql, remedy):
    with pytest.raises(InputError, match=f"the SQL of 'z'.*{remedy}"):
        derived(sql)


@pytest.mark.slow
def test_the_longest_expression_is_computed():
    assert derived("n" + " + n * 2" * 249) == [499, 7 * 499]


def mean(sql, source, **config):
    config |= {"name": "derived", "source": source, "columns": {"prediction": "pred"}}
    config["checks"] = [{"name": "c", "formula": "mean(x) >= 0"}]
    return fairpipe.check(config | {"prepare": [{"derive": {"x": sql}}]}).verdicts[0].value


def test_an_overflow_in_a_late_row_ends_the_audit(tmp_path):
    table = pl.DataFrame({"a": [1] * 50_000 + [5_000_000_000], "pred": 1})
    table.write_parquet(tmp_path / "d.parquet")
    with pytest.raises(InputError, match=r"the SQL of 'x'.*AS DOUBLE\)$"):
        mean("a * a", tmp_path / "d.parquet")


def test_cached_counts_read_dates_as_a_full_run_does(tmp_path):
    (source := tmp_path / "days").mkdir()
    month, cached = "extract(month from cast(d as date))", {"output": str(tmp_path / "out")}
    full = cached | {"cache_megabytes": 0}
    for count, cell in enumerate(("2026-03-04", "04.05.2026", "Jul 6, 2026"), start=1):
        pl.DataFrame({"d": [cell], "pred": 1}).write_parquet(source / f"{count}.parquet")
        assert mean(month, source, **cached) == mean(month, source, **full) == 2 + count
    pl.DataFrame({"d": ["03/04/2026"], "pred": 1}).write_parquet(source / "4.parquet")
    for config in (cached, full):
        with pytest.raises(InputError, match="the day or the month"):
            mean(month, source, **config)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["b", "12", "a"])])
def test_categories_are_text(dtype):
    table = pl.DataFrame({"g": pl.Series(["b", "a", "12"], dtype=dtype)})
    made = {
        "upper": "UPPER(g)",
        "like": "g LIKE 'a%'",
        "less": "g < 'b'",
        "n": "TRY_CAST(g AS INT)",
    }
    assert rows(run(table.lazy(), [{"derive": made}])) == {
        "g": ["b", "a", "12"],
        "upper": ["B", "A", "12"],
        "like": [False, True, False],
        "less": [False, True, True],
        "n": [None, None, 12],
    }
