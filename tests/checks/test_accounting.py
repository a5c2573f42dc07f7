"""Coverage, labels that follow the decision, and checks that could not have failed."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import recall_score

import fairpipe
from fairpipe import ConfigError, InputError
from tests.support.nights import audit, config, decisions, statuses

row = pl.int_range(pl.len())
SCORED = {"columns": {"label": "y", "score": "score"}, "threshold": 0.5, "missing": "skip"}
OTHER = {"other": [{"use": {"score": "other"}}]}
RECALL = "gap(recall by g) <= 0.05"


def verdict(formula, rows, **keys):
    return audit(config(formula, **keys), data=rows).verdicts[0]


def holed():
    """Of 200 rows, 20 lack a group, 30 more a label, and 4 are in a group of their own."""
    return decisions(0).with_columns(
        g=pl.when(row >= 196).then(pl.lit("c")).when(row >= 20).then("g"),
        y=pl.when(~row.is_between(20, 49)).then("y"),
        x=pl.when(row % 2 == 0).then(row),
        n=pl.when(row < 20).then(10).otherwise(1),
    )


@pytest.mark.parametrize(
    ("formula", "keys", "share"),
    [
        ("positive_rate >= 0", {}, 1),
        ("accuracy >= 0", {}, 170 / 200),
        ("gap(positive_rate by g) >= 0", {}, 180 / 200),
        ("gap(accuracy by g) >= 0", {"min_group_size": 5}, 146 / 200),
        ("for each g: positive_rate >= 0 and mean(x) >= 0", {}, 90 / 200),
        ("given x >= 100: positive_rate >= 0", {}, 50 / 150),
        ('tv(x, g == "a", g == "b") >= 0', {}, (200 - 20 - 88) / 200),
        (
            "gap(positive_rate by g) >= 0",
            {"columns": {"prediction": "p", "weight": "n"}, "weights": "counts"},
            180 / 380,
        ),
    ],
)
def test_coverage_is_the_share_of_cases_that_a_check_could_use(formula, keys, share):
    assert verdict(formula, holed(), missing="skip", **keys).coverage == pytest.approx(share)


@pytest.mark.parametrize(
    ("formula", "share"),
    [
        ("gap(positive_rate by g control s) <= 1", 14 / 16),
        ("gap(recall by g control s) <= 1", 12 / 16),
        ("for each k: gap(positive_rate by g control s) <= 1", 12 / 16),
        ('given s != "w": gap(mean(p) by g control s) <= 1', 1),
    ],
)
def test_strata_that_one_group_has_to_itself_lower_the_coverage(formula, share):
    """Only a is in w. In v, b has no positive label, and is in another k than a."""
    shared = [(g, "u", k, 1) for g in "ab" for k in (1, 1, 1, 2, 2, 2)]
    rest = [("a", "v", 1, 1), ("b", "v", 2, 0), ("a", "w", 1, 1), ("a", "w", 2, 1)]
    rows = pl.DataFrame(shared + rest, ["g", "s", "k", "y"], orient="row").with_columns(p=row % 2)
    found = verdict(formula, rows, min_coverage=0.9)
    assert (found.coverage, found.status) == (share, "pass" if share == 1 else "no_data")


def test_min_coverage_stops_a_pass_and_leaves_a_failure():
    own = {"formula": "accuracy >= 0", "min_coverage": 0.5}
    settings = config("accuracy >= 0", "accuracy > 1", own, missing="skip", min_coverage=0.9)
    assert [*statuses(audit(settings, data=holed())).values()] == ["no_data", "fail", "pass"]


def test_a_published_run_says_where_the_cases_went(tmp_path):
    keys = {"missing": "skip", "min_group_size": 5, "min_coverage": 0.9}
    result = audit(config("gap(accuracy by g) >= 0", **keys), data=holed())
    assert result.tables["coverage"].rows() == [("c0", 200, 146, 20, 4, 30, 0)]
    run = fairpipe.publish(result, tmp_path)
    assert pl.read_ipc(run / "verdicts.arrow")["status", "coverage"].rows() == [("no_data", 0.73)]
    assert "Where the cases went" in (run / "report.html").read_text()


def loans(declined_share=0.002, is_reversed=False):
    random, size = np.random.default_rng(0), 8000
    is_b, repays = random.random(size) < 0.5, random.random(size) < 0.7
    score = random.normal(0.5 + 0.15 * repays - 0.2 * is_b, 0.15)
    is_seen = ((score >= 0.5) != is_reversed) | (random.random(size) < declined_share)
    columns = {"g": np.where(is_b, "b", "a"), "score": score, "truth": repays.astype(int)}
    rows = pl.DataFrame(columns | {"other": random.random(size), "seen": is_seen})
    return rows.with_columns(y=pl.when("seen").then("truth"))


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        (RECALL, {}),
        (RECALL, {"confidence": 0.95}),
        ("accuracy >= 0", {}),
        ("auc >= 0", {}),
        ("not recall < 0.5", {}),
        ("P(predicted | actual) >= 0", {}),
        ("count(actual and not predicted) <= 100", {}),
        ("given actual: gap(positive_rate by g) <= 0.05", {}),
        ("given y == 1: gap(positive_rate by g) <= 0.05", {}),
        ("given y is not missing: gap(positive_rate by g) <= 0.05", {}),
        ("for each y: gap(positive_rate by g) <= 0.05", {}),
        ("gap(positive_rate by g control y) <= 0.05", {}),
        ("gap(mean_score by g adjust y) <= 1", {}),
        ("gap(P(predicted | y == 1) by g) <= 0.05", {}),
        ("gap(P(predicted | y is not missing) by g) <= 0.05", {}),
        ("gap(mean(y) by g) <= 1", {}),
        ("given z > 0: positive_rate >= 0.9", {"prepare": [{"derive": {"z": "y * 2"}}]}),
        (f"after other: {RECALL}", {"transforms": OTHER}),
        (RECALL, {"prepare": OTHER["other"]}),
        ("ratio(positive_rate by g) >= 0.8", {"prepare": ["drop_missing"]}),
        ("after seen: positive_rate >= 0.9", {"transforms": {"seen": [{"drop_missing": "y"}]}}),
        ({"scan": "recall", "over": ["g"], "max_gap": 0.05}, {}),
    ],
)
def test_labels_that_follow_the_decision_give_no_data(formula, keys):
    found = verdict(formula, loans(), **SCORED | keys)
    assert (found.status, "labels follow the decision" in found.message) == ("no_data", True)


@pytest.mark.parametrize(
    ("formula", "status"),
    [("given late == 0: positive_rate >= 0.9", "no_data"), ("mean(score) >= 0", "pass")],
)
def test_what_the_label_is_made_from_follows_the_decision_too(formula, status):
    rows = loans().select("g", "score", late=1 - pl.col("y"))
    prepare = [{"derive": {"y": "CASE WHEN score >= 0.5 THEN 1 - late END"}}]
    assert verdict(formula, rows, prepare=prepare, **SCORED).status == status


@pytest.mark.parametrize("term", ["P(y is missing)", "count(y is missing and not predicted)"])
def test_the_rows_without_a_label_can_still_be_counted(term):
    assert verdict(f"{term} > 0", loans(), **SCORED).status == "pass"


def test_strata_of_accepted_labels_are_said_to_be_such():
    formula = "gap(positive_rate by g control y) <= 0.05"
    found = verdict(formula, loans(), selective_labels="accept", **SCORED)
    assert (found.status, "labelled rows alone" in found.message) == ("pass", True)


def test_either_decision_may_be_the_one_without_labels():
    rows = loans(0.5, is_reversed=True)
    assert verdict("recall >= 0", rows, **SCORED).status == "no_data"
    assert verdict("negative_predictive_value >= 0", rows, **SCORED).status == "pass"


@pytest.mark.parametrize("prepare", [[], ["drop_missing"]])
@pytest.mark.parametrize("term", ["precision", "P(actual | predicted)"])
def test_what_looks_only_at_the_labelled_decision_keeps_its_value(term, prepare):
    approved = loans().filter(pl.col("score") >= 0.5)
    found = verdict(f"{term} >= 0", loans(), prepare=prepare, **SCORED)
    assert found.value == pytest.approx(approved["truth"].mean())


def test_the_bounds_are_those_of_the_worst_labels():
    rows = loans()
    said = rows["score"] >= 0.5
    ends = (recall_score(rows["y"].fill_null(label), said) for label in (1, 0))
    message = verdict("recall >= 0", rows, **SCORED).message
    assert [*map(float, message.split("allow ")[1].split(" to "))] == pytest.approx([*ends], 1e-3)


def test_accepting_them_is_said_in_the_verdict_and_restores_the_statistics():
    refused, accepted = (
        audit(config("recall >= 0", selective_labels=how, **SCORED), data=loans())
        for how in ("refuse", "accept")
    )
    assert accepted.passed
    assert "labelled rows alone" in accepted.verdicts[0].message
    recalls = (
        r.statistics_frame.filter(statistic="true_positive_rate") for r in (refused, accepted)
    )
    assert [each["value"].null_count() for each in recalls] == [3, 0]


def two_models(unscored, champion_unscored=0):
    """The challenger is right wherever it has a score, and the champion on 9 rows of 10."""
    rows = pl.DataFrame({"y": np.arange(1000) % 2, "g": "a"})
    right = pl.col("y").cast(pl.Float64)
    other = pl.when(row % 10 == 0).then(1 - right).otherwise(right)
    return rows.with_columns(
        score=pl.when(row >= unscored).then(right),
        other=pl.when(row < 1000 - champion_unscored).then(other),
    )


@pytest.mark.parametrize(
    ("unscored", "status"), [((300,), "no_data"), ((200, 200), "no_data"), ((5,), "pass")]
)
def test_a_model_does_not_win_by_rows_that_only_one_scores(unscored, status):
    check = {"no_worse": "accuracy", "than": "other"}
    assert verdict(check, two_models(*unscored), transforms=OTHER, **SCORED).status == status


@pytest.mark.parametrize(
    "check",
    [
        {"parity": "demographic_parity", "by": "g", "max_gap": 5},
        {"no_worse": "accuracy", "than": "other", "margin": 2},
        {"scan": "accuracy", "over": ["g"], "max_gap": 5},
        "ratio(positive_rate by g) <= 1.25",
        "not gap(recall by g) > 5",
    ],
)
def test_a_bound_outside_a_shares_range_is_refused(check):
    with pytest.raises(ConfigError, match=r"write 5% as 0\.05"):
        verdict(check, two_models(0), transforms=OTHER, **SCORED)


@pytest.mark.parametrize(
    ("formula", "prepare"),
    [
        ('count(g == "A" and predicted) == 0', []),
        ('P(g != "a ") >= 1', []),
        ("positive_rate >= 0", [{"filter": 'g != "B"'}]),
    ],
)
def test_a_name_that_differs_by_case_or_spaces_is_refused(formula, prepare):
    with pytest.raises(InputError, match="only by case or spaces"):
        verdict(formula, decisions(0), prepare=prepare)


@pytest.mark.parametrize("threshold", [50, -1])
def test_a_threshold_beyond_every_score_gives_no_data(threshold):
    settings = config("gap(positive_rate by g) <= 0.1", "base_rate >= 0", "auc >= 0", **SCORED)
    result = audit(settings | {"threshold": threshold}, data=loans(1))
    assert [*statuses(result).values()] == ["no_data", "pass", "pass"]


def test_net_benefit_is_no_pass_where_nobody_is_treated():
    rows = decisions(0).with_columns(score=pl.col("p") / 2)
    found = verdict("gap(net_benefit by g) <= 0.1", rows, **SCORED | {"threshold": 0.9})
    assert (found.status, found.message[:20]) == ("no_data", "no score reaches the")


def test_drawing_with_replacement_earns_no_confidence():
    more = [{"sample": {"rows": 5000, "replace": True}}]
    formula, rows = "gap(positive_rate by g) <= 0.9", decisions(0, 20)
    assert verdict(formula, rows, prepare=more).status == "pass"
    assert verdict(formula, rows, prepare=more, confidence=0.95).status == "inconclusive"


def test_a_check_that_could_use_no_case_is_no_pass():
    rows = decisions(0).with_columns(x=pl.lit(None, pl.Float64))
    assert verdict("given x > 1: false", rows).status == "no_data"


def test_rows_that_only_one_model_scores_count_against_few_flips():
    found = verdict("flip_rate(other) <= 0.15", two_models(500), transforms=OTHER, **SCORED)
    assert found.status == "no_data"
