"""The `scan` check, through whole audits."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import fairpipe
from fairpipe.base.errors import ConfigError, InputError
from tests.support.audits import audit

COLUMNS = list("abcdef")
PLANTED = (pl.col("a") == "w") & (pl.col("b") == "x") & (pl.col("c") == "y")
FORMULA = 'a == "w" and b == "x" and c == "y"'


def population(rows, inside, outside=0.3):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.choice(list("wxyz"), rows) for name in COLUMNS})
    rate = np.where(frame.select(PLANTED).to_series(), inside, outside)
    return frame.with_columns(said=rng.random(rows) < rate, true=rng.random(rows) < 0.5)


def scan(data, settings=None, **check):
    check = {"name": "c", "scan": "positive_rate", "over": COLUMNS, "max_gap": 0.05, **check}
    config = {"name": "t", "columns": {"prediction": "said", "label": "true"}, "checks": [check]}
    return fairpipe.check(config | (settings or {}), data).verdicts[0]


def test_a_planted_three_way_subgroup_is_found():
    data = population(60_000, 0.45)
    verdict = scan(data, depth=3)
    assert (verdict.status, verdict.witness) == ("fail", FORMULA)
    assert FORMULA in verdict.message
    (row,) = verdict.tables["subgroups"].to_dicts()
    inside, outside = data.filter(PLANTED)["said"], data.filter(~PLANTED)["said"]
    assert (row["rows"], row["value"]) == (len(inside), pytest.approx(inside.mean()))
    assert verdict.value == pytest.approx(inside.mean() - outside.mean())
    assert 0.05 < row["gap_at_least"] < verdict.value
    assert scan(data, depth=2).status == "pass"


def test_of_a_subgroup_and_its_complement_only_the_smaller_is_named():
    data = population(20_000, 0.7).with_columns(special=PLANTED)
    assert scan(data, over="special").tables["subgroups"]["formula"].to_list() == [
        "special == true"
    ]


def test_a_pass_says_how_large_a_gap_could_have_been_missed():
    verdict = scan(population(60_000, 0.3))
    assert verdict.status == "pass"
    assert "1,544 subgroups" in verdict.message
    assert "could have missed a gap of up to 0.13" in verdict.message
    assert "could have missed any gap" in scan(population(100, 0.3)).message


def test_counted_rows_give_the_findings_of_the_rows_themselves():
    data = population(20_000, 0.7)
    counted = data.group_by(data.columns).len("n")
    settings = {"columns": {"prediction": "said", "weight": "n"}, "weights": "counts"}
    assert scan(counted, settings).tables["subgroups"].equals(scan(data).tables["subgroups"])


@pytest.mark.parametrize("statistic", ["recall", "false_positive_rate", "f_score"])
def test_a_findings_formula_gives_its_value_when_pasted(statistic):
    data = population(40_000, 0.8)
    row = scan(data, scan=statistic).tables["subgroups"].row(0, named=True)
    check = {"name": "c", "formula": f"given {row['formula']}: {statistic} > 0"}
    assert row["formula"] == FORMULA
    assert scan(data, {"checks": [check]}).value == pytest.approx(row["value"])


def test_a_regression_is_scanned_for_its_errors():
    noise = np.random.default_rng(1).normal(size=20_000)
    data = population(20_000, 0.3).with_columns(true=0.0, said=PLANTED * 1.5 + pl.Series(noise))
    assert scan(data, {"task": "regression"}, scan="mean_error").witness == FORMULA


def test_a_multiclass_audit_is_scanned_for_accuracy_or_one_class():
    said = pl.when("said").then(pl.lit("A")).otherwise(pl.lit("B"))
    data = population(20_000, 0.7).with_columns(said=said, true=pl.lit("A"))
    task = {"task": "multiclass"}
    assert scan(data, task, scan="accuracy").witness == FORMULA
    assert scan(data, task, **{"class": "B"}).witness == FORMULA
    with pytest.raises(ConfigError, match="needs `class`"):
        scan(data, task)


def test_a_scan_with_nothing_to_compare_cannot_pass():
    data = population(100, 0.3)
    assert scan(data, {"min_group_size": 10**9}).status == "no_data"
    assert scan(data, {"min_group_size": 60}).status == "no_data"
    assert scan(data.with_columns(a=pl.lit("w")), over="a").status == "no_data"
    assert scan(data.with_columns(true=False), scan="recall").status == "no_data"


def test_a_scan_that_could_not_have_failed_is_inconclusive():
    few = pl.DataFrame({"a": list("wwxx"), "said": [1, 1, 0, 0], "true": [1, 0, 1, 0]})
    assert scan(few, over="a").status == "inconclusive"
    people = population(500, 0.3).with_columns(a=pl.int_range(500).cast(pl.String))
    assert scan(people, over="a").status == "inconclusive"


def test_a_subgroup_whose_rows_are_all_alike_is_found():
    data = pl.DataFrame({"a": ["w", "x"] * 200, "said": [3.0, 2.0] * 200, "true": 3.0})
    assert scan(data, {"task": "regression"}, scan="mean_error", over="a").status == "fail"


def test_too_many_subgroups_are_refused():
    data = population(3000, 0.3).with_columns(a=pl.int_range(3000).cast(pl.String))
    with pytest.raises(InputError, match=r"lower `depth`.*drop 'a'"):
        scan(data.with_columns(b="a"))


NUMBERS = np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(['say "no"', "", None, "é", "é"]),
        pl.Series(["b", "a", None]).cast(pl.Categorical),
        pl.Series([True, False, None]),
        pl.Series([0.1, 0.7, 0.7, float("inf")], dtype=pl.Float32),
        pl.Series([0] * 500 + list(range(30))),
        pl.Series([99] * 500 + list(range(30))),
        pl.Series([*NUMBERS, None, *[-float("inf")] * 80]),
        pl.Series(NUMBERS * 1e-9, dtype=pl.Float32),
        pl.Series(NUMBERS).cast(pl.Decimal(10, 2)),
        pl.Series([date(2026, 1, 1) + timedelta(days) for days in range(40)]),
        pl.Series([datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=h) for h in range(40)]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_each_condition_holds_for_the_rows_that_its_formula_keeps(column):
    rows = pl.concat([column] * (2_000 // len(column))).to_frame("a column").with_columns(true=True)
    named = set()
    for planted in subgroups_of(rows["a column"]):
        data = rows.with_columns(said=planted.fill_null(False))
        found = scan(data, over="a column").tables["subgroups"]
        terms = [
            f"given {text}: {term} >= 0"
            for text in found["formula"]
            for term in ("count(true)", "positive_rate")
        ]
        if terms:
            pasted = audit(data, *terms, columns={"prediction": "said"}).verdicts
            expected = [figure for row in found["rows", "value"].rows() for figure in row]
            assert [verdict.value for verdict in pasted] == pytest.approx(expected), terms
        named.update(found["formula"])
    assert named


def subgroups_of(column):
    """Those that a scan should try: a value or none; of many values, eighths and all up to one."""
    yield column.is_null()
    rank = column.rank("dense")
    if rank.max() <= 10:
        yield from (rank == each for each in range(1, rank.max() + 1))
        return
    known = rank.drop_nulls().sort()
    edges = sorted({min(known[len(known) * n // 8 - 1], rank.max() - 1) for n in range(1, 8)})
    yield from (rank <= edge for edge in edges)
    yield from ((rank > low) & (rank <= high) for low, high in pairwise(edges))


def test_a_column_without_values_gives_nothing_to_scan():
    assert scan(population(100, 0.3).with_columns(a=None), over="a").status == "no_data"
