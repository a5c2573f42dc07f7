"""A `change` over the same rows is nearly as narrow as a bootstrap of the rows, and no narrower."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import fairpipe
from benchmarks.sampled_audits import CHAMPION, DECISIONS, REGRESSION, population
from tests.support import audits
from tests.support.publishing import verified

ROWS = 12_000
SOFT = {**DECISIONS, "threshold": "soft"}


@pytest.fixture(scope="module")
def people():
    """Group 2 clearly differs, since a gap's bounds are wider where the order is in doubt."""
    is_apart = pl.col("group") == 2
    return population(np.random.default_rng(1), 1.0, 0.4)[:ROWS].with_columns(
        pl.col("score", "champion").pow(1 - 0.6 * is_apart),
        outcome=pl.col("outcome") ^ (is_apart & (pl.int_range(ROWS) % 6 == 0)),
    )


def config(term, settings, steps=CHAMPION, prefix=""):
    check = {"name": "c", "formula": f"{prefix}change({term} from champion) <= 1"}
    transforms = {"champion": steps}
    return {
        "name": "t",
        "transforms": transforms,
        "confidence": 0.95,
        "checks": [check],
        **settings,
    }


def span(people, *arguments, **options):
    return audits.span(fairpipe.check(config(*arguments, **options), people))


def mean(values, weights):
    return (weights * values).sum(-1) / weights.sum(-1)


def gap(statistic):
    def of_groups(rows, score, w):
        values = [statistic(rows, score, w * (rows["group"] == group)) for group in (0, 2)]
        return abs(values[0] - values[1])

    return of_groups


def absolute_error(rows, score, w):
    return mean(abs(score - rows["amount"]), w)


def selected(rows, score, w):
    return mean(score >= 0.5, w)


def area(rows, score, w):
    order = np.argsort(score)
    positive, negative = (w[..., order] * (rows["outcome"][order] == y) for y in (True, False))
    return mean(negative.cumsum(-1), positive) / negative.sum(-1)


def like_with_like(rows, score, w):
    strata = [w * (rows["stratum"] == stratum) for stratum in range(3)]
    differences = (
        each.sum(-1) * sign * selected(rows, score, each * (rows["group"] == group))
        for each in strata
        for group, sign in ((0, 1), (2, -1))
    )
    return abs(sum(differences)) / w.sum(-1)


def f2(rows, score, w):
    said, true = score >= 0.5, rows["outcome"]
    return 5 * (w * said * true).sum(-1) / (w * (4 * true + said)).sum(-1)


CASES = [
    ("mean_squared_error", REGRESSION, lambda r, s, w: mean((s - r["amount"]) ** 2, w)),
    ("gap(mean_absolute_error by group)", REGRESSION, gap(absolute_error)),
    ("precision", SOFT, lambda r, s, w: mean(r["outcome"], w * s)),
    ("recall(false)", SOFT, lambda r, s, w: mean(1 - s, w * ~r["outcome"])),
    ("gap(positive_rate by group)", SOFT, gap(lambda r, s, w: mean(s, w))),
    ("auc", DECISIONS, area),
    ("gap(auc by group)", DECISIONS, gap(area)),
    ("gap(positive_rate by group control stratum)", DECISIONS, like_with_like),
    ("tv(predicted, group == 0, group == 2)", DECISIONS, gap(selected)),
    ("f2", {**DECISIONS, "statistics": {"f2": "benchmarks.sampled_audits:f2"}}, f2),
]


@pytest.mark.parametrize("weights", [None, "sampling", "counts"])
@pytest.mark.parametrize(("term", "settings", "statistic"), CASES, ids=[case[0] for case in CASES])
@pytest.mark.slow
def test_the_bounds_are_those_of_a_paired_bootstrap(people, term, settings, statistic, weights):
    people = people.filter(pl.col("group") != 1)
    rows = {column.name: column.to_numpy() for column in people}
    own = rows["weight"] if weights else np.ones(people.height)
    cases = own if weights == "counts" else np.ones_like(own)
    drawn = np.random.default_rng(0).poisson(cases, (300, len(own))) * own / cases
    value, redrawn = (
        statistic(rows, rows["score"], w) - statistic(rows, rows["champion"], w)
        for w in (own, drawn)
    )
    if weights:
        columns = {**settings["columns"], "weight": "weight"}
        settings = {**settings, "columns": columns, "weights": weights}
    low, high = span(people, term, settings)
    assert low < value - 1.8 * redrawn.std() < value + 1.8 * redrawn.std() < high
    assert high - low < 2 * 4 * redrawn.std()


