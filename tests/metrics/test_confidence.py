"""Intervals and `confidence`, through whole audits."""

import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fairpipe
from fairpipe.base.errors import InputError
from tests.support.audits import innermost, span

CONFIGS = Path(__file__).parents[2] / "configs"
COUNTED = {"columns": {"prediction": "said", "weight": "n"}, "weights": "counts"}


def table(*groups, names=("g",)):
    """From each group's keys, hits and total."""
    rows = [
        (*keys, said, n)
        for *keys, hits, total in groups
        for said, n in ((1, hits), (0, total - hits))
    ]
    return pl.DataFrame(rows, schema=[*names, "said", "n"], orient="row")


def audit(data, check, **settings):
    check = {"formula": check} if isinstance(check, str) else check
    return fairpipe.check({"name": "t", "checks": [{"name": "c", **check}], **settings}, data)


def audit_counts(data, check, **settings):
    return audit(data, check, **{**COUNTED, "confidence": 0.95, **settings})


def judge(data, check, **settings):
    return audit_counts(data, check, **settings).verdicts[0]


@pytest.fixture(scope="module")
def loans():
    return pl.read_csv(CONFIGS / "data" / "loans.csv")


def audit_loans(loans, formula, **settings):
    transforms = {
        "champion": [{"use": {"score": "champion_score"}}],
        "strict": [{"threshold": 0.6}],
        "older": [{"filter": "age > 25"}],
    }
    columns = {"label": "repaid", "score": "score"}
    settings = {"columns": columns, "threshold": 0.5, "transforms": transforms, **settings}
    return audit(loans, formula, confidence=0.95, **settings)


def judge_loans(loans, formula, **settings):
    return audit_loans(loans, formula, **settings).verdicts[0]


@pytest.mark.parametrize("threshold", [0.5, "soft"])
def test_every_defined_statistic_lies_in_its_interval(loans, threshold):
    columns = {"label": "repaid", "score": "score"}
    groups = ["sex", ["age", "region", "sex"]]
    rows = audit(
        loans, "true", columns=columns, threshold=threshold, groups=groups
    ).statistics_frame
    assert (rows["value"].is_null() == rows["ci_low"].is_null()).all()
    assert rows.select(pl.col("value").is_between("ci_low", "ci_high").all()).item()
    assert (rows["ci_low"] < rows["ci_high"]).all()


def test_one_person_gets_a_wide_interval_at_the_audits_confidence():
    (row,) = audit(table(("a", 0, 1)), "true", confidence=0.9, **COUNTED).statistics
    assert (row.ci_low, row.ci_high) == pytest.approx(
        stats.binomtest(0, 1).proportion_ci(0.9, "wilson")
    )


def test_regression_statistics_show_students_interval():
    x = np.random.default_rng(0).normal(1, 2, 50)
    settings = {"task": "regression", "columns": {"prediction": "x"}}
    (row,) = audit(pl.DataFrame({"x": x}), "true", **settings).statistics
    assert (row.ci_low, row.ci_high) == pytest.approx(stats.ttest_1samp(x, 0).confidence_interval())


def test_a_custom_statistic_is_resampled(loans, tmp_path, monkeypatch):
    source = "from fairpipe.statistics import FScore\n\nf2 = FScore(beta=2.0)\n"
    (tmp_path / "resampled_f2.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    result = audit_loans(loans, "f2 >= 0.7", statistics={"f2": "resampled_f2:f2"})

    def f2(said, true):
        return 5 * (said * true).sum(-1) / (4 * true.sum(-1) + said.sum(-1))

    rows = np.random.default_rng(0).integers(0, loans.height, (1000, loans.height))
    draws = f2((loans["score"] >= 0.5).to_numpy()[rows], loans["repaid"].to_numpy()[rows])
    assert span(result) == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.003)


@pytest.mark.parametrize(
    ("hits", "total", "status"),
    [(10, 10, "inconclusive"), (17, 17, "pass"), (4, 10, "fail"), (800, 1000, "inconclusive")],
)
def test_a_rate_is_judged_by_its_exact_interval(hits, total, status):
    result = audit_counts(table(("a", hits, total)), "positive_rate >= 0.8")
    assert result.status == status
    assert span(result) == pytest.approx(stats.binomtest(hits, total).proportion_ci())


def test_the_tests_of_one_check_share_its_error_rate():
    data = table(("a", 17, 17), ("b", 17, 17))
    assert judge(data, "for each g: positive_rate >= 0.8").status == "inconclusive"


