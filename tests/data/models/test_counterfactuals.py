"""Flips are of one model, on the same people, with all that follows from the changed column."""

import polars as pl
import pytest

import fairpipe
from fairpipe import ConfigError
from tests.support.audits import audit
from tests.support.commands import command
from tests.support.models import values

PEOPLE = pl.DataFrame({"sex": ["F", "M"] * 100, "x": [i // 2 + 0.5 for i in range(200)]})
PEOPLE = PEOPLE.with_columns(y=(pl.col("x") > 50).cast(int), stored=pl.col("x") / 100)
SCORED = {"columns": {"label": "y"}, "threshold": 0.5}
IS_MAN = {"derive": {"is_man": "CASE WHEN sex = 'M' THEN 1 ELSE 0 END"}}
BONUS = {"m": {"coefficients": {"x": 1, "is_man": 30}, "intercept": -50}}
SWAP = [{"swap": "sex"}, "predict"]


def cuts(women, men):
    return {"coefficients": {"x": 1, "sex": {"F": -women, "M": -men}}}


def changed(making, steps, *formulas, models=BONUS, rows=PEOPLE, **keys):
    keys |= {"models": models, "prepare": [*making, {"predict": "m"}], "transforms": {"t": steps}}
    return audit(rows, *formulas or ["flip_rate(t) <= 0"], **SCORED | keys)


def two_models(formula, steps=SWAP, champion=({"predict": "old"},), old=None, **keys):
    keys |= {"models": {"new": cuts(50, 20), "old": old or cuts(70, 60)}}
    keys |= {"prepare": [{"predict": "new"}], "transforms": {"champion": champion, "t": steps}}
    return audit(PEOPLE, formula, **SCORED | keys)


@pytest.mark.parametrize(
    "making",
    [
        [IS_MAN],
        [{"derive": {"male": "sex = 'M'", "is_man": "CAST(male AS INT)"}}],
        [{"recode": {"column": "sex", "values": {"M": 1, "F": 0}, "into": "is_man"}}],
    ],
)
@pytest.mark.parametrize("change", [{"swap": "sex"}, {"recode": {"sex": {"F": "M", "M": "F"}}}])
def test_a_change_reaches_what_was_made_from_the_column(making, change):
    result = changed(making, [change, "predict"])
    assert (values(result), result.warnings) == ([pytest.approx(0.3)], [])


def test_tidying_leaves_a_flag_for_missing_values_as_it_was():
    rows = PEOPLE.with_columns(x=pl.when(pl.col("x") > 10).then("x"))
    making = [{"derive": {"is_man": "CAST(x IS NULL AS INT)"}}, {"fill_missing": {"x": 25}}]
    steps = [{"noise": {"x": 0.001}}, "predict"]
    result = changed(making, steps, "flip_rate(t) <= 0", "positive_rate > 0", rows=rows)
    assert values(result) == [0, 0.6]
    assert "noise does not reach 'is_man'" in result.warnings[0]


@pytest.mark.parametrize(
    "spoiling", [{"recode": {"sex": {"M": "Male"}}}, {"derive": {"is_man": "2 * is_man"}}]
)
def test_an_input_that_cannot_be_made_again_is_refused(spoiling):
    with pytest.raises(ConfigError, match="'is_man', which cannot be made again from sex"):
        changed([IS_MAN, spoiling], SWAP)


def test_a_mean_of_all_rows_is_not_taken_again_within_one_group():
    making = [{"derive": {"is_man": "(x - AVG(x) OVER ()) / 1000"}}]
    steps = [{"noise": {"x": 0.001}}, "predict"]
    assert values(changed(making, steps)) == [0]
    with pytest.raises(ConfigError, match="cannot be made again"):
        changed(making, steps, "given x > 40: flip_rate(t) <= 0")


def test_a_derived_input_that_changes_without_predict_is_refused():
    with pytest.raises(ConfigError, match=r"changes is_man too.*stale"):
        changed([IS_MAN], [{"swap": "sex"}], "after t: accuracy > 0.5")


def test_groups_of_a_derived_column_are_taken_before_it_changes():
    keys = {"columns": {"score": "stored"}, "threshold": 0.5}
    keys |= {"prepare": [{"derive": {"high": "x > 50"}}]}
    keys |= {"transforms": {"t": [{"derive": {"x": "x + 10"}}]}}
    result = audit(PEOPLE, "for each high: after t: count(x > 0) == 100", **keys)
    assert result.passed


def test_an_attack_that_moves_a_derived_input_along_gives_no_certificate():
    models = {"m": {"coefficients": {"x": 1, "double": 1}, "intercept": -150}}
    attack = [{"attack": {"columns": ["x"], "radius": 5}}]
    making = [{"derive": {"double": "2 * x"}}]
    (verdict,) = changed(making, attack, "after t: accuracy > 0.8", models=models).verdicts
    assert verdict.value == pytest.approx(0.9)
    assert "No certificate" in verdict.message


def test_a_bare_predict_compares_each_model_with_itself():
    assert values(two_models("change(flip_rate(t) from champion) <= 0")) == [pytest.approx(0.2)]


@pytest.mark.parametrize(
    ("formula", "steps"),
    [
        ("change(flip_rate(t) from champion) <= 0", [{"swap": "sex"}, {"predict": "new"}]),
        ("after champion: flip_rate(t) <= 0", [{"attack": {"model": "new", "radius": 1}}]),
        ("flip_rate(t) <= 0", [{"derive": {"x": "x + 1"}}, {"predict": "old"}]),
    ],
)
def test_flips_between_two_models_on_changed_rows_are_refused(formula, steps):
    with pytest.raises(ConfigError, match="difference between the two"):
        two_models(formula, steps)


def test_a_bare_predict_after_stored_scores_is_refused():
    with pytest.raises(ConfigError, match="none made the current decisions"):
        two_models("after champion: flip_rate(t) <= 0", champion=[{"use": {"score": "stored"}}])


@pytest.mark.parametrize("threshold", [0.5, "soft"])
def test_a_champion_that_is_the_challenger_is_pointed_out(threshold):
    def is_said(old):
        result = two_models(
            "change(positive_rate from champion) > -1", old=old, threshold=threshold
        )
        return any("identical" in warning for warning in result.warnings)

    assert [is_said(cuts(50, 20)), is_said(cuts(50, 21))] == [True, False]


@pytest.mark.slow
def test_a_swap_keeps_people_in_their_own_group_in_the_table_and_the_chart(tmp_path):
    rows = PEOPLE.filter((pl.col("sex") == "M") | (pl.col("x") < 60))
    formulas = "flip_rate(t) <= 0", "positive_rate > 0"
    result = changed([IS_MAN], SWAP, *formulas, rows=rows, groups=["sex"])
    table = result.tables["decision_changes"].select("key", "rows", "gained", "lost")
    assert table.rows() == [([], 160, 30, 30), (["F"], 60, 0, 30), (["M"], 100, 30, 0)]
    run = fairpipe.publish(result, tmp_path)
    report = (run / "report.html").read_text()
    assert "66.7% → 16.7%" in report
    assert "50.0% → 80.0%" in report
    assert command("verify", run).status == 0
