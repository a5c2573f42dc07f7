"""The metric that the manual adds in one file and one line gets all that the others have."""

import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.support import inner
from tests.support.commands import command
from tests.support.nights import audit, config, day, days, night, run, statuses

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "architecture.md"
ROWS = days(range(6)).with_columns(s=np.random.default_rng(0).uniform(0.05, 0.95, 1200))
KEYS = {
    "columns": {"label": "y", "score": "s"},
    "threshold": 0.5,
    "time": "at",
    "window": "4d",
    "transforms": {"flipped": [{"derive": {"s": "1 - s"}}]},
}


@pytest.fixture(autouse=True)
def log_loss(monkeypatch):
    found = re.search(r"## Add a metric\n.*?```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    monkeypatch.setitem(sys.modules, "log_loss", module := ModuleType("log_loss"))
    exec(found[1], vars(module))  # noqa: S102
    inner.add_metric(monkeypatch, module.LOG_LOSS)


def losses(first=2, last=5, *, flipped=False, **group):
    rows = ROWS.filter(pl.col("at").is_between(day(first), day(last)), **group)
    return -np.log(np.where(rows["y"] != flipped, rows["s"], 1 - rows["s"]))


def test_it_has_groups_windows_and_change():
    settings = config(
        "log_loss < 2",
        {"performance": "log_loss", "at_most": 2, "window": "1d"},
        {"parity": "log_loss", "by": "g", "max_gap": 1},
        "change(log_loss from flipped) < 1",
        **KEYS,
    )
    values = [verdict.value for verdict in audit(settings, night(5), data=ROWS).verdicts]
    gap = abs(losses(g="a").mean() - losses(g="b").mean())
    change = losses().mean() - losses(flipped=True).mean()
    assert values == pytest.approx([losses().mean(), losses(5).mean(), gap, change])


@pytest.mark.parametrize("term", ["log_loss", "change(log_loss from flipped)"])
def test_it_has_intervals(term):
    sample = losses() - (losses(flipped=True) if "change" in term else 0)
    settings = config(f"{term} in [-9, {sample.mean():.3f}]", confidence=0.9, **KEYS)
    result = audit(settings, night(5), data=ROWS)
    assert statuses(result) == {"c0": "inconclusive"}
    bounds = result.evidence_frame.filter(kind="formula")["low", "high"].row(0)
    assert bounds == pytest.approx(stats.ttest_1samp(sample, 0).confidence_interval(0.9), abs=0.02)


@pytest.mark.slow
def test_it_is_reported_compared_with_the_previous_run_and_verified(tmp_path):
    ROWS.write_parquet(path := tmp_path / "rows.parquet")
    settings = config(
        {"parity": "log_loss", "by": "g", "max_gap": 1},
        "change(log_loss from previous) < 1",
        {"no_worse": "log_loss", "than": "flipped", "margin": 1},
        source=str(path),
        output=str(tmp_path / "out"),
        confidence=0.9,
        **KEYS,
    )
    run(settings, night(4))
    result = run(settings, night(5))
    assert set(statuses(result).values()) == {"pass"}
    assert result.verdicts[1].value == pytest.approx(losses().mean() - losses(1, 4).mean())
    page = (result.run_dir / "report.html").read_text()
    assert "Log loss" in page
    assert f"{losses(g='a').mean():.3f}" in page
    verified = command("verify", result.run_dir)
    assert verified.status == 0, verified
    assert re.search("agrees .*(3 verdicts|3 checks|c2)", verified.out), verified.out
    assert not re.search(r"not recomputed .*'c\d'", verified.out)
