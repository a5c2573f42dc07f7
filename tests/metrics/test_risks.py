"""The measures of scores as risks."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import logit
from sklearn.metrics import brier_score_loss, confusion_matrix

import fairpipe
from tests.support.audits import innermost, span, statuses
from tests.support.patients import audit, config, patients
from tests.support.publishing import verified

NAMES = [
    "mean_score",
    "brier_score",
    "oe_ratio",
    "net_benefit",
    "calibration_slope",
    "calibration_intercept",
]
TESTS = [f"{name} >= 0" for name in NAMES]


def expected(rows, weight=None):
    risk, y = rows["risk"].to_numpy(), rows["y"].to_numpy()
    w = np.ones(len(y)) if weight is None else rows[weight].to_numpy()
    _, false, _, true = confusion_matrix(y, risk >= 0.2, sample_weight=w, normalize="all").ravel()
    options = {"family": sm.families.Binomial(), "freq_weights": w}
    return [
        np.average(risk, weights=w),
        brier_score_loss(y, risk, sample_weight=w),
        (w @ y) / (w @ risk),
        true - false * 0.2 / 0.8,
        sm.GLM(y, sm.add_constant(logit(risk)), **options).fit().params[1],
        sm.GLM(y, np.ones(len(y)), offset=logit(risk), **options).fit().params[0],
    ]


def values(result):
    return [verdict.value for verdict in result.verdicts]


@pytest.mark.parametrize("weights", [None, "sampling", "counts"])
def test_they_agree_with_statsmodels_and_scikit_learn(weights):
    rows, weight = patients(), weights and "w"
    keys = {"columns": {"weight": "w"}, "weights": weights} if weights else {}
    gaps = [f"gap({name} by g) >= 0" for name in NAMES]
    a, b = (np.array(expected(rows.filter(g=g), weight)) for g in "ab")
    found = values(audit(rows, *TESTS, *gaps, **keys))
    assert found == pytest.approx([*expected(rows, weight), *abs(a - b)], rel=1e-6)


def test_counts_give_the_limits_of_the_repeated_rows():
    rows = patients()
    repeated = rows[np.repeat(np.arange(rows.height), rows["w"])]
    counted = audit(rows, *TESTS, columns={"weight": "w"}, weights="counts", confidence=0.9)
    found = (
        innermost(r)["low", "high"] for r in (counted, audit(repeated, *TESTS, confidence=0.9))
    )
    np.testing.assert_allclose(*found, rtol=1e-6)


def test_the_slopes_limits_lie_just_outside_those_of_statsmodels():
    rows = patients(20_000)
    x = sm.add_constant(logit(rows["risk"].to_numpy()))
    low, high = sm.Logit(rows["y"].to_numpy(), x).fit(disp=0, cov_type="HC0").conf_int()[1]
    found = span(audit(rows, "calibration_slope >= 0", confidence=0.95))
    assert (found[0] + found[1]) / 2 == pytest.approx((low + high) / 2)
    assert 1 < (found[1] - found[0]) / (high - low) < 1.1


def test_no_event_yet_is_no_proof_that_the_risks_are_too_high():
    rows = pl.DataFrame({"risk": np.linspace(0.001, 0.003, 500), "y": 0})
    assert (
        statuses(audit(rows, "oe_ratio <= 0.9", "brier_score <= 0.001", confidence=0.95))
        == ["inconclusive"] * 2
    )


def test_scores_on_another_scale_have_only_a_mean():
    rows = patients().with_columns(pl.col("risk") * pl.when(g="b").then(10).otherwise(1))
    result = audit(
        rows, *TESTS, "gap(brier_score by g control w) <= 1", "for each g: oe_ratio >= 0"
    )
    assert statuses(result) == ["pass"] + ["no_data"] * 7
    assert all("outside [0, 1]" in verdict.message for verdict in result.verdicts[1:])


def test_certain_scores_add_nothing_if_they_come_true():
    rows = patients().select("risk", "y")
    right, wrong = ({"risk": [0.0, 1.0], "y": y} for y in ([0, 1], [1, 1]))
    found = audit(pl.concat([rows, pl.DataFrame(right)]), *TESTS[4:])
    assert values(found) == pytest.approx(expected(rows)[4:])
    for verdict in audit(pl.concat([rows, pl.DataFrame(wrong)]), *TESTS[4:]).verdicts:
        assert (verdict.status, "exactly 0 or 1" in verdict.message) == ("no_data", True)


@pytest.mark.parametrize(
    ("risk", "y"),
    [
        ([0.1, 0.3, 0.6, 0.7], [0, 0, 1, 1]),
        ([0.1, 0.3, 0.3, 0.7], [1, 1, 0, 0]),
        ([0.3, 0.3, 0.3, 0.3], [0, 1, 0, 1]),
        ([0.1, 0.3, 0.6, 0.7], [0, 0, 0, 0]),
    ],
)
def test_no_slope_is_given_where_none_fits_best(risk, y):
    (verdict,) = audit(pl.DataFrame({"risk": risk, "y": y}), "calibration_slope >= 0").verdicts
    assert (verdict.status, "both classes" in verdict.message) == ("no_data", True)


def test_risks_that_are_far_off_still_fit():
    rows = patients().with_columns(pl.col("risk") ** 12)
    y, x = rows["y"].to_numpy(), logit(rows["risk"].to_numpy())
    slope, intercept = values(audit(rows, *TESTS[4:]))
    assert slope == pytest.approx(sm.Logit(y, sm.add_constant(x)).fit(disp=0).params[1])
    assert (1 / (1 + np.exp(-x - intercept))).sum() == pytest.approx(y.sum())


@pytest.mark.parametrize(
    ("formula", "keys", "words"),
    [
        ("net_benefit >= 0", {"threshold": "soft"}, "one `threshold` on a risk"),
        ("net_benefit >= 0", {"threshold": 1}, "under 1"),
        ("brier_score(0) <= 1", {}, "takes no class"),
        ("change(calibration_slope from previous) <= 1", {"output": "o"}, "kept counts, not rows"),
        ({"scan": "oe_ratio", "over": "g", "max_gap": 0.1}, {}, "no share of rows"),
    ],
)
def test_what_cannot_apply_is_refused(formula, keys, words):
    with pytest.raises(fairpipe.FairpipeError, match=words):
        audit(patients(200), formula, **keys)


@pytest.mark.parametrize("name", NAMES)
def test_a_change_on_the_same_rows_has_narrow_paired_limits(name):
    rows = patients().with_columns(old=pl.col("risk") ** 1.05)
    keys = {"transforms": {"old": [{"use": {"score": "old"}}]}, "confidence": 0.95}
    formulas = f"change({name} from old) <= 0", f"change(gap({name} by g) from old) <= 0"
    result = audit(rows, *formulas, f"{name} >= 0", **keys)
    (low, high), _, (least, most) = innermost(result)["low", "high"].rows()
    change = np.subtract(expected(rows), expected(rows.with_columns(risk="old")))[NAMES.index(name)]
    assert result.verdicts[0].value == pytest.approx(change)
    assert low < change < high
    assert high - low < most - least


def test_a_configs_own_statistic_or_definition_wins():
    own = {"brier_score": "fairpipe.statistics:PositiveRate"}
    rows, parity = patients(), {"by": "g", "max_gap": 0.5}
    result = audit(
        rows,
        *["brier_score >= 0", "oe_ratio", {"parity": "brier_score", **parity}],
        *["positive_rate >= 0", "positive_rate >= 0", {"parity": "positive_rate", **parity}],
        statistics=own,
        definitions={"oe_ratio": "brier_score >= 0"},
    )
    assert values(result)[:3] == values(result)[3:]


@pytest.mark.slow
def test_a_run_verifies_and_says_nothing_of_a_few_people(tmp_path):
    few = pl.DataFrame({"g": "Tiny", "risk": [0.123456, 0.3, 0.4], "y": [1, 0, 1], "w": 1})
    checks = [f"gap({name} by g) <= 1" for name in NAMES]
    checks += [f"for each g: {each}" for each in TESTS]
    keys = config(*checks, output=str(tmp_path), confidence=0.9)
    run = fairpipe.publish(
        fairpipe.check(keys, pl.concat([patients(), few], how="vertical_relaxed"))
    )
    assert not [path for path in run.rglob("*") if path.is_file() and b"Tiny" in path.read_bytes()]
    found = verified(run)
    assert found["verified"]
    assert {"check 'c1'", "check 'c2'", "check 'c3'"} <= set(found["confirmed"])
    assert any("'c4'" in each and "needs the rows" in each for each in found["not_recomputed"])


def test_a_score_that_is_no_risk_voids_the_other_groups_under_given_too():
    rows = patients(400)
    stray = pl.concat([rows, rows.head(1).with_columns(g=pl.lit("b"), risk=1.5)])
    names = "oe_ratio", "brier_score", "net_benefit", "calibration_slope", "calibration_intercept"
    checks = [f"given g == 'a': {name} >= -9" for name in names]
    assert {each.status for each in audit(stray, *checks).verdicts} == {"no_data"}
    assert audit(stray, *checks, prepare=[{"filter": "risk <= 1"}]).passed


def test_one_score_for_everybody_ranks_no_better_than_chance_under_any_weights():
    for size in range(3000, 3010):
        rows = patients(size).with_columns(risk=0.3, w=pl.col("risk") + 0.1)
        (found,) = audit(rows, "auc > 0.5", columns={"weight": "w"}).verdicts
        assert (found.status, found.value) == ("fail", 0.5)
