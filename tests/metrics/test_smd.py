"""The standardised mean difference."""

from itertools import combinations

import polars as pl
import pytest
from statsmodels.stats.weightstats import ttest_ind

import fairpipe
from tests.support.applicants import applicants, audit, config, mentions, repeated, verdict
from tests.support.audits import span
from tests.support.publishing import verified

SCORES = {"columns": {"score": "rate"}}
SMD = {"parity": "mean_score", "by": "g", "max_smd": 0.3}


def cohens_d(rows, one, other):
    """Student's t with the pooled variance is d over √(1/n + 1/m)."""
    a, b = (rows.filter(g=g)["rate"].to_numpy() for g in (one, other))
    return ttest_ind(a, b)[0] * (1 / len(a) + 1 / len(b)) ** 0.5


def test_it_is_cohens_d_of_the_worst_pair():
    rows = applicants()
    sides = [{}, {"direction": "below"}, {"direction": "above"}]
    checks = [SMD, *(SMD | {"reference": "w"} | side for side in sides)]
    result = audit(rows, *checks, "smd(mean(rate) by g against 'b') <= 1", **SCORES)
    against = {g: [cohens_d(rows, other, g) for other in "abw" if other != g] for g in "bw"}
    assert [each.value for each in result.verdicts] == pytest.approx(
        [
            max(abs(cohens_d(rows, *pair)) for pair in combinations("abw", 2)),
            max(map(abs, against["w"])),
            -min(against["w"]),
            max(against["w"]),
            max(map(abs, against["b"])),
        ]
    )


def test_the_worst_pair_need_not_be_the_furthest_apart():
    rows = pl.DataFrame({"g": [*"aabbww"], "rate": [0.0, 0.1, 1, 1.1, -100, 120], "p": 1, "y": 1})
    assert verdict(rows, SMD, **SCORES).witness == "a against b"


def test_counts_are_repeated_rows_and_sampling_weights_have_no_scale():
    rows, keys = applicants(), {"columns": {"score": "rate", "weight": "w"}, "confidence": 0.9}
    plain = audit(repeated(rows), SMD, **SCORES, confidence=0.9)
    counted = audit(rows, SMD, **keys, weights="counts")
    assert span(counted) == pytest.approx(span(plain))
    weighted = [audit(rows.with_columns(pl.col("w") * by), SMD, **keys) for by in (1, 0.001)]
    assert span(weighted[0]) == pytest.approx(span(weighted[1]))
    assert weighted[0].verdicts[0].value == pytest.approx(plain.verdicts[0].value, rel=1e-3)


def test_its_limits_lie_just_outside_the_usual_ones():
    rows = applicants(20_000).filter(pl.col("g") != "b")
    d, sizes = cohens_d(rows, "w", "a"), rows["g"].value_counts()["count"]
    usual = 1.96 * ((1 / sizes).sum() + d**2 / (2 * sizes.sum())) ** 0.5
    low, high = span(audit(rows, SMD, **SCORES, confidence=0.95))
    assert 0.9 * usual < d - low < 1.35 * usual
    assert 0.9 * usual < high - d < 1.35 * usual


def test_without_spread_there_is_no_value():
    rows = pl.DataFrame({"g": [*"aaabbb"], "rate": 0.1, "p": 1, "y": 1})
    found = verdict(rows, SMD, **SCORES)
    assert (found.status, "no spread" in found.message) == ("no_data", True)


def test_it_can_change_between_worlds():
    rows, keys = applicants(), {"transforms": {"north": [{"filter": "region == 'n'"}]}}
    found = audit(rows, "change(smd(mean(rate) by g) from north) <= 0", **keys, confidence=0.9)
    here, there = (verdict(r, SMD, **SCORES).value for r in (rows, rows.filter(region="n")))
    assert found.verdicts[0].value == pytest.approx(here - there)
    assert span(found)[0] < here - there < span(found)[1]


@pytest.mark.parametrize(
    ("check", "words"),
    [
        (SMD | {"parity": "positive_rate"}, "needs a mean"),
        (SMD | {"control": "region"}, "a check each"),
        ("smd(mean(rate) by g adjust region) <= 1", "plain means"),
    ],
)
def test_what_cannot_apply_is_refused(check, words):
    with pytest.raises(fairpipe.FairpipeError, match=words):
        audit(applicants(100), check, **SCORES)


def test_a_configs_own_smd_is_still_a_statistic():
    own = {"smd": "fairpipe.statistics:PositiveRate"}
    found = audit(applicants(100), "smd(0) >= 0", "smd >= 0", statistics=own).verdicts
    assert found[0].value + found[1].value == pytest.approx(1)


@pytest.mark.slow
def test_a_run_verifies_and_says_nothing_of_a_few_people(tmp_path):
    rows = applicants().with_columns(
        g=pl.when(pl.row_index() < 3).then(pl.lit("Tiny")).otherwise("g")
    )
    keys = config(SMD, SMD | {"confidence": 0.9}, **SCORES, output=str(tmp_path))
    run = fairpipe.publish(fairpipe.check(keys, rows))
    assert not mentions(run, "Tiny")
    found = verified(run)
    assert found["verified"]
    assert {"check 'c0'", "check 'c1'"} <= set(found["confirmed"])


def test_values_whose_squares_overflow_pass_nothing():
    rows = {"g": [*"ab"] * 20, "x": [n * 1e200 for n in range(40)], "y": [0, 1] * 20, "p": [1] * 40}
    result = audit(rows, "not smd(mean(x) by g) > 0.3")
    assert result.verdicts[0].status == "no_data"
