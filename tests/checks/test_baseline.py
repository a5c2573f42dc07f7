"""A fixed baseline: a period, a pinned run or a file."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import fairpipe
from tests.support.commands import command
from tests.support.nights import audit, config, day, days, night, run, statuses, warned

GATE = {"no_worse": "demographic_parity", "by": "g", "than": "baseline", "margin": 0.1}
PERIOD = {"from": day(0), "to": day(5)}
ROWS = pl.concat([days(range(10)), days(range(10, 20), rates=(0.6, 0.3))])
EARLY, LATE = ROWS.filter(pl.col("at") < day(5)), ROWS.filter(pl.col("at") >= day(15))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.write_parquet("rows.parquet")


def nightly(*checks, **keys):
    usual = {"source": "rows.parquet", "time": "at", "window": "5d", "output": "out"}
    return config(*checks or [GATE], **usual | keys)


def gap(rows, column="p"):
    rates = rows.group_by("g").agg(pl.col(column).mean())[column]
    return rates.max() - rates.min()


def baseline_of(kind, *checks, **keys):
    if kind == "source":
        EARLY.drop("at").write_csv("validation.csv")
        return {"source": "validation.csv"}
    if kind == "run":
        return {"run": Path(run(nightly(*checks or ["true"], **keys), night(4)).run_dir).name}
    return PERIOD


KINDS = pytest.mark.parametrize("kind", ["period", "run", "source"])


@KINDS
@pytest.mark.parametrize("confidence", [None, 0.9])
def test_the_change_is_that_from_the_baselines_rows_and_the_run_verifies(kind, confidence):
    result = run(nightly(baseline=baseline_of(kind), confidence=confidence), night(19))
    (verdict,) = result.verdicts
    assert (verdict.status, verdict.value) == ("fail", pytest.approx(gap(LATE) - gap(EARLY)))
    assert "previous" not in result.tables
    assert command("verify", result.run_dir).status == 0


@KINDS
def test_each_group_may_be_renamed_before_it_meets_the_baseline(kind):
    keys = {"transforms": {"swapped": [{"recode": {"g": {"a": "b", "b": "a"}}}]}}
    here = "for each g: after swapped: positive_rate >= 0"
    there = "for each g: after swapped: change(positive_rate from baseline) > -0.15"
    result = run(nightly(there, baseline=baseline_of(kind, here, **keys), **keys), night(19))
    (verdict,) = result.verdicts
    late, early = (rows.filter(g="b")["p"].mean() for rows in (LATE, EARLY))
    assert verdict.status == "fail"
    assert pytest.approx(late - early) in result.evidence_frame["value"].to_list()
    assert command("verify", result.run_dir).status == 0


@KINDS
def test_restrictions_and_transformations_apply_to_the_baselines_rows(kind):
    keys = {"transforms": {"truth": [{"use": {"prediction": "y"}}]}}
    here = 'given g == "b": after truth: positive_rate >= 0'
    there = 'given g == "b": after truth: after baseline: positive_rate >= 0'
    result = audit(nightly(there, baseline=baseline_of(kind, here, **keys), **keys), night(19))
    assert result.verdicts[0].value == pytest.approx(EARLY.filter(g="b")["y"].mean())


@KINDS
def test_steps_that_need_all_rows_see_the_baseline_alone(kind):
    keys = {"prepare": [{"deduplicate": ["g", "p", "y"]}]}
    check = "after baseline: count(true) >= 0"
    result = audit(nightly(check, baseline=baseline_of(kind, **keys), **keys), night(19))
    assert result.verdicts[0].value == 8


def test_a_period_shares_the_one_read():
    Path("a.yaml").write_text(
        "{name: n, source: rows.parquet, time: at, window: 5d, columns: {prediction: p},"
        " baseline: {from: 2026-01-01, to: 2026-01-06},"
        " checks: [{name: c, no_worse: positive_rate, by: g, than: baseline}]}"
    )
    shown = command("check", "a.yaml", "--plan").out
    assert "Worlds: 1 read" in shown
    assert "the baseline from 2026-01-01 up to 2026-01-06" in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "why"),
    [
        ({"from": "2020-01-01", "to": "2020-02-01"}, "has no rows"),
        ({"from": day(15), "to": day(21)}, "not over"),
        ({"from": day(30), "to": day(40)}, "not over"),
        ({"run": "20260101T000000Z-0123456789"}, "not among the runs"),
        ({"source": "empty.parquet"}, "has no rows"),
    ],
)
def test_no_formula_passes_without_a_baseline(baseline, why):
    ROWS.clear().write_parquet("empty.parquet")
    checks = GATE, "true or change(positive_rate from baseline) < 0"
    result = run(nightly(*checks, baseline=baseline, fail_on="fail"), night(19))
    assert statuses(result) == {"c0": "no_data", "c1": "no_data", "usable baseline": "fail"}
    assert not result.passed
    assert all(why in each.message for each in result.verdicts)
    assert command("verify", result.run_dir).status == 0


def test_a_baseline_that_only_advice_rests_on_blocks_nothing():
    empty = {"from": "2020-01-01", "to": "2020-02-01"}
    result = audit(nightly(GATE | {"severity": "warn"}, baseline=empty), night(19))
    assert result.passed
    assert warned(result, "has no rows")


def test_a_period_whose_first_days_are_gone_is_named():
    result = audit(nightly(baseline={"from": "2025-12-01", "to": day(5)}), night(19))
    assert warned(result, "the source begins on 2026-01-01")
    assert not warned(audit(nightly(baseline=PERIOD), night(19)), "the source begins")


def test_a_pinned_run_that_lacks_the_counts_blocks_even_on_a_first_night():
    check = (
        "given id > 5: change(positive_rate from baseline) < 1 or change(recall from previous) < 1"
    )
    result = audit(nightly(check, baseline=baseline_of("run")), night(4))
    assert (result.passed, result.verdicts[0].status) == (False, "no_data")
    assert "lacks the counts" in result.verdicts[0].message


@pytest.mark.slow
def test_retention_keeps_the_pinned_run_and_previous_goes_its_own_way():
    baseline = baseline_of("run")
    settings = nightly(GATE, "change(positive_rate from previous) < 1", baseline=baseline)
    results = [run(settings | {"retention": 1}, night(number)) for number in (5, 6, 7, 8)]
    kept = {path.name for path in Path("out/n").glob("2026*")}
    assert baseline["run"] in kept
    assert Path(results[0].run_dir).name not in kept
    assert results[-1].tables["previous"]["run"].item() == Path(results[-2].run_dir).name

    shutil.rmtree(Path("out/n") / baseline["run"])
    assert not run(settings, night(9)).passed
    assert statuses(audit(settings | {"baseline": PERIOD}, night(10)))["c1"] == "pass"


def late_labels():
    ROWS.drop("y").write_parquet("rows.parquet")
    ROWS.select("id", "y").write_parquet("labels.parquet")
    return {"source": "labels.parquet", "key": "id", "maturity": "10d"}


def test_a_period_waits_for_its_labels():
    checks = "after baseline: base_rate >= 0", "after baseline: positive_rate >= 0"
    settings = nightly(*checks, baseline=PERIOD, join=late_labels())
    assert audit(settings, night(19)).verdicts[0].value == pytest.approx(EARLY["y"].mean())
    early = audit(settings, night(12))
    assert statuses(early) == {"c0": "no_data", "c1": "pass"}
    assert "not all mature" in early.verdicts[0].message


@pytest.mark.parametrize("dropped", ["id", "y"])
def test_a_file_takes_from_a_join_only_what_it_lacks(dropped):
    EARLY.drop(dropped).write_parquet("validation.parquet")
    keys = {"baseline": {"source": "validation.parquet"}, "join": late_labels()}
    result = audit(nightly("after baseline: base_rate >= 0", **keys), night(19))
    assert result.verdicts[0].value == pytest.approx(EARLY["y"].mean())


@pytest.mark.parametrize(
    ("rows", "problem"),
    [(ROWS, "2,000 rows not known to be older"), (EARLY.drop("at"), "lacks column 'at'")],
)
def test_a_file_that_takes_late_labels_must_show_that_it_is_mature(rows, problem):
    rows.drop("y").write_csv("validation.csv")
    keys = {"baseline": {"source": "validation.csv"}, "join": late_labels()}
    with pytest.raises(fairpipe.InputError, match=problem):
        audit(nightly("after baseline: base_rate >= 0", **keys), night(19))
    assert audit(nightly("after baseline: positive_rate >= 0", **keys), night(19)).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "first_listed", "why"),
    [
        ("period", 0, None),
        ("period", 2, "first days have no positive label in 400 cases"),
        ("period", 5, "has no positive label"),
        ("source", 0, None),
        ("source", 5, "has no positive label"),
    ],
)
def test_a_table_of_positives_must_reach_the_baseline(kind, first_listed, why):
    ROWS.drop("y").write_parquet("rows.parquet")
    EARLY.drop("y").write_parquet("early.parquet")
    ROWS.filter(pl.col("at") >= day(first_listed), y=1).select("id").write_parquet("y.parquet")
    keys = {"join": {"source": "y.parquet", "key": "id", "absent": "negative"}, "fail_on": "fail"}
    keys["baseline"] = PERIOD if kind == "period" else {"source": "early.parquet"}
    checks = "after baseline: positive_rate >= 0", "after baseline: base_rate >= 0"
    result = run(nightly(*checks, **keys), night(19))
    assert (result.passed, statuses(result)["c0"]) == (why is None, "pass")
    assert result.verdicts[1].value == (None if why else pytest.approx(EARLY["y"].mean()))
    assert (why or "") in result.verdicts[1].message
    assert command("verify", result.run_dir).status == 0
    assert audit(nightly(checks[0], **keys), night(19)).passed


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["period", "run", "source", "previous"])
@pytest.mark.parametrize("confidence", [None, 0.9])
def test_a_group_that_is_gone_hides_no_gap_among_the_others(kind, confidence):
    gone = days(range(5), rates=(0.05, 0.05)).with_columns(g=pl.lit("x"))
    pl.concat([gone, ROWS]).write_parquet("rows.parquet")
    pl.concat([gone, EARLY]).write_parquet("early.parquet")
    keys = {"baseline": {"source": "early.parquet"} if kind == "source" else baseline_of(kind)}
    if kind == "previous":
        run(nightly("true"), night(4))
    gate = GATE | {"than": "previous" if kind == "previous" else "baseline"}
    checks = gate, gate | {"compare": "ratio"}
    result = run(nightly(*checks, confidence=confidence, **keys), night(19))
    assert statuses(result) == {"c0": "fail", "c1": "fail"}
    assert result.verdicts[0].value == pytest.approx(gap(LATE) - gap(EARLY))
    assert "without x" in result.verdicts[0].message
    assert command("verify", result.run_dir).status == 0


@pytest.mark.parametrize("world", ["baseline", "previous"])
@pytest.mark.parametrize(
    ("keys", "is_alike"),
    [
        ({"prepare": [{"filter": "id > 50"}]}, False),
        ({"prepare": [{"derive": {"y": "1 - y"}}]}, False),
        ({"prepare": [{"derive": {"g": "CASE WHEN y = 1 THEN 'a' ELSE g END"}}]}, False),
        ({"prepare": [{"use": {"label": "p"}}]}, False),
        ({"columns": {"prediction": "p", "label": "y", "weight": "id"}}, False),
        ({"columns": {"score": "p", "label": "y"}, "threshold": 0.5}, True),
        (
            {"prepare": [{"derive": {"s": "p / 2"}}, {"use": {"score": "s", "threshold": 0.4}}]},
            True,
        ),
    ],
)
def test_an_earlier_run_is_compared_only_if_it_counted_the_same_cases(world, keys, is_alike):
    settings = nightly(GATE | {"than": world}, baseline=baseline_of("run"), **keys)
    verdict = audit(settings, night(19)).verdicts[0]
    assert verdict.severity == "error"
    assert verdict.value == (pytest.approx(gap(LATE) - gap(EARLY)) if is_alike else None)
    assert ("counted other rows" in verdict.message) != is_alike


def test_a_transformation_may_be_named_baseline_without_the_key():
    keys = {"transforms": {"baseline": [{"use": {"prediction": "y"}}]}}
    result = audit(nightly(**keys), night(19))
    assert result.verdicts[0].value == pytest.approx(gap(LATE) - gap(LATE, "y"))


PINNED = {"run": "20260101T000000Z-0123456789"}


@pytest.mark.parametrize(
    ("check", "keys", "problem"),
    [
        (GATE, {}, "needs the key `baseline`"),
        (GATE, {"baseline": {"from": day(0)}}, "give either"),
        (GATE, {"baseline": PERIOD | PINNED}, "give either"),
        (GATE, {"baseline": {"from": day(1), "to": day(1)}}, "later than"),
        (GATE, {"baseline": {"run": "../other"}}, "a run's id"),
        (GATE, {"baseline": PERIOD, "time": None, "window": None}, "needs `time`"),
        (GATE, {"baseline": PINNED, "output": None}, "name the `output`"),
        (GATE, {"baseline": {"source": "nowhere.csv"}}, "baseline: .*nowhere.csv"),
        (GATE, {"baseline": PERIOD, "transforms": {"baseline": []}}, "rename"),
        ("flip_rate(baseline) < 0.1", {"baseline": PERIOD}, "other rows"),
        ("after baseline: after previous: true", {"baseline": PERIOD}, "inside `baseline`"),
        (
            "after baseline: winf(id, predicted, not predicted) < 1",
            {"baseline": PINNED},
            "kept counts",
        ),
    ],
)
def test_what_cannot_work_is_refused(check, keys, problem):
    with pytest.raises(fairpipe.InputError, match=problem):
        audit(nightly(check, **keys), night(19))
