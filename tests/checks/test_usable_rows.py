"""Guards look at the cases that each check can use, and what is made from a late column waits."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import fairpipe
from fairpipe import ConfigError, InputError
from tests.support.commands import command
from tests.support.nights import audit, config, day, days, night, run, statuses, warned

at = pl.col("at")
PARITY, RECALL = "gap(positive_rate by g) <= 0.2", "gap(recall by g) <= 0.3"
WEEK = {"time": "at", "window": "7d", "missing": "skip"}
ROWS = days(range(40))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def blanked(column, where, rows=ROWS):
    return rows.with_columns(pl.when(~where).then(column).alias(column))


def guards(settings, rows, last=39):
    found = statuses(audit(settings, night(last), data=rows))
    return {name for name in found if " " in name}


@pytest.mark.parametrize(("column", "formula"), [("g", PARITY), ("p", PARITY), ("y", RECALL)])
def test_a_column_that_has_stopped_or_thinned_trips_a_guard(column, formula):
    settings = config(formula, **WEEK)
    assert guards(settings, blanked(column, at >= day(37))) == {"fresh data"}
    thinned = blanked(column, (at >= day(33)) & (pl.col("id") % 3 > 0))
    assert guards(settings, thinned) == {"usual volume"}
    assert not guards(settings, blanked(column, pl.col("id") % 3 > 0))


def test_only_the_checks_that_need_the_column_are_held_up():
    rows = blanked("y", at >= day(37))
    assert not guards(config(PARITY, **WEEK), rows)
    advisory = config(PARITY, {"formula": RECALL, "severity": "warn"}, **WEEK)
    result = audit(advisory, night(39), data=rows)
    assert result.passed
    assert warned(result, "that check 'c1' can use")


def test_dropping_the_rows_does_not_hide_that_they_have_stopped():
    settings = config(PARITY, prepare=[{"drop_missing": "g"}], **WEEK)
    assert guards(settings, blanked("g", at >= day(37))) == {"fresh data"}


def test_counted_cases_are_what_the_volume_is_of():
    columns = {"prediction": "p", "weight": "n"}
    rows = ROWS.with_columns(n=pl.when(at < day(33)).then(50).otherwise(5))
    assert guards(config(PARITY, columns=columns, weights="counts", **WEEK), rows) == {
        "usual volume"
    }


def test_empty_windows_do_not_make_few_rows_usual():
    stray = days([0]).head(1).with_columns(at - timedelta(days=9000))
    for before in (pl.concat([stray, days(range(26, 33))]), days(range(12))):
        rows = pl.concat([before, days(range(33, 40)).gather_every(9)])
        assert "usual volume" in guards(config(PARITY, **WEEK), rows)


def test_a_checks_own_window_is_guarded():
    settings = config({"formula": PARITY, "window": "3d"}, **WEEK | {"window": "20d"})
    assert guards(settings, ROWS.filter((at < day(37)) | (pl.col("id") % 9 == 0))) == {
        "usual volume"
    }


def test_a_source_without_a_past_is_compared_with_earlier_runs():
    settings = config(PARITY, schedule={"cron": "0 2 * * *"}, source="d.csv", output="out")
    settings["max_age"] = False
    ROWS.write_csv("d.csv")
    assert run(settings, night(1)).passed
    blanked("g", pl.col("id") % 3 > 0).write_csv("d.csv")
    assert statuses(audit(settings, night(2)))["usual volume"] == "fail"
    ROWS.with_columns(g=pl.when(g="b").then(pl.lit("c")).otherwise("g")).write_csv("d.csv")
    assert [run(settings, night(n)).verdicts[0].status for n in (2, 3)] == ["no_data"] * 2


def three_groups(is_third):
    return ROWS.with_columns(g=pl.when(is_third).then(pl.lit("c")).otherwise("g"))


def crowd(groups, classes=2, size=300_000):
    """40 days on which all groups are as likely, but for group 3, which stops on day 33."""
    random = np.random.default_rng(0)
    ends = {"day": 40, "g": groups, "y": classes, "p": classes}
    rows = pl.DataFrame({name: random.integers(0, end, size) for name, end in ends.items()})
    rows = rows.with_columns(at=day(0) + pl.duration(days="day"))
    return rows.filter((pl.col("g") != 3) | (at < day(33)))


@pytest.mark.parametrize(("groups", "classes"), [(1_000, 2), (4, 20)])
def test_a_group_that_stops_is_missed_among_many_groups_or_classes(groups, classes):
    keys = {"window": "20d", "task": "binary" if classes == 2 else "multiclass"}
    settings = config("gap(accuracy by g) <= 0.9", **WEEK | keys)
    (verdict,) = audit(settings, night(39), data=crowd(groups, classes)).verdicts
    assert verdict.status == "no_data"
    assert "no longer has usable rows of 3," in verdict.message


def test_groups_that_are_too_many_to_follow_by_day_are_told(monkeypatch):
    settings, rows = config("gap(accuracy by g) <= 0.9", **WEEK | {"window": "20d"}), crowd(3)
    assert not warned(audit(settings, night(39), data=rows), "to count by day")
    monkeypatch.setattr("fairpipe.cubes.specs.AggregateSpec.most_cells", 100)
    assert warned(audit(settings, night(39), data=crowd(30)), "'g' has too many groups")


@pytest.mark.parametrize(("window", "stop"), [("7d", 33), ("1d", 39), ("1d", 37), ("20d", 35)])
def test_a_group_that_stops_keeps_the_checks_by_it_from_passing(window, stop):
    rows = three_groups((pl.col("id") % 4 == 0) & (at < day(stop)))
    settings = config(
        "gap(positive_rate by g) <= 0.9", "accuracy >= 0", **WEEK | {"window": window}
    )
    result = audit(settings, night(39), data=rows)
    assert statuses(result) == {"c0": "no_data", "c1": "pass"}
    assert "no longer has usable rows of c" in result.verdicts[0].message
    if window == "7d":
        assert command("verify", fairpipe.publish(result, "out")).status == 0
        accepted = settings | {"prepare": [{"filter": 'g != "c"'}]}
        assert audit(accepted, night(39), data=rows).passed


def test_absent_days_are_named_but_not_those_that_always_rest():
    rows = ROWS.filter(at.dt.weekday() < 6, at != day(35))
    [warning] = warned(audit(config(PARITY, **WEEK), night(39), data=rows), "has no row of")
    assert warning.count("2026-") == 1
    assert str(day(35)) in warning


def late(*formulas, brings=("y",), **keys):
    ROWS.select("id", *brings).write_parquet("late.parquet")
    join = {"source": "late.parquet", "key": "id", "columns": [*brings], "maturity": "10d"}
    settings = config(*formulas, join=join, time="at", window="7d") | keys
    return audit(settings, night(39), data=ROWS.drop(brings))


def waiting(result):
    return ["ending 10d earlier" in verdict.message for verdict in result.verdicts]


def test_what_python_makes_waits_unless_it_says_what_it_reads(tmp_path):
    (tmp_path / "marks.py").write_text("def mark(rows):\n    return rows.with_columns(m=True)\n")
    step = {"function": "marks:mark", "adds": ["m"], "same_rows": True}
    told = step | {"inputs": ["g"]}
    assert waiting(late("P(m) >= 0", PARITY, prepare=[{"python": step}])) == [True, False]
    assert waiting(late("P(m) >= 0", prepare=[{"python": told}])) == [False]
    transforms = {"a": [{"python": step}], "b": [{"python": told}]}
    checks = (f"after {name}: {PARITY}" for name in transforms)
    assert waiting(late(*checks, transforms=transforms)) == [True, False]
    with pytest.raises(InputError, match="`adds`"):
        late("P(m) >= 0", prepare=[{"python": "marks:mark"}])


def test_a_late_decision_makes_every_check_wait():
    result = late("positive_rate >= 0", brings=("y", "p"))
    mature = ROWS.filter(at.is_between(day(23), day(29)))
    assert result.verdicts[0].value == pytest.approx(mature["p"].mean())
    overall = result.statistics_frame.filter(statistic="positive_rate").row(0, named=True)
    assert overall["value"] == pytest.approx(mature["p"].mean())


@pytest.mark.parametrize("step", ["drop_missing", {"reweigh": "g"}, {"filter": "y == 1"}])
def test_preparing_by_a_late_column_is_refused_for_checks_on_the_newest_rows(step):
    with pytest.raises(ConfigError, match="move that step to a transformation"):
        late(PARITY, prepare=[step])
    assert waiting(late(f"after t: {PARITY}", transforms={"t": [step]})) == [True]


def healthy_feed(random, length):
    """It grows, slows at weekends, shuts on holidays, and has a rare group that comes and goes."""
    weekend, growth = random.choice([0, 0.3, 1]), random.uniform(0, 0.01)
    numbers = np.arange(length)
    is_weekend = np.array([day(int(number)).weekday() > 4 for number in numbers])
    usual = 300 * np.exp(growth * numbers + random.normal(0, 0.1, length))
    usual *= np.where(is_weekend, weekend, 1) * (numbers % 45 != random.integers(45))
    number = np.repeat(numbers, random.poisson(usual))
    is_rare = (random.random(length) < 0.3)[number] & (random.random(len(number)) < 0.05)
    draws = {name: random.random(len(number)) for name in ("g", "p", "y", "gap")}
    return pl.DataFrame(draws | {"number": number, "rare": is_rare}).select(
        at=pl.lit(day(0)) + pl.duration(days="number"),
        g=pl.when("rare").then(2).when(pl.col("g") < 0.9).then((pl.col("g") < 0.4).cast(int)),
        p=pl.col("p") < 0.5,
        y=pl.when(pl.col("gap") < 0.7).then(pl.col("y") < 0.4),
    )


@pytest.mark.slow
def test_guards_trip_on_under_one_healthy_night_in_a_hundred():
    alarms = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        rows, window = healthy_feed(random, 130), ("7d", "14d", "30d")[seed % 3]
        checks = "gap(positive_rate by g) >= 0", "accuracy >= 0"
        settings = config(*checks, profiles=False, **WEEK | {"window": window})
        alarms += [not audit(settings, night(n), data=rows).passed for n in range(70, 130, 2)]
    assert np.mean(alarms) < 0.01


def damaged(random, rows, people):
    """The bias of the last five days is lost in one of several ways."""
    is_lost = at >= day(35)
    match random.integers(7):
        case 0:
            return rows.filter(~is_lost), people
        case 1:
            return blanked(str(random.choice(["p", "id"])), is_lost, rows), people
        case 2:
            return rows.filter(~is_lost | (pl.col("id") % 10_000 < random.integers(20))), people
        case 3:
            later = pl.when(is_lost).then(at + timedelta(days=5)).otherwise(at)
            return rows.with_columns(at=later), people
        case 4:
            return rows, people.filter(~is_lost)
        case 5:
            return rows, blanked("g", is_lost, people)
    return rows.join(people.filter(is_lost, g="b"), "id", "anti"), people


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_an_audit_that_fails_never_passes_for_what_was_lost(seed, tmp_path):
    random = np.random.default_rng(seed)
    whole = pl.concat([days(range(35)), days(range(35, 40), rates=(0.7, 0.1))])
    keys = {"source": "days", "join": {"source": "people.parquet", "key": "id"}}
    keys["prepare"] = [[], ["drop_missing"], [{"deduplicate": "id"}]][random.integers(3)]
    settings = config(PARITY, **WEEK | keys)

    def passes(rows, people):
        for path in tmp_path.glob("days/*"):
            path.unlink()
        for (date,), part in rows.group_by("at"):
            for copy in range(1 + (random.random() < 0.1)):
                part.write_parquet(f"days/{date}-{copy}.parquet", mkdir=True)
        people.drop("at").write_parquet("people.parquet")
        return audit(settings, night(39)).passed

    rows, people = whole.drop("g"), whole.select("id", "at", "g")
    assert not passes(rows, people)
    assert not passes(*damaged(random, rows, people))


@pytest.mark.parametrize(
    ("formula", "column"),
    [
        ("gap(positive_rate by h) <= 0.9", "p"),
        ("gap(recall by h) <= 0.9", "y"),
        ("gap(positive_rate by (g, h)) <= 0.9", "g"),
        ('given h == "north": positive_rate >= 0', "h"),
    ],
)
def test_a_part_whose_usable_rows_stop_is_not_judged_on_its_old_ones(formula, column):
    names = pl.when(pl.col("id") % 4 == 0).then(pl.lit("north")).otherwise(pl.lit("south"))
    rows, settings = ROWS.with_columns(h=names), config(formula, **WEEK)
    assert audit(settings, night(39), data=rows).passed
    stopped = blanked(column, (at >= day(35)) & (pl.col("h") == "north"), rows)
    assert audit(settings, night(39), data=stopped).verdicts[0].status == "no_data"


def test_scores_that_stop_are_missed_beside_decisions_that_go_on():
    rows = blanked("s", at >= day(36), ROWS.with_columns(s=pl.col("id") % 7 / 7))
    columns = {"label": "y", "prediction": "p", "score": "s"}
    assert guards(config("auc >= 0", columns=columns, **WEEK), rows) >= {"fresh data"}


def test_a_table_of_positives_may_not_stop_nor_list_one_decision_alone():
    join = {"source": "y.parquet", "key": "id", "absent": "negative"}

    def found(where):
        ROWS.filter(where, y=1).select("id").write_parquet("y.parquet")
        return statuses(audit(config(RECALL, join=join, **WEEK), night(39), data=ROWS.drop("y")))

    assert found(True) == {"c0": "pass"}
    assert found(at < day(35))["fresh data"] == "fail"
    assert found(pl.col("p") == 1) == {"c0": "no_data"}


def test_another_maturity_does_not_open_a_gate_on_the_previous_run():
    def tonight(maturity, number):
        join = {"source": "y.parquet", "key": "id", "maturity": maturity}
        settings = config("change(recall from previous) >= -1", join=join, output="out", **WEEK)
        result = audit(settings, night(number), data=ROWS.drop("y"))
        fairpipe.publish(result)
        return result.passed

    ROWS.select("id", "y").write_parquet("y.parquet")
    assert [tonight("5d", 37), tonight("4d", 38)] == [True, False]
