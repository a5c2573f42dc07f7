"""`derive` takes no time for a number, and no code for one."""

from datetime import date

import polars as pl
import pytest

import fairpipe

DATES = pl.DataFrame({"born": [date(2001, 1, 1)], "day": [date(2026, 3, 24)], "p": [1]})


def value(sql, formula, data=None, **keys):
    checks = [{"name": "c", "formula": formula}]
    config = {"name": "n", "columns": {"prediction": "p"}, "prepare": [{"derive": {"z": sql}}]}
    return fairpipe.check(config | {"checks": checks} | keys, data).verdicts[0].value


@pytest.mark.parametrize(
    "sql",
    ["(day - born) / 365 >= 40", "day - born > p", "born > 2000", "CAST(day - born AS INT) > 9"],
)
def test_a_time_is_not_compared_with_a_number(sql):
    with pytest.raises(fairpipe.InputError, match="INTERVAL"):
        value(sql, "P(z) >= 0", DATES)


def test_a_length_of_time_is_compared_with_an_interval():
    assert value("day - born > INTERVAL '14610 days'", "P(z) >= 0", DATES) == 0


@pytest.mark.parametrize(
    "sql", ["COALESCE(k, 'unknown')", "'code ' || k", "MAX(p) OVER (PARTITION BY k)"]
)
def test_codes_that_are_equal_as_numbers_stay_apart(sql, tmp_path):
    (path := tmp_path / "d.csv").write_text("k,p\n1.1,1\n1.10,0\n")
    assert value(sql, "gap(positive_rate by z) >= 0", source=str(path)) == 1
