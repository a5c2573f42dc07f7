import json
import pickle

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source

import fairpipe
from tests.support.audits import audit, settings, statuses

TABLE = {
    "y": [1, 0, 1, 0, 1, 0, 1, 1],
    "p": [1, 0, 1, 1, 0, 0, 1, 0],
    "g": ["a", "a", "a", "a", "b", "b", "b", "b"],
    "h": ["x", "y", "x", "y", "x", "y", "x", "x"],
    "s": [0.9, 0.2, 0.8, 0.7, 0.4, 0.1, 0.6, 0.3],
}
SCORED = {"columns": {"label": "y", "score": "s"}, "threshold": 0.5}


def test_a_failure_names_its_witness_with_counts():
    (verdict,) = audit(TABLE, "gap(positive_rate by g) <= 0.1").verdicts
    assert verdict.witness == "b against a"
    assert "b has 0.25 (1 of 4), a has 0.75 (3 of 4)" in verdict.message


def test_the_witness_of_for_each_is_the_worst_group():
    (verdict,) = audit(TABLE, "for each g: accuracy >= 0.9").verdicts
    assert (verdict.witness, verdict.value) == ("g = b", None)
    assert "fails in 2 of 2 groups" in verdict.message


def test_a_value_is_never_rounded_onto_its_bound():
    table = {"y": [1, 1], "p": [1, 0], "w": [799_999, 200_001]}
    columns = {"label": "y", "prediction": "p", "weight": "w"}
    (verdict,) = audit(table, "recall >= 0.8", columns=columns).verdicts
    assert "0.799999" in verdict.message


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_a_sum_tells_nothing_apart(seed):
    """Both groups hold the same scores, and another threshold changes none of them."""
    random = np.random.default_rng(seed)
    scores = random.random(999)
    table = {"s": [*scores, *random.permutation(scores)], "g": [*"a" * 999, *"b" * 999]}
    table["y"] = random.integers(0, 2, 2 * 999)
    terms = "brier_score", "calibration_error", "gap(brier_score by g)", "gap(mean(s) by g)"
    formulas = [f"change({term} from strict) < 0" for term in terms]
    formulas += ["gap(mean(s) by g) > 0", "ratio(mean(s) by g) < 1"]
    result = audit(table, *formulas, transforms={"strict": [{"threshold": 0.7}]}, **SCORED)
    assert [verdict.value for verdict in result.verdicts] == [0, 0, 0, 0, 0, 1]
    assert {*statuses(result)} == {"fail"}


def test_a_gap_just_beyond_rounding_stays():
    table = TABLE | {"s": [0.5] * 4 + [0.5 + 1e-11] * 4}
    (verdict,) = audit(table, "gap(mean(s) by g) <= 0", **SCORED).verdicts
    assert (verdict.status, verdict.value) == ("fail", pytest.approx(1e-11, rel=1e-3, abs=0))


def test_a_warning_check_is_reported_but_does_not_fail_the_audit():
    checks = [{"name": "soft", "formula": "accuracy > 0.9", "severity": "warn"}]
    result = audit(TABLE, checks=checks)
    assert (result.status, result.passed) == ("fail", True)
    result.raise_for_status()


def test_fail_on_chooses_the_statuses_that_count():
    formula = 'given g == "c": accuracy > 0'
    assert audit(TABLE, formula, fail_on=["fail"]).passed
    with pytest.raises(fairpipe.ViolationsError, match="no_data") as raised:
        audit(TABLE, formula).raise_for_status()
    assert pickle.loads(pickle.dumps(raised.value)).result.status == "no_data"  # noqa: S301


def test_a_transformation_inside_for_each_sees_one_group_at_a_time():
    transforms = {"best": [{"threshold": {"top": 1}}], "second": [{"threshold": {"top": 2}}]}
    result = audit(
        TABLE,
        "for each g: after best: count(predicted) == 1",
        "after best: for each g: count(predicted) == 1",
        "for each g: after second: for each h: after best: count(predicted) == 1",
        transforms=transforms,
        **SCORED,
    )
    assert statuses(result) == ["pass", "fail", "pass"]


def test_statistics_cover_the_worlds_that_transformations_alone_reach():
    transforms = {"a": [{"threshold": 0.3}], "b": [{"filter": "s > 0.1"}], "c": [{"threshold": 1}]}
    formulas = "after a: after b: accuracy > 0", 'given g == "a": after c: accuracy > 0'
    result = audit(TABLE, *formulas, transforms=transforms, groups=["g"], **SCORED)
    assert {row.world for row in result.statistics} == {"", "a", "a/b"}


