from datetime import UTC, date, datetime

import polars as pl
import pytest

from fairpipe.base.errors import InputError
from tests.support.sources import CLEAN, LATE, Wanted, opened, read

ANY = Wanted(names=frozenset("x"))
NUMBERS = Wanted(numbers=frozenset("x"))
TIMES = Wanted(times=frozenset("x"))


@pytest.fixture
def column(save):
    def values(cells, wanted=ANY, separator="\t", **options):
        path = save(f"x{separator}other\n" + "".join(f"{cell}{separator}a\n" for cell in cells))
        return read(path, wanted, **options)["x"].to_list()

    return values


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-2", ""], [1, -2, None]),
        (["1", "NA", "null", "NaN", "#N/A"], [1, None, None, None, None]),
        (["NA", "EU", "None"], ["NA", "EU", "None"]),
        (["NA", "NA"], ["NA", "NA"]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["yes", "No"], ["yes", "No"]),
        (["01", "1"], ["01", "1"]),
        (["1.0", "2"], [1.0, 2.0]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["1,234.5", "7"], [1234.5, 7.0]),
        (["1.234,5", "7"], [1234.5, 7.0]),
        (["1,234", "1,234,567"], [1234.0, 1234567.0]),
        (["1,23,456", "7"], [123456.0, 7.0]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1 234,5", "1'000"], [1234.5, 1000.0]),
        (["$1,200.50", "($3.00)", "−4 €"], [1200.5, -3.0, -4.0]),
        (["7.1%", "0"], [0.071, 0.0]),
        (["43", "30%"], ["43", "30%"]),
        (["1,2,3", "4"], ["1,2,3", "4"]),
    ],
)
def test_cells_are_read_as_a_person_would(column, cells, expected):
    assert typed(column(cells)) == typed(expected)


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("1", "1.5", [1.0, 1.5]),
        ("1", "NA", [1, None]),
        ("1", "01", ["1", "01"]),
        ("1", '"01"', ["1", "01"]),
        ("1.5", "01", ["1.5", "01"]),
        ("1", "Exempt", ["1", "Exempt"]),
        ("1", "0,5", [1.0, 0.5]),
        ("a", " a", ["a", "a"]),
        ("", "3", [None, 3]),
        ("", "a", [None, "a"]),
        ("NA", "3", [None, 3]),
        ("NA", "true", [None, True]),
        ("true", "NA", [True, None]),
        ("true", "maybe", ["true", "maybe"]),
        ("1,234", "0,5", [1.234, 0.5]),
    ],
)
def test_a_late_cell_counts_like_an_early_one(column, early, late, expected):
    assert typed(column([early] * LATE + [late])[-2:]) == typed(expected)


def test_a_json_number_that_changes_type_late_is_not_cut(save):
    assert read(save('{"x": 1}\n' * LATE + '{"x": 0.5}\n'), ANY)["x"][-1] == 0.5


def test_numbers_may_have_leading_zeros(column):
    assert column(["007", "1"], NUMBERS) == [7, 1]


@pytest.mark.parametrize(("cell", "separator"), [("1,234", "\t"), ("1.234", ";")])
def test_an_ambiguous_number_is_refused_until_the_mark_is_declared(column, cell, separator):
    with pytest.raises(InputError, match=f"'{cell}'.*`decimal: "):
        column([cell], NUMBERS, separator)
    found = {mark: column([cell], NUMBERS, separator, decimal=mark)[0] for mark in ".,"}
    assert found.pop(cell[1]) == 1.234
    assert list(found.values()) == [1234]


def test_another_column_settles_the_decimal_mark(save):
    assert read(save("x;y\n1.234;0,5\n"), Wanted(numbers=frozenset("xy"))).row(0) == (1234, 0.5)


