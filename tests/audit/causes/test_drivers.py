"""The split of a gap, and the levels that features are cut into."""

import json
import os
from datetime import timedelta

import polars as pl
import pytest

import fairpipe
from tests.support.causes import GAP, PHONED, WOMAN, applicants, audit, settings, shapley, table
from tests.support.publishing import verified
from tests.support.random_audits import replay
from tests.support.random_audits.features import draw, features_of

SEEDS = int(os.environ.get("FAIRPIPE_TEST_SEEDS", "6"))
P, Y, W, LUCK, ID = map(pl.col, ("p", "y", "w", "luck", "id"))
ONE = pl.lit(1)
FEATURES = ["channel", "region", "children"]


def unlike():
    """Few enough that some strata have one group only, and with missing values."""
    rows = applicants(PHONED, size=300)
    return rows.with_columns(
        children=pl.when(ID % 7 > 0).then(ID % 2 + (WOMAN & (LUCK > 0.5))),
        region=pl.when(WOMAN & (LUCK > 0.8)).then(pl.lit("W")).otherwise("region"),
    )


def drivers(result):
    return dict(table(result, "drivers").rows())


@pytest.mark.parametrize(
    ("statistic", "keys", "top", "bottom"),
    [
        ("positive_rate", {}, P, ONE),
        ("true_positive_rate", {}, P * Y, Y),
        ("f_score", {}, 2 * P * Y, P + Y),
        (
            "precision",
            {"columns": {"prediction": "p", "label": "y", "weight": "w"}},
            W * P * Y,
            W * P,
        ),
        (
            "positive_rate",
            {"columns": {"prediction": "p", "weight": "w"}, "weights": "counts"},
            W * P,
            W,
        ),
        ("positive_rate", {"columns": {"score": "luck"}, "threshold": "soft"}, LUCK, ONE),
        ("mean_prediction", {"columns": {"prediction": "luck"}, "task": "regression"}, LUCK, ONE),
    ],
)
def test_drivers_are_shapley_values_of_the_mix(statistic, keys, top, bottom):
    result = audit(unlike(), *FEATURES, checks=[GAP | {"parity": statistic}], **keys)
    assert drivers(result) == pytest.approx(shapley(unlike(), FEATURES, top, bottom), abs=1e-12)
    assert sum(drivers(result).values()) == pytest.approx(result.verdicts[0].value, abs=1e-12)


def test_the_compas_gap_splits_as_published(shared_data):
    want = json.loads((shared_data / "compas/explained.json").read_text())["decomposition"]
    rows = pl.read_csv(shared_data / "compas/compas.csv").filter(
        pl.col("days_b_screening_arrest").is_between(-30, 30),
        pl.col("race").is_in(["African-American", "Caucasian"]),
    )
    band = pl.sum_horizontal(pl.col("priors_count") >= edge for edge in (1, 2, 4, 8))
    keys = {"columns": {"score": "decile_score"}, "threshold": 5, "checks": [GAP | {"by": "race"}]}
    result = audit(rows.with_columns(priors_band=band), *want["features"], **keys)
    assert drivers(result) == pytest.approx(want["shapley"] | {None: want["rate"]}, abs=1e-9)
    assert "chiefly priors_band and age_cat, explains 14.5 points" in result.verdicts[0].why
    assert "does not justify it; among like cases it is 10.0 points" in result.verdicts[0].why


def test_with_control_they_sum_to_the_standardised_gap():
    result = audit(unlike(), "channel", "region", checks=[GAP | {"control": "y"}])
    assert sum(drivers(result).values()) == pytest.approx(result.verdicts[0].value, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [s for s in range(200) if "explanations" in features_of(s, only_naive=True)][:SEEDS]
)
def test_a_failed_parity_of_a_random_audit_has_drivers_that_sum_to_its_gap(
    seed, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    drawn = draw(seed, only_naive=True)
    case, checks = drawn.case(), {check["name"]: check for check in drawn.config["checks"]}
    result = replay.check(case["config"], case["nights"][0])
    for verdict in result.verdicts:
        check = checks.get(verdict.check, {})
        if verdict.status == "fail" and "parity" in check and not {"adjust", "max_smd"} & {*check}:
            assert verdict.why is not None, verdict.message
            if "max_gap" in check and verdict.value is not None:
                assert verdict.tables["drivers"]["contribution"].sum() == pytest.approx(
                    verdict.value
                )
    assert verified(fairpipe.publish(result))["differences"] == []


def test_they_are_about_the_witnesses_and_leave_out_the_groups_own_columns():
    check = GAP | {"by": ["sex", "channel"], "reference": ["M", "web"]}
    result = audit(applicants(PHONED), "channel", "region", checks=[check])
    assert "between (F, phone) and (M, web)" in result.verdicts[0].why
    assert drivers(result).keys() == {"region", None}


def test_only_a_failed_parity_of_a_rate_or_a_mean_is_explained():
    checks = [
        GAP | {"name": "passes", "max_gap": 0.9},
        GAP | {"name": "ranks", "parity": "auc"},
        {"name": "formula", "formula": "gap(positive_rate by sex) <= 0"},
    ]
    keys = {"columns": {"score": "luck", "label": "y"}, "threshold": 0.5, "checks": checks}
    verdicts = audit(applicants(), "channel", **keys).verdicts
    assert [(v.status, v.why) for v in verdicts] == [("pass", None), ("fail", None), ("fail", None)]


def test_an_id_explains_nothing():
    rows = applicants(PHONED).with_columns(case=pl.format("case {}", "id"))
    assert drivers(audit(rows, "case"))["case"] == pytest.approx(0)


def test_a_feature_that_gives_the_group_away_is_not_taken_for_an_explanation():
    rows = applicants(WOMAN).with_columns(title=WOMAN)
    assert audit(rows, "title").verdicts[0].why.startswith("Too few cases have a like one")


def test_features_that_cannot_all_be_crossed_are_named_and_still_searched():
    wide = {f"f{n}": (ID.hash(n) % 12).cast(pl.String) for n in range(4)}
    result = audit(applicants(PHONED).with_columns(**wide), *wide, "channel")
    assert drivers(result).keys() == {*wide, None}
    assert any("`drivers` leave out channel" in warning for warning in result.warnings)
    assert table(result, "segments")["formula"][0] == 'channel == "phone"'


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sorted", "ids come late"])
def test_first_rows_that_mislead_cost_a_second_read_and_no_explanation(kind):
    rows = applicants(WOMAN & (pl.col("income") > 80), size=300_000).sort("income")
    if kind == "ids come late":
        rows = rows.with_columns(pl.when(pl.col("income") > 30).then("income"))
    formula = table(audit(rows, "income", "channel"), "segments")["formula"][0]
    assert formula.startswith("income >= ")
    assert 72 <= float(formula.split()[2]) <= 85


@pytest.mark.parametrize(
    ("feature", "reason"),
    [("chanel", "did you mean 'channel'"), ("wait", "holds Duration"), ("tags", "holds List")],
)
def test_a_column_that_cannot_be_a_feature_is_refused(feature, reason):
    rows = applicants(size=100).with_columns(wait=timedelta(1), tags=[1])
    with pytest.raises(fairpipe.InputError, match=reason):
        fairpipe.check(settings(feature), rows)