def test_each_file_of_a_relation_is_a_world_and_an_empty_one_does_not_pass(tmp_path):
    (tmp_path / "north.csv").write_text("y,p\n1,1\n0,0\n")
    (tmp_path / "south.csv").write_text("y,p\n1,0\n0,0\n")
    relations = {"regions": {"sources": str(tmp_path / "*.csv")}}
    formulas = [f"{word} regions: accuracy >= 0.9" for word in ("known", "possible")]
    result = audit(TABLE, *formulas, relations=relations)
    assert statuses(result) == ["fail", "pass"]
    assert "south.csv" in result.verdicts[0].witness
    (tmp_path / "south.csv").write_text("y,p\n")
    assert statuses(audit(TABLE, *formulas, relations=relations)) == ["no_data", "pass"]


def test_within_keeps_the_near_worlds_and_says_how_it_knows():
    transforms = {
        "nudged": [{"derive": {"s": "s + 0.05"}}],
        "thinned": [{"filter": "s != 0.4"}],
        "shifted": [{"derive": {"s": "s - 5"}}],
    }
    within = {"epsilon": 0.25, "columns": ["s"]}
    relations = {"near": {"worlds": list(transforms), "within": within}}
    formula = "known near: positive_rate > 0"
    (verdict,) = audit(
        TABLE, formula, transforms=transforms, relations=relations, **SCORED
    ).verdicts
    assert verdict.status == "pass"
    assert "nudged (no row moved further than 0.05)" in verdict.message
    assert "thinned (the exact distance is 0.2)" in verdict.message
    assert "Too far: after shifted (the exact distance is 5)" in verdict.message


def test_a_group_that_a_filter_removes_is_named():
    table = {**TABLE, "g": ["a", "a", "a", "c", "b", "b", "b", "b"]}
    transforms = {"some": [{"filter": "s != 0.7"}]}
    result = audit(table, "after some: gap(accuracy by g) <= 0.9", transforms=transforms)
    assert result.warnings == ["after some: by g, not compared, having no rows left: c"]


def test_a_misspelt_name_in_a_filter_or_a_class_is_pointed_out():
    table = {"y": ["hire", "pass"], "p": ["hire", "pass"], "g": ["north", "south"]}
    prepare = [{"filter": 'g != "nort"'}]
    result = audit(table, 'recall("pas") >= 0.5', positive="hire", prepare=prepare)
    assert statuses(result) == ["no_data"]
    assert ["'north'" in text or "'pass'" in text for text in result.warnings] == [True, True]


def test_the_papers_recall_is_undefined_where_only_the_approved_have_labels():
    table = {"y": [1, 0, None], "p": [1, 1, 0]}
    formulas = "P(predicted | actual) >= 0.9", "P(actual | predicted) == 1/2"
    assert statuses(audit(table, *formulas, missing="skip")) == ["no_data", "pass"]


@pytest.mark.parametrize(
    ("keys", "formula", "limit"),
    [
        ({"limits": {"max_groups": 3}}, "gap(accuracy by s) <= 1", "limits.max_groups"),
        ({"limits": {"max_tests": 5}}, "for each s: accuracy >= 0", "limits.max_tests"),
        (
            {"task": "multiclass", "columns": {"prediction": "s"}, "limits": {"max_classes": 3}},
            "count(true) > 0",
            "task: regression",
        ),
        (
            {
                "transforms": {"half": [{"sample": {"share": 0.5}}]},
                "relations": {"r": {"worlds": ["half"], "repeats": 10**9}},
            },
            "known r: known r: accuracy >= 0",
            "limits.max_worlds",
        ),
    ],
)
def test_past_a_limit_the_audit_is_refused(keys, formula, limit):
    with pytest.raises(fairpipe.InputError, match=limit):
        audit(TABLE, formula, **keys)


def test_two_hundred_checks_read_the_rows_once():
    random = np.random.default_rng(0)
    table = pl.DataFrame({name: random.integers(0, 2, 500) for name in "ypg"}).with_row_index("x")
    reads = []

    def batches(columns, predicate, most_rows, batch_size):
        reads.append(most_rows)
        yield table.select(columns or table.columns).head(most_rows or table.height)

    formulas = [f"given x >= {bound}: count(true) == {500 - bound}" for bound in range(200)]
    source = register_io_source(batches, schema=table.schema)
    assert fairpipe.check(settings(*formulas, groups=["g"]), source).status == "pass"
    assert reads.count(None) == 1