def test_a_change_of_auc_has_delongs_variance_with_ties(people):
    people = people.head(3000).with_columns(pl.col("score", "champion").round(1))
    is_positive = people["outcome"].to_numpy()

    def wins(name):
        score = people[name].to_numpy()
        return (np.sign(score[is_positive, None] - score[~is_positive]) + 1) / 2

    more = wins("score") - wins("champion")
    error = np.sqrt(sum(more.mean(axis).var() / more.shape[1 - axis] for axis in (0, 1)))
    areas = [roc_auc_score(is_positive, people[name]) for name in ("score", "champion")]
    low, high = span(people, "auc", DECISIONS)
    step, z = 1 / min(more.shape), stats.norm.ppf(0.975)
    assert (low + high) / 2 == pytest.approx(areas[0] - areas[1])
    assert (high - low) / 2 == pytest.approx(
        (z**2 + 1) * step / 2 + np.hypot(z**2 * step / 2, z * error)
    )


def test_a_change_in_the_mean_of_a_column_is_a_paired_t_test(people):
    steps = [{"derive": {"amount": "amount * 0.9 + champion * 0.1"}}]
    before = people["amount"] * 0.9 + people["champion"] * 0.1
    least, most = stats.ttest_rel(people["amount"], before).confidence_interval()
    low, high = span(people, "mean(amount)", DECISIONS, steps)
    assert low < least < most < high
    assert high - low < 2 * (most - least)


def test_a_mean_with_missing_values_is_paired_on_the_rows_that_have_one(people):
    gappy = people.with_columns(amount=pl.when(pl.col("stratum") > 0).then("amount"))
    steps = [{"derive": {"amount": "amount * champion"}}]
    whole = span(gappy.drop_nulls(), "mean(amount)", DECISIONS, steps)
    assert span(gappy, "mean(amount)", DECISIONS, steps) == pytest.approx(whole)


@pytest.mark.parametrize(("term", "settings"), [case[:2] for case in CASES[:2] + CASES[4:9]])
def test_a_restricted_change_is_paired_like_that_of_those_rows_alone(people, term, settings):
    people = people.head(3000).with_columns(half=pl.int_range(pl.len()) % 2)
    alone = span(people.filter(half=1), term, settings)
    assert span(people, term, settings, prefix="given half == 1: ") == pytest.approx(alone)
    each = span(people, term, {**settings, "confidence": 0.9}, prefix="for each half: ")
    assert each == pytest.approx(alone)


def test_worlds_that_agree_on_every_value_leave_a_small_change_possible(people):
    low, high = span(people.with_columns(champion="score"), "mean_error", REGRESSION)
    assert low < 0 < high < 0.001


def test_a_paired_mean_of_few_rows_has_no_bounds(people):
    assert span(people.head(29), "mean_error", REGRESSION) == (-np.inf, np.inf)


def test_rows_that_change_group_are_paired_more_cautiously(people):
    few_move = people.with_columns(
        moved=pl.when(pl.int_range(pl.len()) % 4 == 0).then("moved").otherwise("group")
    )
    term, steps = "gap(positive_rate by group)", [*CHAMPION, {"derive": {"group": "moved"}}]
    unpaired = [*steps, {"sample": 1.0}]
    widths = [np.ptp(span(few_move, term, DECISIONS, each)) for each in (CHAMPION, steps, unpaired)]
    assert widths[0] < widths[1] < widths[2]


def test_a_soft_world_is_paired_with_one_of_decisions(people):
    said = (people["score"] >= 0.5).cast(float)
    least, most = stats.ttest_rel(people["score"], said).confidence_interval()
    low, high = span(people, "positive_rate", SOFT, [{"threshold": 0.5}])
    assert low < least < most < high < most + 0.001
    steps = [{"use": {"score": "score", "threshold": "soft"}}]
    assert span(people, "positive_rate", DECISIONS, steps) == pytest.approx((-high, -low))


def test_a_paired_mean_is_replayed_from_the_published_cubes(people, tmp_path):
    settings = config("gap(mean_absolute_error by group)", REGRESSION) | {"output": str(tmp_path)}
    result = fairpipe.check(settings, people)
    fairpipe.publish(result)
    assert verified(result.run_dir)["verified"]
