"""Groups that are known only as probabilities."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import fairpipe
from tests.support.applicants import PROBABILITIES, applicants, config, mentions, repeated
from tests.support.audits import span, statuses
from tests.support.publishing import verified

COLUMNS = [*PROBABILITIES["race"].values()]
AIR = {"parity": "positive_rate", "by": "race", "reference": "w", "direction": "below"}
GAP = AIR | {"max_gap": 0.1}


def audit(rows, *checks, **keys):
    return fairpipe.check(config(*checks, **{"probabilities": PROBABILITIES} | keys), rows)


def estimates(rows, outcome="p", weight=None):
    chances, values = rows[COLUMNS].to_numpy(), rows[outcome].to_numpy()
    weights = rows[weight].to_numpy() if weight else np.ones(rows.height)
    weighted = [np.average(values, weights=weights * each) for each in chances.T]
    return np.array(weighted), sm.WLS(values, chances, weights).fit(cov_type="HC3")


@pytest.mark.parametrize(
    ("statistic", "outcome", "weight"),
    [("positive_rate", "p", None), ("recall", "p", "w"), ("mean_score", "rate", "w")],
)
def test_both_estimates_agree_with_statsmodels(statistic, outcome, weight):
    rows, columns = applicants(), {"score": "rate", "weight": weight}
    (found,) = audit(rows, GAP | {"parity": statistic}, columns=columns).verdicts
    weighted, fit = estimates(rows.filter(y=1) if statistic == "recall" else rows, outcome, weight)
    table = found.tables["proxy_estimates"]
    assert table["group"].to_list() == ["a", "b", "w"]
    np.testing.assert_allclose(table["weighted", "linear"].transpose(), [weighted, fit.params])
    widths = (table["linear_high"] - table["linear_low"]) / np.ptp(fit.conf_int(), axis=1)
    assert widths.is_between(1, 1.3).all()


def test_only_what_both_say_settles_a_check():
    weighted, fit = estimates(rows := applicants())
    least, most = weighted[2] - weighted[0], fit.params[2] - fit.params[0]
    bounds = least - 0.01, (least + most) / 2, most + 0.01
    checks = [AIR | {"max_gap": round(bound, 3)} for bound in bounds]
    negated = f"not gap(positive_rate by race below 'w') > {bounds[1]:.3f}"
    result = audit(rows, *checks, negated)
    assert statuses(result) == ["fail", "inconclusive", "pass", "inconclusive"]
    assert [each.value for each in result.verdicts[:3]] == pytest.approx([most] * 3)
    assert span(result) == pytest.approx((least, most))
    assert f"the weighted one gives {least:.3f}" in result.verdicts[1].message
    low, high = span(sure := audit(rows, checks[2], confidence=0.95))
    assert statuses(sure) == ["inconclusive"]
    assert low < least < most < high


def test_certain_probabilities_give_the_true_groups_values():
    rows = applicants().with_columns((pl.col("g") == c[-1]).alias(c) for c in COLUMNS)
    formulas = [
        "ratio(recall by {}) >= 0.9",
        "given region == 'n': gap(mean(rate) by {}) <= 0.1",
        "change(gap(positive_rate by {}) from label) <= 0",
        {"no_worse": "positive_rate", "than": "label", "by": "{}"},
    ]
    found = [
        audit(
            rows,
            *(f.format(by) if isinstance(f, str) else f | {"by": by} for f in formulas),
            f"for each region: gap(accuracy by {by}) <= 0.01",
            transforms={"label": [{"use": {"prediction": "y"}}]},
        ).verdicts
        for by in ("race", "g")
    ]
    for guessed, known in zip(*found, strict=True):
        assert (guessed.status, guessed.witness) == (known.status, known.witness)
        assert guessed.value == pytest.approx(known.value)


def test_counts_are_repeated_rows():
    rows = applicants()
    counted = audit(rows, GAP, columns={"weight": "w"}, weights="counts", confidence=0.9)
    assert span(counted) == pytest.approx(span(audit(repeated(rows), GAP, confidence=0.9)))


def test_rows_without_probabilities_count_against_the_coverage():
    rows = applicants().with_columns(pl.when(pl.row_index() % 4 > 0).then(c) for c in COLUMNS)
    loose = GAP | {"max_gap": 0.9}
    found, strict = audit(rows, loose, loose | {"min_coverage": 0.8}).verdicts
    assert (found.status, found.coverage, strict.status) == ("pass", 0.75, "no_data")
    assert found.value == pytest.approx(audit(rows.drop_nulls(), loose).verdicts[0].value)


def test_probabilities_that_tell_nothing_clear_nobody():
    rows = applicants().with_columns(p_a=0.2, p_b=0.3, p_w=0.5)
    (found,) = audit(rows, GAP).verdicts
    assert (found.status, "collinear" in found.message) == ("inconclusive", True)


def test_a_group_without_any_probability_is_lacking():
    rows = applicants().with_columns(p_b=0.0, p_w=1 - pl.col("p_a"))
    assert statuses(audit(rows, GAP | {"max_gap": 0.9})) == ["no_data"]
    nobody = rows.with_columns(pl.lit(None, pl.Float64).alias(c) for c in COLUMNS)
    assert statuses(audit(nobody, GAP)) == ["no_data"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (pl.col(COLUMNS) * 100, r"'p_a' lies outside \[0, 1\] in \d+ rows"),
        (pl.col("p_b") * 0, "do not sum to 1"),
        (pl.when(pl.row_index() > 1).then("p_b"), "'p_b' is missing in 2 rows"),
        (pl.col("g").alias("p_b"), "'p_b' must hold numbers"),
    ],
)
def test_what_are_no_probabilities_is_refused(change, words):
    with pytest.raises(fairpipe.InputError, match=words):
        audit(applicants(100).with_columns(change), GAP)


@pytest.mark.parametrize(
    ("check", "keys"),
    [
        (GAP | {"control": "region"}, {}),
        (GAP | {"adjust": "income"}, {}),
        ({"parity": "recall", "by": ["race", "region"], "max_gap": 0.1}, {}),
        ({"parity": "recall", "by": "g", "control": "race", "max_gap": 0.1}, {}),
        ({"performance": "recall", "by": "race", "at_least": 0.5}, {}),
        ({"scan": "recall", "over": "race", "max_gap": 0.1}, {}),
        ({"monitor": "recall", "by": "race", "max_gap": 0.1}, {"time": "day", "output": "out"}),
        ("smd(mean(rate) by race) <= 1", {}),
        ("given race == 'a': recall >= 0.5", {}),
        (GAP, {"groups": ["race"]}),
        (GAP, {"prepare": [{"filter": "race != 'a'"}]}),
    ],
)
def test_no_row_has_a_value_of_it(check, keys):
    with pytest.raises(fairpipe.ConfigError, match="'race' is known only as probabilities"):
        audit(applicants(100), check, **keys)


@pytest.mark.slow
def test_a_run_verifies_and_says_nothing_of_a_few_people(tmp_path):
    few = (pl.row_index() < 2).cast(pl.Float64)
    rows = applicants().with_columns(pl.col(COLUMNS) * (1 - few), p_z=few)
    keys = {
        "probabilities": {"race": PROBABILITIES["race"] | {"z": "p_z"}},
        "output": str(tmp_path),
    }
    result = audit(rows, AIR | {"max_gap": 0}, GAP, **keys, features=["region"])
    assert "z" in result.verdicts[0].tables["proxy_estimates"]["group"]
    shared = result.shared()
    assert "z" not in shared.verdicts[0].tables["proxy_estimates"]["group"]
    assert shared.evidence_frame.filter(kind="group", key=["z"]).is_empty()
    run = fairpipe.publish(result)
    assert "report.html" in mentions(run, "weighted")
    found = verified(run)
    assert found["verified"]
    assert any("'c0'" in each and "needs the rows" in each for each in found["not_recomputed"])


def test_a_group_that_is_too_small_is_lacking():
    rows = applicants().with_columns(p_b=0.002 * pl.col("p_b"))
    rows = rows.with_columns(p_w=1 - pl.col("p_a") - pl.col("p_b"))
    checks = (GAP | {"max_gap": bound} for bound in (0.9, 0.2, 0))
    result = audit(rows, *checks, min_group_size=30)
    assert statuses(result) == ["no_data", "no_data", "fail"]
    assert "b is expected but is too small" in result.verdicts[0].message


def two_groups(low, high, recall, size=20_000):
    """A tenth are in b, by probabilities that are right, and either low or high."""
    random = np.random.default_rng(1)
    chance = np.where(random.random(size) < (0.1 - low) / (high - low), high, low)
    is_b, y = random.random(size) < chance, random.random(size) < 0.6
    said = random.random(size) < np.where(y, np.where(is_b, recall, 0.5), 0.2 * ~is_b)
    return pl.DataFrame({"is_b": is_b, "p_b": chance, "p_w": 1 - chance, "y": y, "p": said})


TWO = {"probabilities": {"race": {"b": "p_b", "w": "p_w"}}, "missing": "skip"}


@pytest.mark.parametrize("chances", [(0.01, 0.99), (0.03, 0.4)])
def test_labels_that_follow_the_decision_within_a_group_are_seen(chances):
    rows, check = two_groups(*chances, 0.2), GAP | {"parity": "recall", "max_gap": 1}
    cut = rows.with_columns(y=pl.when(~pl.col("is_b") | pl.col("p")).then("y"))
    found, unharmed = audit(cut, check, check | {"parity": "precision"}, **TWO).verdicts
    assert (found.status, unharmed.status) == ("no_data", "pass")
    assert "labels follow the decision" in found.message
    (accepted,) = audit(cut, check, **TWO, selective_labels="accept").verdicts
    assert (accepted.status, "labelled rows alone" in accepted.message) == ("pass", True)
    by_chance = pl.row_index() % 2 > 0
    halved = rows.with_columns(y=pl.when(~pl.col("is_b") | by_chance).then("y"))
    assert statuses(audit(halved, check, **TWO)) == ["pass"]


@pytest.mark.parametrize("confidence", [None, 0.95])
def test_a_linear_estimate_under_zero_still_fails_a_ratio(confidence):
    rows = two_groups(0.02, 0.7, 0).with_columns(p=pl.col("p") & (pl.col("p_b") < 0.5))
    reversed_ = AIR | {"reference": "b", "min_ratio": 0.8}
    result = audit(rows, AIR | {"min_ratio": 0.8}, reversed_, **TWO, confidence=confidence)
    found, against_b = result.verdicts
    assert found.tables["proxy_estimates"]["linear"][0] < 0
    assert (found.status, found.value, against_b.status) == ("fail", 0, "inconclusive")


def test_probabilities_that_tell_nothing_are_not_waived():
    rows = applicants().with_columns(**dict(zip(COLUMNS, (0.5, 0.3, 0.2), strict=True)))
    waiver = {"until": "2999-01-01", "reason": "known", "owner": "risk", "tolerate": 0.2}
    result = audit(rows, GAP | {"waiver": waiver})
    assert (statuses(result), result.passed) == (["inconclusive"], False)
