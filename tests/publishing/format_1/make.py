"""Made `run/` from SYNTHETIC rows: `python -m tests.publishing.format_1.make`.

Every later version must read that run, so never make it again to get a test to pass.
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import fairpipe
from tests.support.publishing import PARITY, people, settings

CONFIG = settings(
    PARITY,
    {"name": "by-age", "formula": "after strict: for each g: given age > 30: recall >= 0.3"},
    {"name": "no-worse", "formula": "change(accuracy from previous) >= -0.2"},
    {"name": "ranks", "formula": "auc >= 0.99", "severity": "warn"},
    source="rows.csv",
    transforms={"strict": [{"threshold": 0.7}]},
    profiles=False,
)


def main():
    target = Path(__file__).resolve().with_name("run")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for day in (1, 2):
            people({"a": 300, "b": 200}, seed=day).write_csv("rows.csv")
            result = fairpipe.check(CONFIG | {"fail_on": []}, as_of=f"2026-01-0{day}")
            run = fairpipe.publish(result)
        shutil.copytree(run, target)


if __name__ == "__main__":
    main()
