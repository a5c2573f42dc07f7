import math
from itertools import product

import numpy as np
import polars as pl
import pytest
import torch
from scipy.stats import binom

from benchmarks.monitoring import nights_until_alarm
from fairpipe.base.errors import ConfigError
from fairpipe.statistics.monitor import wealth
from tests.support.nights import audit, config, day, days, decisions, night, run, statuses

WATCH = {"monitor": "demographic_parity", "by": "g", "max_gap": 0.05}
UNFAIR = (0.65, 0.4)


def watching(**check):
    return config(WATCH | check, time="at", output="no-runs-here")


def ledger(result):
    return result.verdicts[0].tables["monitor"]


@pytest.mark.parametrize(
    ("rates", "bound"),
    [
        ((0.6, 0.5), {"max_gap": 0.1}),
        ((0.1, 0.0), {"max_gap": 0.1}),
        ((0.9, 0.9), {"max_gap": 0.0}),
        ((0.5, 0.4), {"min_ratio": 0.8}),
    ],
)
def test_on_the_bound_the_exact_mean_of_the_evidence_is_at_most_the_capital(rates, bound):
    sizes = 3, 5
    one_day = [*product(*(range(size + 1) for size in sizes))]
    hits = np.array([*product(one_day, repeat=2)])
    chances = binom.pmf(hits, sizes, rates).prod((1, 2))
    trials = torch.tensor(sizes).expand(hits.shape)
    found = wealth(torch.from_numpy(hits), trials, torch.tensor([[0, 1]]), **bound)
    first, second = chances @ found.log_total.exp().numpy()
    assert 0.45 < first <= 0.5 + 1e-12
    assert second <= 0.5 + 0.5 / 101 + 1e-12


@pytest.mark.parametrize("rates", [(0.55, 0.45), (0.15, 0.05), (0.5, 0.4, 0.4)])
@pytest.mark.slow
def test_fair_years_on_the_bound_rarely_raise_an_alarm(rates):
    nights = nights_until_alarm(rates, bound=0.1, rows=100, years=200)
    assert np.isfinite(nights).mean() <= 0.05


def test_a_wider_gap_is_found_sooner_and_a_fair_past_does_not_hide_it():
    def median(excess, fair_nights=0):
        options = {"bound": 0.1, "rows": 100, "years": 50, "fair_nights": fair_nights}
        return np.median(nights_until_alarm((0.5 + excess, 0.4), **options))

    assert median(0.2) < median(0.1) < median(0.05) < 40
    assert median(0.1, fair_nights=300) < 30


def test_an_alarm_names_its_day_and_groups_and_stays_until_since_is_moved():
    data = pl.concat([days(range(10)), days(range(10, 20), rates=UNFAIR), days(range(20, 60))])
    assert audit(watching(), night(9), data=data).passed
    (alarm,) = audit(watching(), night(59), data=data).verdicts
    assert (alarm.status, alarm.witness) == ("fail", "b against a")
    assert any(f"alarm since {day(number)}" in alarm.message for number in range(10, 16))
    assert audit(watching(since=day(20)), night(59), data=data).passed


def test_a_ratio_and_a_reference_are_watched_too():
    data = days(range(20), rates=(0.2, 0.1))
    assert audit(watching(max_gap=0.15), night(19), data=data).passed
    ratio = watching(max_gap=None, min_ratio=0.8, reference="a")
    assert statuses(audit(ratio, night(19), data=data)) == {"c0": "fail"}


def test_each_row_counts_once_whatever_is_rerun_backfilled_or_dropped(tmp_path):
    settings = watching() | {"output": str(tmp_path), "retention": 2}
    # The source holds three days at a time.
    for number in (2, 2, 5, 4, 7):
        result = run(settings, night(number), data=days(range(number - 2, number + 1)))
    whole = audit(watching(), night(7), data=days(range(8)), output=tmp_path / "other")
    assert ledger(result).equals(ledger(whole))
    assert ledger(result)["rows"].sum() == 1_600


