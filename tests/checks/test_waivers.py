"""A waiver keeps a finding from failing the audit, and covers nothing else."""

import json

import polars as pl
import pytest

import fairpipe
from tests.support.commands import command, command_on

TERMS = {"until": "2026-01-20", "reason": "<b>retraining</b>", "owner": "model risk"}
PARITY = {"parity": "positive_rate", "by": "g", "min_ratio": 0.8}


def rows(**selected):
    """Twenty of each group, unless it is given as (selected, size)."""
    sizes = {g: n if isinstance(n, tuple) else (n, 20) for g, n in selected.items()}
    people = [(g, int(i < n), i % 2) for g, (n, size) in sizes.items() for i in range(size)]
    return pl.DataFrame(people, ["g", "p", "y"], orient="row")


UNFAIR = rows(a=10, b=7)


def settings(check=PARITY, waiver=(), **keys):
    check = {"formula": check} if isinstance(check, str) else check
    checks = [{"name": "c", **check, "waiver": TERMS | dict(waiver)}]
    return {"name": "w", "columns": {"prediction": "p", "label": "y"}, "checks": checks} | keys


def audit(*arguments, data=UNFAIR, as_of="2026-01-10", **keys):
    return fairpipe.check(settings(*arguments, **keys), data, as_of=as_of)


@pytest.mark.parametrize(
    ("as_of", "zone", "is_waived"),
    [
        ("2026-01-20T23:59Z", "UTC", True),
        ("2026-01-21T00:00Z", "UTC", False),
        ("2026-01-21T04:00Z", "America/New_York", True),
        ("2026-01-20T16:00Z", "Asia/Tokyo", False),
    ],
)
def test_it_ends_with_its_last_day_in_the_audits_zone(as_of, zone, is_waived):
    result = audit(as_of=as_of, timezone=zone)
    (verdict,) = result.verdicts
    assert (result.status, result.passed, verdict.waived) == ("fail", is_waived, is_waived)
    assert ("ended with 2026-01-20" in verdict.waiver) != is_waived


@pytest.mark.parametrize(
    ("check", "covered", "too_strict"),
    [
        (PARITY, 0.7, 0.71),
        ({"parity": "positive_rate", "by": "g", "max_gap": 0.1}, 0.15, 0.14),
        ("for each g: positive_rate >= 0.6", 0.35, 0.4),
        ("(recall >= 0 or positive_rate >= 0.99) and ratio(positive_rate by g) >= 0.8", 0.7, 0.75),
    ],
)
def test_tolerate_bounds_the_worst_value_that_matters(check, covered, too_strict):
    assert audit(check, {"tolerate": covered}).passed
    result = audit(check, {"tolerate": too_strict})
    assert not result.passed
    assert "only" in result.verdicts[0].waiver


def test_a_pass_is_not_waived_and_an_open_question_is():
    (passing,) = audit(data=rows(a=10, b=10)).verdicts
    assert (passing.waived, passing.waiver) == (False, None)
    result = audit(confidence=0.95)
    assert (result.status, result.passed) == ("inconclusive", True)


HOLED = UNFAIR.with_columns(y=pl.when(pl.int_range(40) % 4 < 2).then("y"))


@pytest.mark.parametrize(
    ("check", "keys"),
    [
        (PARITY, {"data": rows(a=10)}),
        (PARITY, {"expect_groups": {"g": ["a", "b", "gone"]}}),
        ('positive_rate > 0.9 and given g == "gone": recall > 0', {}),
        ('not (positive_rate < 0.9 or given g == "gone": recall > 0)', {}),
        ("accuracy > 0.99", {"data": HOLED, "missing": "skip", "min_coverage": 0.9}),
    ],
)
def test_lacking_data_is_not_covered_even_behind_a_failure(check, keys):
    result = audit(check, **keys)
    assert not result.passed
    assert "does not cover" in result.verdicts[0].waiver


def test_a_guard_is_not_covered():
    stale = UNFAIR.with_columns(at=pl.date(2025, 1, 1))
    result = audit(data=stale, time="at", max_age="2d")
    assert [each.check for each in result.violations] == ["fresh data"]


@pytest.mark.parametrize(
    ("check", "waiver", "problem"),
    [
        (PARITY, {"owner": " "}, "owner"),
        (PARITY, {"until": "soon"}, "until"),
        (PARITY, {"tolerate": 70}, "between 0 and 1"),
        (PARITY | {"max_gap": 0.1}, {"tolerate": 0.5}, "all lower or all upper"),
        ("not recall < 0.5", {"tolerate": 0.5}, "all lower or all upper"),
        ({"scan": "positive_rate", "over": ["g"], "max_gap": 0.1}, {"tolerate": 0.5}, "tolerate"),
    ],
)
def test_unclear_terms_are_refused(check, waiver, problem):
    with pytest.raises(fairpipe.ConfigError, match=problem):
        audit(check, waiver)


@pytest.mark.parametrize(("tolerate", "is_waived"), [(0, True), (0.5, False)])
def test_a_withheld_group_counts_against_tolerate_and_stays_unnamed(tmp_path, tolerate, is_waived):
    result = audit(PARITY, {"tolerate": tolerate}, data=rows(a=10, b=7, tiny=(0, 2)))
    run = fairpipe.publish(result, tmp_path)
    assert pl.read_ipc(run / "verdicts.arrow")["waived"].item() == result.passed == is_waived
    assert not [path for path in run.rglob("*.*") if b"tiny" in path.read_bytes()]
    assert command("verify", run).status == 0
    next((tmp_path / ".private").rglob("*.zip")).unlink()
    assert command("verify", run).status == 0


def test_all_that_is_published_shows_it_and_agrees_on_the_outcome(tmp_path):
    waived, ended = (fairpipe.publish(audit(as_of=f"2026-01-{d}"), tmp_path) for d in (10, 21))
    for run, passed in ((waived, True), (ended, False)):
        assert json.loads((run / "validation.json").read_text())["success"] is passed
        assert command("verify", run).status == 0
    assert json.loads((waived / "advisory_validation.json").read_text())["success"] is False
    page = (waived / "report.html").read_text()
    assert "with 1 waiver" in page
    assert "Waived by model risk until 2026-01-20: &lt;b&gt;retraining" in page
    assert "ended with 2026-01-20" in (ended / "report.html").read_text()
    assert (tmp_path / "w/index.html").read_text().count("c (waived)") == 1
    assert command("history", tmp_path / "w").out.count("c (waived)") == 1
    assert "Waived by model risk" in command("history", tmp_path / "w", "--check", "c").out
    assert "Waived by model risk" in command("explain", waived, "c").out


@pytest.mark.parametrize("format", ["table", "json", "markdown", "junit"])
def test_each_format_shows_it(tmp_path, format):
    ran = command_on(
        tmp_path, "check", settings(), UNFAIR, "--as-of=2026-01-10", "--format", format
    )
    assert ran.status == 0
    assert "Waived by model risk until 2026-01-20" in ran.out
