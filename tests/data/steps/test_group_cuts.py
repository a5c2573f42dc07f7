"""`threshold` with a cut for each group."""

import polars as pl
import pytest

import fairpipe
from tests.support.audits import audit

ROWS = pl.DataFrame(
    {"g": [*"aaaabbbb"], "n": [1, 2] * 4, "s": [0.1, 0.3, 0.7, 0.9] * 2, "t": [0.5] * 8}
)
CUTS = {"by": "g", "at": {"a": 0.3, "b": 0.7}}


def positives(cuts, formula="count(predicted) >= 0", rows=ROWS, **keys):
    keys = {"columns": {"score": "s"}, "prepare": [{"threshold": cuts}]} | keys
    return audit(rows, formula, **keys).verdicts[0]


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize(
    ("cuts", "count"),
    [
        (CUTS, 5),
        ({"by": "n", "at": {1: 0.7, 2.0: 0}}, 6),
        ({"by": ["g", "n"], "at": {"a": {1: 0.1}, "b": {2: 0.9}}, "otherwise": 0.7}, 5),
    ],
)
def test_each_row_meets_its_groups_cut(cuts, count, dtype):
    assert positives(cuts, rows=ROWS.cast({"s": dtype})).value == count


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        ([{"use": {"score": "t"}}], 4),
        ([{"derive": {"s": "s + 0.3"}}], 6),
        ([{"recode": {"g": {"b": "a"}}}], 6),
        ([{"threshold": 0.9}], 2),
        ([{"use": {"score": "s", "threshold": 0.3}}], 6),
    ],
)
def test_the_cuts_hold_for_later_scores_and_groups_until_another_is_set(steps, count):
    verdict = positives(CUTS, "after t: count(predicted) >= 0", transforms={"t": steps})
    assert verdict.value == count


def test_a_group_without_a_cut_and_cuts_beyond_every_score_do_not_pass():
    parity, misspelt = "gap(positive_rate by g) <= 0.5", {"by": "g", "at": {"a": 0.3, "B": 0.7}}
    with pytest.raises(fairpipe.InputError, match="missing in 4 rows"):
        positives(misspelt, parity)
    assert positives(misspelt, parity, missing="skip").status == "no_data"
    assert positives({"by": "g", "at": {"a": 30, "b": 70}}, parity).status == "no_data"


@pytest.mark.parametrize(
    "cuts",
    [
        {"at": {"a": 0.3}},
        {"by": "g", "at": 0.3},
        {"by": "g", "at": {}},
        {"by": "g", "at": {"a": "high"}},
        {"by": ["g", "n"], "at": {"a": 0.3}},
        {"at": 0.3, "otherwise": 0.5},
    ],
)
def test_cuts_that_do_not_fit_the_groups_are_refused(cuts):
    with pytest.raises(fairpipe.ConfigError, match="for each"):
        positives(cuts)
