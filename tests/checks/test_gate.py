import json
from pathlib import Path

import polars as pl
import pytest

from fairpipe.base.errors import ConfigError
from tests.support.nights import audit, config, statuses

CONFIGS = Path(__file__).parents[2] / "configs"
# The champion is right about everyone. The new model misses 2 of the 10 positives in group b.
ROWS = pl.DataFrame({"g": [*"a" * 20, *"b" * 20], "y": [1, 0] * 20}).with_columns(
    old="y", p=pl.when(pl.int_range(40).is_in([20, 22])).then(0).otherwise("y")
)


def gate(**check):
    return config(check, transforms={"champion": [{"use": {"prediction": "old"}}]})


@pytest.mark.parametrize(
    ("check", "worse_by"),
    [
        ({"no_worse": "accuracy"}, 0.05),
        ({"no_worse": "false_negative_rate"}, 0.1),
        ({"no_worse": "equalized_odds", "by": "g"}, 0.2),
        ({"no_worse": "positive_rate", "by": "g", "compare": "ratio"}, 0.2),
        ({"no_worse": "accuracy", "by": "g", "compare": "each"}, 0.1),
        ({"no_worse": "recall", "by": "g", "reference": "a"}, 0.2),
    ],
)
def test_the_margin_is_exact_and_only_bounds_what_gets_worse(check, worse_by):
    assert audit(gate(**check, margin=worse_by), data=ROWS).passed
    assert not audit(gate(**check, margin=round(worse_by - 0.001, 3)), data=ROWS).passed
    assert audit(gate(**check), data=ROWS.rename({"p": "old", "old": "p"})).passed


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        ({"no_worse": "positive_rate"}, "neither more nor less"),
        ({"no_worse": "equalized_odds"}, "give `by`"),
        ({"no_worse": "acuracy"}, "did you mean 'accuracy'"),
        ({"no_worse": "accuracy", "than": "champ"}, "did you mean 'champion'"),
        ({"no_worse": "accuracy", "compare": "each"}, "goes with `by`"),
    ],
)
def test_a_gate_without_a_meaning_is_refused(check, complaint):
    with pytest.raises(ConfigError, match=complaint):
        audit(gate(**check), data=ROWS)


def test_the_verdict_says_whose_decision_changes():
    (verdict,) = audit(gate(no_worse="recall", by="g"), data=ROWS).verdicts
    assert "changes in 2 of 40 cases (0 become positive, 2 negative): b 2 of 20" in verdict.message


@pytest.fixture(scope="module")
def adult(shared_data):
    return audit(
        config(
            "change(gap(false_positive_rate by sex) from champion) < -0.009",
            "change(gap(selection_rate by sex) from champion) < 0",
            source=str(shared_data / "adult" / "adult_scored.parquet"),
            columns={"label": "label", "score": "challenger_score"},
            threshold=0.5,
            groups=["sex", "race"],
            confidence=0.95,
            transforms={"champion": [{"use": {"score": "champion_score"}}]},
        )
    )


def test_adult_challenger_narrows_the_false_positive_gap_but_not_surely_the_selection_gap(adult):
    assert statuses(adult) == {"c0": "pass", "c1": "inconclusive"}


def test_adult_changes_of_decision_are_counted_by_group(adult, shared_data):
    expected = json.loads((shared_data / "adult" / "expected.json").read_text())["comparison"]
    rows = adult.tables["decision_changes"].to_dicts()
    assert len(rows) == 8
    for row in rows:
        known = expected[row["key"][0] if row["key"] else "overall"]
        counts = known["n"], known["gained_selection"], known["lost_selection"]
        assert (row["rows"], row["gained"], row["lost"]) == counts


def test_the_example_gate_blocks_the_model_for_its_gap():
    result = audit(CONFIGS / "gate.yaml")
    assert [verdict.check for verdict in result.violations] == ["as-fair-by-sex"]


def test_the_nightly_example_passes_today(tmp_path):
    result = audit(CONFIGS / "nightly.yaml", output=tmp_path)
    assert result.passed
    assert result.rows == 1_500
