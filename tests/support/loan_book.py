"""SYNTHETIC loans up to today, laid out as the config that opens docs/nightly.md expects."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from tests.support.commands import command

MANUAL = Path(__file__).parents[2] / "docs/nightly.md"
DAYS, ROWS_A_DAY = 135, 80


def manuals_config():
    return yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])


def zone_at_noon():
    """Where no day ends during a test."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"


def write_loans(folder, today, *, as_dates=False, biased_day=None):
    """Each woman has a man with her score and outcome, except on the biased day."""
    random = np.random.default_rng(0)
    (folder / "decisions").mkdir(parents=True)
    (folder / "defaults").mkdir()
    ids = np.arange(DAYS * ROWS_A_DAY)
    is_woman, risk = ids % 2 == 0, random.random(len(ids) // 2).repeat(2)
    for ago, rows in enumerate(ids.reshape(DAYS, -1)):
        day = today - timedelta(days=ago)
        times = [datetime.fromisoformat(f"{day}T{n // 2 % 24:02}:30") for n in rows]
        pl.DataFrame(
            {
                "loan_id": rows,
                "applicant_id": rows,
                "decided_at": [day] * len(rows) if as_dates else times,
                "risk": is_woman[rows] * 1.0 if day == biased_day else risk[rows],
            }
        ).write_parquet(folder / f"decisions/{day}.parquet")
    applicants = pl.DataFrame({"applicant_id": ids, "sex": np.where(is_woman, "F", "M")})
    applicants.write_parquet(folder / "applicants.parquet")
    has_defaulted = random.random(len(ids) // 2).repeat(2) < risk / 2
    pl.DataFrame({"loan_id": ids[has_defaulted]}).write_parquet(folder / "defaults/all.parquet")


def runs_in(output, name="loans"):
    """Each published run's folder by its as-of time, in the order in which they were written."""
    manifests = sorted((output / name).glob("[!.]*/manifest.json"), key=lambda p: p.stat().st_mtime)
    return [
        (datetime.fromisoformat(json.loads(path.read_text())["as_of"]), path.parent)
        for path in manifests
    ]


def verdicts_of(run):
    return pl.read_ipc(run / "verdicts.arrow").select("check", "status", "value").rows()


def checked(config, as_of, output):
    """The verdicts of `fairpipe check`."""
    printed = command("check", config, "--json", f"--as-of={as_of}", f"--output={output}").json()
    return [(each["check"], each["status"], each["value"]) for each in printed["verdicts"]]
