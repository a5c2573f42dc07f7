import json
import shutil
from datetime import datetime, timedelta

import polars as pl
import pytest

import fairpipe
from fairpipe.base.errors import ConfigError
from tests.support.commands import command
from tests.support.nights import audit, config, days, night, run, statuses
from tests.support.publishing import listed, manifest_of, verified

STEADY = "change(positive_rate from previous) in [-0.1, 0.1]"


def selecting(count):
    return pl.DataFrame({"g": ["a", "b"] * 50, "y": [1, 1, 0, 0] * 25}).with_columns(
        p=(pl.int_range(100) < count).cast(int)
    )


@pytest.fixture
def nights(tmp_path):
    def audit_night(number, selected, *formulas, stage=run, source=None, **keys):
        path = tmp_path / "rows.parquet"
        selecting(selected).write_parquet(source or path)
        settings = config(*formulas or [STEADY], source=str(path), output=str(tmp_path), **keys)
        return stage(settings, night(0) + timedelta(days=number), source=source)

    return audit_night


def test_until_there_is_a_previous_run_its_checks_only_warn(nights):
    formulas = STEADY, "after previous: false", f"accuracy > 1 and {STEADY}"
    result = nights(0, 0, *formulas, f"precision > 0.9 and {STEADY}", stage=audit)
    found = [(verdict.status, verdict.severity) for verdict in result.verdicts]
    assert found[:2] == [("no_data", "warn")] * 2
    assert found[2:] == [("fail", "error"), ("no_data", "error")]


def test_previous_is_the_newest_earlier_run_that_passed_and_is_no_candidate(nights, tmp_path):
    assert nights(0, 50).passed
    assert nights(1, 55).verdicts[0].value == pytest.approx(0.05)
    assert nights(2, 60, source=tmp_path / "candidate.parquet").passed
    for retry in (3, 3, 3.01):
        failed = nights(retry, 68)
        assert (failed.passed, failed.verdicts[0].value) == (False, pytest.approx(0.13))
    assert nights(1, 58).verdicts[0].value == pytest.approx(0.08)
    assert nights(-1, 0).verdicts[0].status == "no_data"


def test_restrictions_groups_and_transformations_reach_into_the_previous_run(nights):
    formulas = [
        "after previous: given g == 'a': positive_rate >= 0",
        "given actual: change(positive_rate from previous) <= 1",
        "gap(change(positive_rate from previous) by g) <= 1",
        "after only_b: after previous: count(predicted) >= 0",
        "known lately: positive_rate < 0.3",
    ]
    keys = {
        "transforms": {
            "only_b": [{"filter": "g == 'b'"}],
        },
        "relations": {"lately": ["self", "previous"]},
        "fail_on": ["fail"],
    }
    first = nights(0, 21, *formulas, **keys)
    assert first.passed
    result = nights(1, 40, *formulas, **keys)
    values = [verdict.value for verdict in result.verdicts[:4]]
    assert values == pytest.approx([11 / 50, 9 / 50, 1 / 50, 10])
    assert statuses(result)["c4"] == "fail"
    assert result.tables["previous"]["run"].to_list() == [first.run_dir.name]


def test_a_step_that_sees_each_group_alone_works_under_previous(nights):
    formula = "for each g: after previous: after once: count(true) == 2"
    keys = {"transforms": {"once": [{"deduplicate": "p"}]}}
    assert statuses(nights(0, 50, formula, **keys)) == {"c0": "no_data"}
    assert statuses(nights(1, 0, formula, **keys)) == {"c0": "pass"}


def test_a_previous_run_without_the_needed_counts_neither_passes_nor_blocks(nights):
    nights(0, 50, "positive_rate > 0")
    new = "after previous: count(g == 'a' and p == 1) <= 25"
    lacking, known = nights(1, 50, new, STEADY).verdicts
    assert (lacking.status, lacking.severity, known.status) == ("no_data", "warn", "pass")
    assert "lacks the counts" in lacking.message
    assert nights(2, 10, new).verdicts[0].value == 25