@pytest.mark.parametrize(
    ("formula", "status"),
    [("gap(positive_rate by g) <= 0.1", "pass"), ("ratio(positive_rate by g) >= 0.95", "fail")],
)
def test_the_rows_that_an_inconclusive_verdict_asks_for_settle_it(formula, status):
    data = table(("a", 30, 100), ("b", 35, 100))
    asked = re.search(r"about ([\d,]+) more rows", judge(data, formula).message)
    growth = 1 + int(asked[1].replace(",", "")) / 200
    assert judge(data.with_columns(pl.col("n") * growth * 1.05), formula).status == status
    assert judge(data.with_columns(pl.col("n") * growth * 0.8), formula).status == "inconclusive"


def test_no_number_of_rows_settles_a_value_on_the_bound():
    assert "no likely number" in judge(table(("a", 80, 100)), "positive_rate >= 0.8").message


def test_very_many_open_tests_all_get_an_estimate():
    data = table(*((f"g{index:03}", 85, 100) for index in range(120)))
    notes = innermost(audit_counts(data, "for each g: P(predicted) > 0.8"))["reason"]
    searched, guessed = (int(re.sub(r"\D", "", note)) for note in (notes[0], notes[-1]))
    assert searched / 2 < guessed < searched * 2


@pytest.mark.parametrize(
    "term",
    [
        "P(predicted | age > 40)",
        "mean(income)",
        "f_score",
        "false_negative_false_positive_fraction",
        "auc",
        "flip_rate(strict)",
        'tv(predicted, sex == "Male", sex == "Female")',
        'tv(region, sex == "Male", sex == "Female")',
        'tv(age, sex == "Male", sex == "Female")',
        'gap(precision by region against "West")',
        "ratio(mean(income) by (sex, region))",
        "gap(auc by sex)",
        "change(auc(1) from champion)",
        "gap(auc(1) by sex)",
        'ratio(auc by region against "West")',
        "gap(flip_rate(strict) by sex)",
        "gap(gap(recall by sex) by region)",
        "gap(change(recall from strict) by sex)",
        "gap(recall by sex control part_time)",
        "gap(mean(income) by sex control region)",
        "change(precision from strict)",
        "change(ratio(recall by region) from champion)",
        'change(gap(f_score by region against "West") from champion)',
        "change(gap(recall by sex) from older)",
        "change(auc from champion)",
        "change(mean(income) from older)",
    ],
)
def test_every_kind_of_term_gets_bounds_around_its_value(loans, term):
    is_unbounded = "fraction" in term or ("income" in term and "ratio" not in term)
    test = f"{term} < 1000" if is_unbounded else f"{term} <= 1"
    for formula in test, f"given age < 65: {test}":
        result = audit_loans(loans, formula)
        (verdict,), (low, high) = result.verdicts, span(result)
        assert verdict.status == "pass"
        assert low <= verdict.value <= high
        assert 0 < high - low < (5 if "income" in term else 0.7)


def test_a_term_without_a_sound_interval_says_so(loans):
    verdict = judge_loans(loans, 'winf(age, sex == "Male", sex == "Female") <= 1')
    assert verdict.status == "inconclusive"
    assert "has no sound interval" in verdict.message


def test_a_gap_of_auc_is_narrower_than_the_groups_own_bounds_allow(loans):
    each = innermost(audit_loans(loans, "for each sex: auc <= 1"))
    result = audit_loans(loans, "gap(auc by sex) <= 1")
    gap = result.verdicts[0].value
    assert 0 < span(result)[1] - gap < 0.7 * (each["high"].max() - each["low"].min() - gap)


def test_a_mean_of_few_rows_is_inconclusive(loans):
    verdict = judge_loans(loans.head(20), "mean(income) < 1000")
    assert verdict.status == "inconclusive"
    assert "30 rows" in verdict.message


def test_the_mean_of_a_flag_is_judged_as_the_rate_that_it_is():
    result = audit_counts(table(("a", 1, 100)), "mean(said) <= 0.04")
    assert result.status == "inconclusive"
    assert span(result) == pytest.approx(stats.binomtest(1, 100).proportion_ci())


def test_counts_are_exact_at_any_confidence(loans):
    assert (
        judge_loans(loans, "count(true) == 4000 and gap(count(true) by sex) == 114").status
        == "pass"
    )


def test_a_change_in_one_group_is_paired_like_that_of_the_group_alone(loans):
    each = innermost(audit_loans(loans, "for each sex: change(recall from strict) > 0"))
    low, high = each["low", "high"].row(0)
    women = loans.filter(sex="Female")
    alone = audit_loans(women, {"formula": "change(recall from strict) > 0", "confidence": 0.975})
    assert (low, high) == pytest.approx(span(alone))
    assert high - low < 0.05


def test_an_undefined_group_can_fail_a_gap_but_never_pass_it():
    data = table(("a", 100, 1000), ("b", 500, 1000))
    expecting = {"expect_groups": {"g": ["a", "b", "c"]}}
    assert judge(data, "gap(positive_rate by g) <= 0.1", **expecting).status == "fail"
    assert judge(data, "gap(positive_rate by g) <= 0.9", **expecting).status == "no_data"


