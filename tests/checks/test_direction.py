"""Disparities on one side of a reference."""

import itertools
import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import torch
from scipy.stats import binomtest

import fairpipe
from fairpipe.statistics.estimates import Rates
from fairpipe.statistics.pairwise import disparity_limits
from fairpipe.statistics.unknown import ratio_range
from tests.support.audits import audit, settings, span, statuses, validate

AIR = {"name": "air", "parity": "positive_rate", "by": "g", "reference": "w", "direction": "below"}


def rates(size=100, **shares):
    rows = [(g, int(i < share * size), i % 2) for g, share in shares.items() for i in range(size)]
    return pl.DataFrame(rows, ["g", "p", "y"], orient="row")


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("ratio(positive_rate by g below 'w')", 1.2),
        ("gap(positive_rate by g below 'w')", -0.1),
        ("ratio(positive_rate by g above 'w')", 0.625),
        ("gap(positive_rate by g above 'w')", 0.3),
        ("ratio(positive_rate by g above 'a')", 4 / 3),
    ],
)
def test_only_one_side_of_the_reference_counts(term, value):
    (verdict,) = audit(rates(w=0.5, a=0.8, b=0.6), f"{term} >= 0.8").verdicts
    assert verdict.value == pytest.approx(value)


def test_a_ratio_over_zero_is_no_pass_but_the_gap_is_judged():
    checks = [AIR | {"min_ratio": 0.8}, AIR | {"name": "gap", "max_gap": 0}]
    assert statuses(audit(rates(w=0, a=0.5), checks=checks)) == ["no_data", "pass"]


def test_an_absent_group_could_be_below():
    checks = [AIR | {"min_ratio": 0.8}]
    result = audit(rates(w=0.5, a=0.8), checks=checks, expect_groups={"g": ["b"]})
    assert statuses(result) == ["no_data"]


def test_columns_named_below_and_above_stay_columns():
    rows = rates(w=0.5, a=0.25).select("p", "y", below="g", above="p")
    assert audit(rows, "ratio(mean(above) by below below 'w') >= 0").verdicts[0].value == 0.5


def test_a_direction_needs_a_reference():
    check = {key: value for key, value in AIR.items() if key != "reference"} | {"max_gap": 0.1}
    with pytest.raises(fairpipe.ConfigError, match="needs a `reference`"):
        validate({"name": "t", "columns": {"prediction": "p"}, "checks": [check]})


def test_limits_of_two_groups_are_newcombes_and_are_not_folded_at_zero():
    result = audit(rates(w=0.5, a=0.8), "gap(positive_rate by g below 'w') <= 0", confidence=0.95)
    w, a = (binomtest(hits, 100).proportion_ci() for hits in (50, 80))
    low, high = np.hypot(0.5 - w.low, a.high - 0.8), np.hypot(w.high - 0.5, 0.8 - a.low)
    assert span(result) == pytest.approx((-0.3 - low, -0.3 + high))
    assert statuses(result) == ["pass"]


@pytest.mark.parametrize("direction", ["below", "above"])
@pytest.mark.parametrize("kind", ["gap", "ratio"])
@pytest.mark.parametrize("truth", [(0.3, 0.5, 0.5, 0.5), (0.6, 0.3, 0.3, 0.7), (0.4, 0.4)])
def test_limits_cover(kind, direction, truth):
    hits = torch.tensor(np.random.default_rng(0).binomial(80, truth, (2000, len(truth)))).double()
    low, high = disparity_limits(kind, Rates.counted(hits, 80 - hits), 0.05, 0, direction)
    under, over = (min(truth[1:]), truth[0]) if direction == "below" else (truth[0], max(truth[1:]))
    value = over - under if kind == "gap" else under / over
    assert ((low > value) | (high < value)).double().mean() <= 0.05
    assert (high - low).median() < (0.45 if kind == "gap" else 1.2 * value)


@pytest.mark.parametrize("term", ["gap", "ratio"])
def test_a_change_follows_the_group_on_the_named_side(term):
    """Group a, far above, is what a two-sided change would be about. Group b falls below."""
    rows = rates(2000, w=0.5, a=0.95, b=0.45).with_columns(
        old=rates(2000, w=0.5, a=0.95, b=0.55)["p"]
    )
    result = audit(
        rows,
        f"change({term}(positive_rate by g below 'w') from champion) in [-0.01, 0.01]",
        transforms={"champion": [{"use": {"prediction": "old"}}]},
        confidence=0.95,
    )
    (low, high), value = span(result), 0.1 if term == "gap" else -0.2
    assert result.verdicts[0].value == pytest.approx(value)
    assert value - abs(value) / 2 < low < value < high < value + abs(value) / 2


@pytest.mark.parametrize("direction", ["below", "above"])
def test_rows_without_a_group_bound_the_ratio_as_trying_every_assignment_does(direction):
    hits, totals = torch.tensor([4.0, 2, 6]).double(), torch.tensor([9.0, 8, 10]).double()
    ratios = []
    for *selected, refused in itertools.product(range(3), repeat=3):
        more = torch.bincount(torch.tensor(selected), minlength=3)
        own, *others = ((hits + more) / (totals + more + (torch.arange(3) == refused))).tolist()
        ratios.append(min(others) / own if direction == "below" else own / max(others))
    found = ratio_range(hits, totals, 2, 1, reference=0, direction=direction)
    assert (found.worst, found.best) == pytest.approx((min(ratios), max(ratios)))


def test_a_monitor_watches_one_side():
    days = [rates(w=0.3, a=0.9).with_columns(day=date(2026, 1, 1) + timedelta(i)) for i in range(9)]
    watch = {"monitor": "positive_rate", "by": "g", "reference": "w", "min_ratio": 0.8}
    checks = [watch | {"name": side, "direction": side} for side in ("below", "above")]
    config = settings(checks=checks, time="day", output="unused")
    assert statuses(fairpipe.check(config, pl.concat(days), as_of="2026-01-10")) == ["pass", "fail"]


@pytest.mark.slow
def test_a_published_run_verifies_and_its_expectations_agree(tmp_path):
    from fairpipe.cli import main

    checks = [AIR | {"min_ratio": 0.8}, AIR | {"name": "gap", "max_gap": 0, "confidence": 0.95}]
    result = audit(rates(w=0.3, a=0.8, b=0.6), checks=checks, output=str(tmp_path))
    run = fairpipe.publish(result)
    assert result.passed
    assert json.loads((run / "validation.json").read_text())["success"]
    assert main(["verify", str(run)]) == 0