def test_a_custom_statistic_is_reported_and_judged(tmp_path):
    (tmp_path / "costs.py").write_text(
        "from fairpipe.statistics import LinearFractionalStatistic\n"
        "class Cost(LinearFractionalStatistic):\n"
        "    def num_intercept(self, label): return 5 * label\n"
        "    def num_slope(self, label): return 1 - 6 * label\n"
        "    def denom_intercept(self, label): return 1.0\n"
        "    def denom_slope(self, label): return 0.0\n"
    )
    path = tmp_path / "audit.json"
    path.write_text(json.dumps(settings("cost == 11/8", statistics={"cost": "costs:Cost"})))
    result = fairpipe.check(path, pl.DataFrame(TABLE))
    assert result.passed
    assert [row.value for row in result.statistics if row.statistic == "cost"] == [11 / 8]


@pytest.mark.parametrize("convert", ["lazy", "to_pandas", "to_arrow"])
def test_any_kind_of_table_gives_the_same_result(convert):
    config, table = settings("gap(recall by g) <= 0.1", groups=["g"]), pl.DataFrame(TABLE)
    converted = getattr(table, convert)()
    assert fairpipe.check(config, converted).to_json() == fairpipe.check(config, table).to_json()


def test_a_result_shows_itself_in_a_notebook_with_names_as_text():
    table = {**TABLE, "g": ["<b>a"] * 4 + ["b"] * 4}
    result = audit(table, "gap(positive_rate by g) <= 0.1")
    assert "&lt;b&gt;a has 0.75" in result._repr_html_()
    assert result.verdicts_frame["status"].to_list() == ["fail"]
    assert result.evidence_frame.filter(kind="group")["value"].to_list() == [0.75, 0.25]


@pytest.mark.parametrize(
    ("formula", "check"),
    [
        ("precision >= 0.75", {"performance": "precision", "at_least": 0.75}),
        (
            "for each g: recall in [0.5, 1]",
            {"performance": "recall", "at_least": 0.5, "at_most": 1, "by": "g"},
        ),
        ("after t: P(not correct) <= 0.2", {"generalization_error": 0.2, "after": "t"}),
        ("known r: P(predicted | actual) >= 0.9", {"robustness": "r", "at_least": 0.9}),
        (
            'known r: P(predicted("1") | actual("0")) <= 0.1',
            {"robustness": "r", "class": 0, "target": 1, "at_most": 0.1},
        ),
        ("ratio(positive_rate by g) >= 0.8", {"parity": "four_fifths", "by": "g"}),
        (
            "gap(precision by g) <= 0.1 and gap(false_omission_rate by g) <= 0.1",
            {"parity": "sufficiency", "by": "g", "max_gap": 0.1},
        ),
    ],
)
def test_a_preset_expands_to_the_papers_formula(formula, check):
    worlds = {"transforms": {"t": [{"filter": "s > 0.1"}]}, "relations": {"r": ["self", "t"]}}
    checks = [{"name": "preset", **check}, {"name": "written", "formula": formula}]
    preset, written = audit(TABLE, checks=checks, **worlds).verdicts
    assert (preset.formula, preset.status) == (formula, written.status)


def test_a_class_that_occurs_nowhere_cannot_pass_for_parity():
    table = {"y": ["a", "b", "c", "a"], "p": ["a", "a", "b", "c"], "g": ["x", "x", "y", "y"]}
    result = audit(table, 'gap(positive_rate("A") by g) <= 0.1', task="multiclass")
    assert statuses(result) == ["no_data"]
    preset = {"name": "c", "parity": "positive_rate", "by": "g", "max_gap": 0.1, "class": "A"}
    with pytest.raises(fairpipe.InputError, match="the nearest is 'a'"):
        audit(table, checks=[preset], task="multiclass")


def test_a_transformation_without_a_step_comes_with_a_warning():
    result = audit(TABLE, "change(accuracy from t) >= 0", transforms={"t": []})
    assert result.passed
    assert ["changes nothing" in warning for warning in result.warnings] == [True]


def test_noise_on_a_column_that_the_model_does_not_read_is_pointed_out():
    result = audit(
        {**TABLE, "x": TABLE["s"], "z": TABLE["s"]},
        "flip_rate(shaken) <= 0.01",
        models={"m": {"coefficients": {"x": 1}}},
        transforms={"shaken": [{"noise": {"z": 9}}, {"predict": "m"}]},
        **SCORED,
    )
    assert any("the model does not read it" in warning for warning in result.warnings)
