"""Made `tie.tar.xz` from SYNTHETIC rows, run as a script with the release 46fb041 installed.

Every score is 0.1, and the release failed the gap between the groups' means by rounding. Every
later version must verify the run, so never make it again to get a test to pass.
"""

import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl

import fairpipe

ARCHIVE = Path(__file__).resolve().with_name("tie.tar.xz")
CONFIG = {
    "name": "tie",
    "columns": {"label": "y", "score": "p"},
    "threshold": 0.5,
    "checks": [{"name": "level", "formula": "gap(mean(p) by g) <= 0"}],
}


def main():
    rows = pl.DataFrame({"g": [*"a" * 46, *"b" * 34], "y": [0, 1] * 40, "p": 0.1})
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        result = fairpipe.check(CONFIG, rows, as_of="2026-01-01")
        assert 0 < result.verdicts[0].value < 1e-15
        fairpipe.publish(result)
        with tarfile.open(ARCHIVE, "x:xz") as archive:
            archive.add("audits")


if __name__ == "__main__":
    main()