def test_a_damaged_previous_run_does_not_pass(nights):
    (nights(0, 50).run_dir / "cube" / "0.arrow").write_bytes(b"rot")
    assert statuses(nights(1, 50, stage=audit)) == {"c0": "no_data"}


def test_with_confidence_the_two_runs_are_independent_samples(nights):
    nights(0, 50, confidence=0.95)
    assert statuses(nights(1, 50, confidence=0.95, stage=audit)) == {"c0": "inconclusive"}
    assert statuses(nights(1, 95, confidence=0.95, stage=audit)) == {"c0": "fail"}


@pytest.mark.parametrize(
    "formula",
    [
        "flip_rate(previous) < 1",
        f"after previous: {STEADY}",
        "change(winf(y, g == 'a', g == 'b') from previous) < 1",
    ],
)
def test_what_the_previous_run_cannot_answer_is_refused(nights, formula):
    with pytest.raises(ConfigError, match="previous"):
        nights(0, 50, formula)


def test_a_run_verifies_after_the_runs_before_it_are_gone(tmp_path, caplog):
    monitor = {"monitor": "recall", "by": "g", "max_gap": 0.1}
    gate = {"no_worse": "accuracy", "than": "previous", "margin": 0.1, "window": "9d"}
    settings = config(STEADY, monitor, gate, time="at", window="14d", output=str(tmp_path))
    first = run(settings, night(13), data=days(range(14)))
    stale = audit(settings, night(20), data=days(range(7, 16)))
    assert [*statuses(stale).values()] == ["pass", "pass", "pass", "fail"]
    fairpipe.publish(stale)
    assert not [record for record in caplog.records if record.name == "fairpipe"]
    shutil.rmtree(first.run_dir)
    assert verified(stale.run_dir)["verified"]


def kept_runs(output):
    """The night of each, and whether it is a candidate."""
    runs = [manifest_of(output / "n" / name) for name in listed(output / "n")]
    return [(datetime.fromisoformat(each["as_of"]).day - 2, each["is_candidate"]) for each in runs]


@pytest.mark.parametrize(("retention", "kept"), [(2, [1, 4, 5]), ("2d", [1, 3, 4, 5])])
@pytest.mark.slow
def test_retention_keeps_the_newest_runs_and_the_previous_one(nights, tmp_path, retention, kept):
    for number, selected in enumerate([50, 50, 90, 90, 90, 90]):
        nights(number, selected, retention=retention)
    assert [number for number, _ in kept_runs(tmp_path)] == kept
    assert nights(6, 55, stage=audit).verdicts[0].value == pytest.approx(0.05)


def test_candidates_do_not_push_out_the_history(nights, tmp_path):
    nights(0, 50, retention=1)
    for number in (1, 2):
        nights(number, 50, retention=1, source=tmp_path / "candidate.parquet")
    assert kept_runs(tmp_path) == [(0, False), (2, True)]


def test_history_follows_runs_checks_and_statistics(nights, tmp_path):
    for number, selected in [(0, 50), (1, 10), (1, 54), (2, 80)]:
        nights(number, selected)
    nights(3, 56, source=tmp_path / "candidate.parquet")
    folder = (tmp_path / "n").rename(tmp_path / "last-year")

    def history(*arguments, status=0):
        ran = command("history", folder, *arguments)
        assert ran.status == status
        return ran.err if status else ran.out

    assert [line.split()[4] for line in history().splitlines()[1:]] == ["PASSED", "PASS", "FAIL"]
    assert "(candidate)" in history("--all").splitlines()[5]
    values = [row["value"] for row in json.loads(history("--check", "c0", "--json"))]
    assert values == pytest.approx([None, 0.04, 0.26])
    rows = json.loads(
        history("--statistic", "selection_rate", "--by", "g", "--last", "1", "--json")
    )
    assert [(row["key"], row["value"]) for row in rows] == [(["a"], 0.8), (["b"], 0.8)]
    assert "0.54" in history("--statistic", "positive_rate")
    assert "did you mean 'accuracy'" in history("--statistic", "acuracy", status=2)
    assert "the groups are: g" in history("--statistic", "recall", "--by", "sex", status=2)
    assert command("history", "nn", "--output", str(tmp_path)).status == 2