def test_declared_markers_are_missing(column):
    assert column(["?", "1"], NUMBERS, missing="?") == [None, 1]
    assert column(["?", "a"], missing=["?"]) == [None, "a"]
    assert column(["-1.0", "2.5"], missing={"X": [-1]}) == [None, 2.5]
    assert column(["-1", "2"], missing={"other": [-1]}) == [-1, 2]
    assert column(["00", "0"], missing=["00"]) == [None, 0]


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime, pl.Datetime("us", "UTC")])
def test_a_declared_marker_is_missing_among_stored_times(tmp_path, dtype):
    times = pl.Series("x", [date(1900, 1, 1), date(2026, 1, 1)]).cast(dtype)
    times.to_frame().write_parquet(path := tmp_path / "a.parquet")
    assert read(path, TIMES, missing="1900-01-01")["x"].to_list() == [None, times[1]]


def test_a_number_that_contradicts_the_declared_mark_is_not_called_missing(column):
    with pytest.raises(InputError, match=r"""'0.5'; that does not fit `decimal: ","`"""):
        column(["0.5"], NUMBERS, decimal=",")


def test_a_column_can_be_kept_as_text(column):
    assert column(["1.10", "1.1"], text="x") == ["1.10", "1.1"]


def test_an_option_that_names_no_column_is_refused(column):
    with pytest.raises(InputError, match="did you mean 'other'"):
        column(["1"], missing={"others": ["?"]})


def test_all_columns_that_are_not_numbers_are_listed_at_once(save):
    with pytest.raises(InputError, match=r"(?s)2 problems.*'high'.*'low'"):
        read(save("a,b\n1,1\nhigh,low\n"), Wanted(numbers=frozenset("ab")))


NOON = datetime.fromisoformat("2026-03-24T14:30")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(
            (cell, date(2026, 3, 24))
            for cell in (
                *("2026-03-24", "2026/3/24", "20260324", "24.03.2026", "24.3.26", "24/03/2026"),
                *(
                    "3/24/2026",
                    "3/24/26",
                    "24-Mar-26",
                    "24 March 2026",
                    "Mar 24, 2026",
                    "24MAR2026",
                ),
            )
        ),
        *(
            (cell, NOON)
            for cell in (
                *("2026-03-24T14:30:00", "2026-03-24 14:30", "2026-03-24 14:30:00.000"),
                *("3/24/2026 2:30 PM", "24.03.2026 14:30:00", "46105.6041666667"),
            )
        ),
        *(
            (cell, NOON.replace(tzinfo=UTC))
            for cell in (
                *("2026-03-24T14:30:00Z", "2026-03-24 16:30:00+02", "2026-03-24T09:30:00-05:00"),
                *("2026-03-24 14:30:00 UTC", "1774362600", "1774362600000"),
            )
        ),
    ],
)
def test_times_are_read_in_their_usual_spellings(column, cell, expected):
    assert typed(column([cell, "", "NA"], TIMES)) == typed([expected, None, None])


def test_an_ambiguous_date_is_refused_until_its_format_is_declared(column):
    with pytest.raises(InputError, match=r"'03/04/2026'.*date_format: \"%d/%m/%Y\""):
        column(["03/04/2026"], TIMES)
    assert column(["03/04/2026"], TIMES, date_format="%d/%m/%Y") == [date(2026, 4, 3)]


def test_a_late_date_settles_the_order(column):
    assert column(["03/04/2026"] * LATE + ["03/24/2026"], TIMES)[0] == date(2026, 3, 4)


def test_a_late_time_of_day_is_kept(column):
    assert column(["2026-03-24"] * LATE + ["2026-03-24 14:30"], TIMES)[-1] == NOON


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-03-24", "2026-02-30"],
        ["2026-03-24", "soon"],
        ["24/03/2026", "03/24/2026"],
        ["2026-03-24T14:30:00Z", "2026-03-24T14:30:00"],
    ],
)
def test_a_time_that_does_not_fit_is_refused_with_its_line(column, cells):
    with pytest.raises(InputError, match=f"line 3: .*{cells[1]}"):
        column(cells, TIMES)


def test_an_error_that_is_not_the_sources_is_raised_again(save):
    error = pl.exceptions.ComputeError("a step failed")
    with pytest.raises(pl.exceptions.ComputeError) as caught:
        opened(save(CLEAN)).reconsider(error)
    assert caught.value is error