PARITY = {"parity": "positive_rate", "by": "g", "min_ratio": 0.8}
CONTROLLED = {**PARITY, "control": "s"}


def test_a_standardised_ratio_of_exactly_four_fifths_passes():
    cells = ("a", "x", 4, 30), ("b", "x", 1, 6), ("a", "y", 4, 7), ("b", "y", 50, 70)
    assert judge(table(*cells, names="gs"), CONTROLLED, confidence=None).status == "pass"


def test_one_stratum_gives_the_pooled_bounds():
    data = table(("a", "x", 30, 100), ("b", "x", 90, 200), names="gs")
    assert span(audit_counts(data, CONTROLLED)) == pytest.approx(span(audit_counts(data, PARITY)))


def test_a_stratum_of_one_group_is_left_out_with_a_warning():
    data = table(("a", "x", 5, 10), ("b", "x", 50, 100), ("b", "y", 0, 90), names="gs")
    result = audit(data, CONTROLLED, **COUNTED)
    assert result.verdicts[0].value == 1
    assert "90 rows" in str(result.warnings)


def test_a_group_that_lacks_a_stratum_hides_nothing_in_it():
    alike = [(group, "x", 5, 10) for group in "abc"]
    unfair = table(*alike, ("a", "y", 10, 100), ("b", "y", 90, 100), names="gs")
    assert judge(unfair, CONTROLLED, confidence=None).status == "fail"
    fair = table(*alike, ("a", "y", 50, 100), ("b", "y", 50, 100), names="gs")
    assert judge(fair, CONTROLLED, confidence=None).status == "no_data"


def test_a_stand_in_for_the_group_certifies_nothing():
    cells = ("a", "x", 50, 50), ("b", "y", 0, 50), ("a", "z", 1, 1), ("b", "z", 1, 1)
    assert judge(table(*cells, names="gs"), CONTROLLED, confidence=None).status == "no_data"


def test_a_tiny_group_at_the_extreme_hides_no_significant_difference():
    data = table(("a", 0, 2), ("b", 300, 1000), ("c", 500, 1000))
    assert "b and c differ by 9.1 standard deviations" in judge(data, PARITY).message


def test_groups_that_share_no_stratum_cannot_pass():
    data = table(("a", "x", 5, 10), ("b", "y", 5, 10), names="gs")
    assert judge(data, CONTROLLED).status == "no_data"


def test_control_refuses_a_term_that_cannot_be_standardised(loans):
    with pytest.raises(InputError, match="auc is no rate or mean"):
        judge_loans(loans, "gap(auc by sex control region) < 1")


def test_rows_without_a_group_give_the_best_and_worst_ratio():
    result = audit(table(("a", 45, 100), ("b", 50, 100), (None, 5, 15)), PARITY, **COUNTED)
    (row,) = result.verdicts[0].tables["unknown_groups"].to_dicts()
    assert result.status == "pass"
    assert (row["rows"], row["worst_ratio"]) == (15, pytest.approx((45 / 110) / (55 / 105)))
    assert 0.99 < row["best_ratio"] <= 1
    assert "0.781 at worst" in result.verdicts[0].message
    assert "could change the outcome" in str(result.warnings)


def test_soft_scores_with_whole_sums_are_not_taken_for_cases():
    """With all the rows that have no group, `a` would have the rate of `b`."""
    rows = pl.DataFrame({"g": [*"aaaabbbb", None, None, None, None]})
    rows = rows.with_columns(s=pl.Series([0.25] * 4 + [0.5] * 4 + [0.75] * 4))
    result = audit(rows, PARITY, columns={"score": "s"}, threshold="soft")
    tables = result.verdicts[0].tables
    assert tables["unknown_groups"]["best_ratio", "best_is_attained"].rows() == [(1, False)]
    assert tables["significance"]["fisher_p"].to_list() == [None]


def test_sampling_weights_get_no_exact_test():
    data = table(("a", 450, 1000), ("b", 500, 1000))
    (row,) = judge(data, PARITY, weights="sampling").tables["significance"].to_dicts()
    assert row["fisher_p"] is None
    assert row["z_p"] > 0.9


def test_the_tables_of_a_verdict_survive_pickling():
    data = table(("a", "x", 30, 100), ("b", "x", 90, 200), names="gs")
    verdict = judge(data, CONTROLLED)
    tables = pickle.loads(pickle.dumps(verdict)).tables  # noqa: S301
    assert set(tables) == {"significance", "adjusted", "strata"}
    assert all(tables[name].equals(verdict.tables[name]) for name in tables)
