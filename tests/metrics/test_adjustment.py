"""Regression adjustment."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import fairpipe
from tests.support.applicants import applicants, audit, config, mentions, repeated, verdict
from tests.support.audits import span
from tests.support.publishing import verified

ADJUST = {"parity": "positive_rate", "by": "g", "reference": "w", "max_gap": 0.05}
ADJUST |= {"adjust": ["income", "region"]}
MODEL = "~ C(g, Treatment('w')) + income + region"
TERMS = [f"C(g, Treatment('w'))[T.{name}]" for name in "ab"]


def agrees(found, fit, frame, weights=None):
    table = found.tables["regression"]
    means = {g: np.average(fit.predict(frame.assign(g=g)), weights=weights) for g in "abw"}
    effects = [means[g] - means["w"] for g in "ab"]
    assert table["group"].to_list() == ["a", "b"]
    np.testing.assert_allclose(table["coefficient"], fit.params[TERMS], rtol=1e-6)
    np.testing.assert_allclose(table["std_error"], fit.bse[TERMS], rtol=2e-3)
    np.testing.assert_allclose(table["marginal_effect"], effects, rtol=1e-6)
    assert found.value == pytest.approx(max(map(abs, effects)))


def test_a_share_is_fitted_as_statsmodels_fits_it():
    rows = applicants()
    found, fit = verdict(rows, ADJUST), smf.logit("p" + MODEL, rows.to_pandas()).fit(disp=0)
    agrees(found, fit, rows.to_pandas())
    table = found.tables["regression"]
    np.testing.assert_allclose(table["low", "high"], np.exp(fit.conf_int().loc[TERMS]), rtol=1e-6)
    np.testing.assert_allclose(table["p"], fit.pvalues[TERMS], rtol=1e-5)
    assert (found.status, found.witness) == ("fail", "a against w")


def test_a_rate_among_some_rows_is_fitted_on_those():
    frame = (rows := applicants()).filter(y=1).to_pandas()
    fit = smf.logit("p" + MODEL, frame).fit(disp=0)
    agrees(verdict(rows, ADJUST | {"parity": "recall"}), fit, frame)


def test_a_real_outcome_is_fitted_by_least_squares():
    frame = (rows := applicants()).to_pandas()
    keys = {"task": "regression", "columns": {"prediction": "rate"}}
    found = verdict(rows, ADJUST | {"parity": "mean_prediction"}, **keys)
    agrees(found, smf.ols("rate" + MODEL, frame).fit(), frame)
    assert found.tables["regression"]["odds_ratio"].is_null().all()


def test_sampling_weights_get_robust_errors():
    frame = (rows := applicants()).to_pandas()
    model = smf.glm("p" + MODEL, frame, family=sm.families.Binomial(), var_weights=frame["w"])
    agrees(
        verdict(rows, ADJUST, columns={"weight": "w"}), model.fit(cov_type="HC0"), frame, frame["w"]
    )


def test_clusters_get_clustered_errors():
    frame = (rows := applicants()).to_pandas()
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": frame["branch"]}}
    fit = smf.logit("p" + MODEL, frame).fit(disp=0, **clustered)
    agrees(verdict(rows, ADJUST, columns={"cluster": "branch"}), fit, frame)


def test_counts_are_repeated_rows():
    rows = applicants()
    counted = audit(rows, ADJUST, columns={"weight": "w"}, weights="counts", confidence=0.9)
    plain = audit(repeated(rows), ADJUST, confidence=0.9)
    assert span(counted) == pytest.approx(span(plain))
    errors = (each.verdicts[0].tables["regression"]["std_error"] for each in (counted, plain))
    np.testing.assert_allclose(*errors)


def test_the_limits_of_an_effect_lie_just_outside_those_of_statsmodels():
    rows = applicants(20_000).filter(pl.col("g") != "b")
    effects = smf.logit("p" + MODEL, rows.to_pandas()).fit(disp=0).get_margeff(dummy=True)
    low, high = span(audit(rows, ADJUST, confidence=0.95))
    assert (low + high) / 2 == pytest.approx(-effects.margeff[0])
    assert 1 < (high - low) / (2 * 1.96 * effects.margeff_se[0]) < 1.1


def test_ratios_directions_restrictions_and_changes_use_the_same_fit():
    rows, term = applicants(), "(positive_rate by g below 'w' adjust (income, region))"
    result = audit(
        rows,
        ADJUST,
        f"ratio{term} >= 0.8",
        f"given y == 1: gap{term} <= 0.1",
        f"change(gap{term} from repaid) <= 0",
        transforms={"repaid": [{"filter": "y == 1"}]},
        confidence=0.9,
    )
    whole, ratio, given, change = result.verdicts
    (a,) = whole.tables["regression"].filter(group="a").to_dicts()
    assert ratio.value == pytest.approx(a["adjusted"] / (a["adjusted"] - a["marginal_effect"]))
    assert ratio.finding.bounds.low < ratio.value < ratio.finding.bounds.high < 1
    assert given.value == pytest.approx(verdict(rows.filter(y=1), ADJUST).value)
    assert change.value == pytest.approx(whole.value - given.value)


def test_rows_that_lack_a_value_stay_as_a_level():
    lacks = pl.col("branch") < 5
    rows = applicants().with_columns(pl.when(~lacks).then("income"), pl.when(w=1).then("region"))
    filled = rows.with_columns(pl.col("income").fill_null(0), pl.col("region").fill_null("?"))
    frame = filled.with_columns(lacks=lacks).to_pandas()
    agrees(verdict(rows, ADJUST), smf.logit(f"p{MODEL} + lacks", frame).fit(disp=0), frame)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (pl.col("g").str.to_uppercase(), "g is collinear"),
        (pl.col("g") == "b", "g is collinear"),
        ((pl.col("g") == "a") + pl.col("rate") / 1000, "g is collinear"),
        (pl.col("income") * 12 + 1, "x is collinear"),
        (pl.col("region") == "n", "x is collinear"),
        (pl.lit("same"), "the same in every row"),
        (pl.lit(None, pl.Float64), "x is empty"),
        (pl.col("p") * 10 + pl.col("branch") / 40, "separate the outcomes"),
        (pl.col("p") * (pl.col("branch") < 3) * pl.col("w"), "separate the outcomes"),
        ((pl.col("p") == 1) & (pl.col("branch") < 3), "all alike in a level of x"),
        (1 / (pl.col("branch") * 1.0), "infinite"),
    ],
)
def test_a_fit_that_does_not_exist_is_no_data(extra, words):
    check = ADJUST | {"adjust": ["income", "region", "x"], "max_gap": 0.9}
    found = verdict(applicants(1000).with_columns(x=extra), check)
    assert found.status == "no_data"
    assert words in found.message


def test_a_group_without_a_fit_keeps_the_check_from_passing_but_not_from_failing():
    rows = applicants()
    spoilt = pl.concat([rows, rows.filter(p=0, y=0).head(9).with_columns(g=pl.lit("z"))])
    checks = [ADJUST | {"max_gap": 0.9}, ADJUST | {"max_gap": 0.9, "parity": "recall"}, ADJUST]
    alike, empty, failed = audit(spoilt, *checks).verdicts
    assert [each.status for each in (alike, empty, failed)] == ["no_data", "no_data", "fail"]
    assert "z (its outcomes are all alike" in alike.message
    assert "z (its denominator is zero" in empty.message
    assert failed.tables["regression"].equals(verdict(rows, ADJUST).tables["regression"])


def test_numbers_in_a_text_file_stay_numbers(tmp_path):
    rows = applicants().with_columns((pl.col("income") * 1000).round())
    ornate = pl.col("income").map_elements(lambda x: f"{x:+,.2f}", pl.String)
    rows.with_columns(ornate).write_csv(tmp_path / "rows.csv")
    found = verdict(None, ADJUST, source=str(tmp_path / "rows.csv"))
    assert found.value == pytest.approx(verdict(rows, ADJUST).value)


@pytest.mark.parametrize(
    ("check", "words"),
    [
        (ADJUST | {"parity": "f_score"}, "a mean or a share of rows"),
        (ADJUST | {"control": "branch"}, "a check each"),
        (ADJUST | {"adjust": "g"}, "share a column"),
        (ADJUST | {"adjust": "id"}, "500 terms at most, and id has 600 levels"),
        (ADJUST | {"adjust": "wait"}, "numbers and text"),
        (ADJUST | {"by": "id", "reference": None}, "100 groups at most"),
        ("change(gap(recall by g adjust income) from previous) <= 0", "kept counts, not rows"),
    ],
)
def test_what_cannot_apply_is_refused(check, words):
    name = pl.format("row {}", pl.row_index())
    rows = applicants(600).with_columns(id=name, wait=pl.duration(days="branch"))
    with pytest.raises(fairpipe.FairpipeError, match=words):
        audit(rows, check, output="out")


def test_dates_enter_as_their_text_does():
    rows = applicants(600).with_columns(day=pl.col("branch").mod(3).cast(pl.Date))
    as_dates, as_text = (
        verdict(each, ADJUST | {"adjust": "day"}) for each in (rows, rows.cast({"day": pl.String}))
    )
    assert as_dates.value == pytest.approx(as_text.value)
    assert as_dates.value > 0


@pytest.mark.slow
def test_a_run_verifies_and_says_nothing_of_a_few_people(tmp_path):
    rows = applicants()
    few = pl.concat([rows.filter(p=1).head(2), rows.filter(p=0).head(2)])
    rows = pl.concat([rows, few.with_columns(g=pl.lit("Tiny"))])
    result = fairpipe.check(config(ADJUST, output=str(tmp_path), features=["region"]), rows)
    assert "Tiny" in result.verdicts[0].tables["regression"]["group"]
    run = fairpipe.publish(result)
    assert not mentions(run, "Tiny")
    assert result.shared().verdicts[0].tables["regression"]["group"].to_list() == ["a", "b"]
    found = verified(run)
    assert found["verified"]
    assert any("'c0'" in each and "needs the rows" in each for each in found["not_recomputed"])


@pytest.mark.parametrize(
    ("texts", "is_refused"),
    [
        ([*map(str, range(100, 130)), "refused"], True),
        ([f"${n},000" for n in range(5, 35)], True),
        ([f"{n}.5" for n in range(10, 40)], True),
        ([f"{n:05}" for n in range(30)], False),
        (["0", "1", "2", "3", "4+"], False),
    ],
    ids=["a stray word", "money", "decimals", "postcodes", "grades"],
)
def test_amounts_that_are_text_do_not_get_a_term_each(texts, is_refused):
    rows, check = applicants(), ADJUST | {"parity": "mean_score", "adjust": ["amount"]}
    rows = rows.with_columns(amount=np.resize(texts, rows.height))
    if is_refused:
        with pytest.raises(fairpipe.InputError, match="column amount a term"):
            verdict(rows, check, columns={"score": "rate"})
    else:
        assert verdict(rows, check, columns={"score": "rate"}).value > 0