def test_a_straggler_does_not_replace_its_day(tmp_path):
    settings = watching() | {"output": str(tmp_path)}
    run(settings, night(0), data=decisions(0))
    result = audit(settings, night(1), data=pl.concat([decisions(0).head(3), decisions(1)]))
    assert ledger(result)["rows"].to_list() == [200, 200]


def test_the_ledger_of_other_settings_is_not_carried_on(tmp_path):
    settings = watching() | {"output": str(tmp_path)}
    run(settings, night(0), data=decisions(0))
    changed = settings | {"columns": {"prediction": "y"}}
    assert ledger(audit(changed, night(1), data=decisions(1)))["day"].to_list() == [day(1)]


def test_a_day_counts_only_when_it_is_over():
    data = days(range(3)).with_columns(pl.col("at").cast(pl.Datetime))
    assert ledger(audit(watching(), night(1), data=data))["day"].to_list() == [day(0), day(1)]


def test_counts_give_the_evidence_of_the_rows_that_they_stand_for():
    data = days(range(5), rates=UNFAIR)
    keys = {"columns": {"prediction": "p", "weight": "len"}, "weights": "counts"}
    counted = audit(watching() | keys, night(4), data=data.group_by("at", "g", "p").len())
    assert ledger(counted).equals(ledger(audit(watching(), night(4), data=data)))
    assert math.isfinite(ledger(counted)["evidence"].max())


def test_a_monitor_that_cannot_see_a_group_does_not_pass():
    data = days(range(5))
    assert statuses(audit(watching(), night(4), data=data.filter(g="a"))) == {"c0": "no_data"}
    no_positives = data.with_columns(y=pl.when(g="b").then(0).otherwise("y"))
    assert not audit(watching(monitor="recall"), night(4), data=no_positives).passed
    approved_only = data.with_columns(y=pl.when(p=1).then("y"))
    settings = watching(monitor="recall") | {"missing": "skip"}
    assert statuses(audit(settings, night(4), data=approved_only)) == {"c0": "no_data"}
    vanished = data.filter((pl.col("g") == "a") | (pl.col("at") < day(2)))
    settings = watching() | {"window": "2d", "expect_groups": {"g": ["a", "b"]}}
    assert statuses(audit(settings, night(4), data=vanished))["c0"] == "no_data"


def test_groups_that_never_share_a_day_are_not_taken_for_alike():
    in_turns = (pl.col("g") == "a") == (pl.col("at").dt.day() % 2 == 0)
    data = days(range(10), rates=(0.9, 0.1)).filter(in_turns)
    assert statuses(audit(watching(), night(9), data=data)) == {"c0": "no_data"}


def test_a_misspelt_reference_is_named():
    (verdict,) = audit(watching(reference="A"), night(0), data=decisions(0)).verdicts
    assert (verdict.status, "did you mean 'a'" in verdict.message) == ("no_data", True)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (config(WATCH), "name a `time` column"),
        (watching(monitor="f_score"), "share of rows"),
        (watching(window="7d"), "give `since`"),
        (watching() | {"columns": {"prediction": "p", "weight": "id"}}, "sampling weights"),
        (watching() | {"prepare": [{"reweigh": "g"}]}, "sampling weights"),
    ],
)
def test_a_monitor_whose_guarantee_would_not_hold_is_refused(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        audit(settings, night(0), data=decisions(0))


@pytest.mark.parametrize("window", [{}, {"window": "10d"}])
@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"columns": {"score": "p", "label": "y"}, "threshold": 50}, "no score reaches"),
        ({"min_coverage": 0.9}, "could use 0.5 of its cases"),
    ],
)
def test_one_that_waits_for_labels_accounts_for_its_rows(tmp_path, window, keys, reason):
    rows = days(range(30)).with_columns(g=pl.when(pl.col("id") % 2 == 0).then("g"))
    rows.select("id", "y").write_parquet(tmp_path / "labels.parquet")
    join = [{"source": str(tmp_path / "labels.parquet"), "key": "id", "maturity": "3d"}]
    settings = watching(monitor="equal_opportunity") | {"join": join} | window | keys
    verdict = audit(settings, night(29), data=rows.drop("y")).verdicts[0]
    assert verdict.status == "no_data"
    assert reason in verdict.message
