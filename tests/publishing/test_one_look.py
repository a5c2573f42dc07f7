"""What a run tells at a glance."""

from datetime import UTC, datetime

import polars as pl
import pytest

import fairpipe
from tests.support.audits import audit, settings, span
from tests.support.commands import command

ROWS = pl.DataFrame({"y": [1, 0] * 10, "p": [1, 0, 1, 1] * 5, "g": ["a"] * 18 + ["b"] * 2})


@pytest.mark.parametrize(("bound", "ending"), [(0.7, "pass"), (0.8, "failure")])
def test_more_rows_are_said_to_settle_it_one_way(bound, ending):
    (verdict,) = audit(ROWS, f"accuracy >= {bound}", confidence=0.95).verdicts
    assert verdict.message.endswith(f"would settle it as a {ending}")


def test_a_gap_cannot_change_by_more_than_a_hundred_points():
    rows = ROWS.with_columns(q=1 - pl.col("p"))[-4:]
    keys = {"transforms": {"t": [{"use": {"prediction": "q"}}]}, "confidence": 0.99}
    low, high = span(audit(rows, "change(gap(accuracy by g) from t) <= 0", **keys))
    assert -1 <= low < high <= 1


@pytest.mark.slow
def test_runs_of_different_models_stack_and_are_not_called_unchanged(tmp_path):
    check = {"name": "c", "formula": "accuracy > 0.9", "severity": "warn"}
    config = settings(checks=[check], output=str(tmp_path))
    runs = [
        fairpipe.publish(fairpipe.check(config, ROWS, as_of=f"2026-01-0{day}", tags={"v": day}))
        for day in (1, 2)
    ]
    stacked = pl.read_ipc(tmp_path / "test/*/verdicts.arrow").select("audit", "run_id", "as_of")
    assert stacked.rows() == [
        ("test", run.name, datetime(2026, 1, day, tzinfo=UTC)) for day, run in enumerate(runs, 1)
    ]
    assert "with different models or tags" in (runs[1] / "report.html").read_text()
    assert command("history", tmp_path / "test").out.count("PASSED WITH WARNINGS") == 2
    assert "v=2" in command("history", tmp_path / "test", "--check", "c").out
