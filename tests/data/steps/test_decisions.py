import math
from fractions import Fraction

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairpipe.base.errors import ConfigError, InputError
from tests.support.steps import decisions, run, weights

PEOPLE = st.lists(
    st.tuples(st.none() | st.integers(0, 5), st.sampled_from(["a", "b", None]), st.integers(1, 4)),
    min_size=1,
    max_size=10,
)


@pytest.mark.slow
@settings(max_examples=60)
@given(PEOPLE, st.integers(1, 20), st.sampled_from(["include", "exclude"]), st.data())
def test_top_agrees_with_ranking_people_one_by_one(people, size, ties, data):
    is_share, grouped = data.draw(st.booleans()), data.draw(st.booleans())
    kind = data.draw(st.sampled_from(["counts", "sampling"]))
    rule = {"share": size / 20} if is_share else {"top": size}
    table = pl.DataFrame(people, {"s": pl.Int64, "g": pl.String, "n": pl.Int64}, orient="row")
    step = {"threshold": {**rule, "ties": ties, "by": ["g"] * grouped}}

    def expected(score, group):
        rivals = [
            other
            for other, its_group, count in people
            for _ in range(count if is_share or kind == "counts" else 1)
            if other is not None and (its_group == group or not grouped)
        ]
        places = Fraction(size, 20) * len(rivals) if is_share else size
        if ties == "include":
            return sum(other > score for other in rivals) < places
        return sum(other >= score for other in rivals) <= places

    found = decisions(run(table, [step], score="s", weight="n", weights=kind))
    assert found == [None if s is None else expected(s, g) for s, g, _ in people]


def test_a_share_is_not_rounded_up_by_floating_point():
    assert sum(decisions(run({"s": range(100)}, "[threshold: {share: 0.07}]", score="s"))) == 7


def test_a_tie_at_the_cut_is_reported():
    world = run({"s": [3, 2, 2, 2, 1.0, math.nan]}, "[threshold: {top: 2}]", score="s")
    assert decisions(world) == [True, True, True, True, False, None]
    assert "4 are selected, not 2" in world.notes[0]
    assert not run({"s": [3, 2, 2, 1]}, "[threshold: {top: 3}]", score="s").notes


def test_a_threshold_replaces_given_decisions():
    table = {"s": [7, 8], "p": ["ok", "no"]}
    roles = {"score": "s", "prediction": "p", "positive_prediction": "ok"}
    assert decisions(run(table, "[threshold: 8]", **roles)) == [False, True]
    assert decisions(run(table, "[threshold: {top: 1}]", **roles)) == [False, True]


def test_a_threshold_needs_numeric_scores_of_a_binary_audit():
    with pytest.raises(ConfigError, match="no score"):
        run({"p": [1]}, "[threshold: 1]", prediction="p")
    with pytest.raises(InputError, match="must hold numbers"):
        run({"s": ["a"]}, "[threshold: 1]", score="s")
    with pytest.raises(ConfigError, match="regression audit has no threshold"):
        run({"s": [1]}, "[threshold: 1]", score="s", task="regression")


def test_use_leaves_nothing_of_the_former_model():
    table = {"s": [1, 9], "p": [0, 1], "old": [9, 1], "old_p": [1, 0]}
    roles = {"score": "s", "prediction": "p", "threshold": 5}
    assert decisions(run(table, "[use: {score: old}]", **roles)) == [True, False]
    by_decision = run(table, "[use: {prediction: old_p}]", **roles)
    assert (decisions(by_decision), by_decision.has_scores) == ([True, False], False)


@pytest.mark.parametrize("before", ["", "threshold: {top: 1}, "])
def test_new_scores_without_a_threshold_are_refused(before):
    table, roles = {"s": [1, 9], "p": [0, 1], "old": [9, 1]}, {"score": "s", "prediction": "p"}
    with pytest.raises(ConfigError, match="no threshold"):
        run(table, f"[{before}use: {{score: old}}]", **roles)
    world = run(table, f"[{before}use: {{score: old}}, threshold: {{top: 1}}]", **roles)
    assert decisions(world) == [True, False]


@pytest.mark.parametrize(
    ("column", "options"), [(["hire", "pass"], ""), ([1, 0], ""), (["A", "B"], ", positive: A")]
)
def test_use_finds_the_positive_class_of_other_decisions(column, options):
    roles = {"prediction": "p", "positive_prediction": "hire"}
    world = run({"p": ["pass", "hire"], "q": column}, f"[use: {{prediction: q{options}}}]", **roles)
    assert decisions(world) == [True, False]


def test_use_does_not_invert_decisions_where_the_positive_label_is_zero():
    table = {"s": [1, 9], "p": [0, 1], "q": [True, False], "r": [1, 0]}
    roles = {"score": "s", "prediction": "p", "positive_label": "0"}
    assert decisions(run(table, "[use: {prediction: q}]", **roles)) == [True, False]
    roles["positive_prediction"] = "0"
    assert decisions(run(table, "[use: {prediction: r}]", **roles)) == [False, True]
    with pytest.raises(ConfigError, match="which value of 'r' is positive"):
        run(table, "[threshold: {top: 1}, use: {prediction: r}]", **roles)
    stated = run(table, "[threshold: {top: 1}, use: {prediction: r, positive: 0}]", **roles)
    assert decisions(stated) == [False, True]


def test_use_changes_and_removes_weights():
    table, roles = {"p": [0, 1], "n": [2, 3], "w": [5, 7]}, {"prediction": "p", "weight": "n"}
    assert weights(run(table, "[use: {weight: w}]", **roles)) == [5, 7]
    assert weights(run(table, "[use: {weight: false}]", **roles)) == [1, 1]
