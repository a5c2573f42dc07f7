"""Made `soft.tar.xz` from SYNTHETIC rows, run as a script with the release 46fb041 installed.

Its soft scores add up to whole numbers, which the release took for numbers of rows. Every later
version must verify the run, so never make it again to get a test to pass.
"""

import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl

import fairpipe

ARCHIVE = Path(__file__).resolve().with_name("soft.tar.xz")
CONFIG = {
    "name": "soft",
    "columns": {"label": "y", "score": "p"},
    "threshold": "soft",
    "missing": "skip",
    "checks": [{"name": "parity", "parity": "positive_rate", "by": "g", "min_ratio": 0.8}],
}


def main():
    groups, scores = [*"a" * 40, *"b" * 34, *[None] * 6], [0.75] * 4 + [0.25, 0.75] * 38
    rows = pl.DataFrame({"g": groups, "y": [0, 1] * 40, "p": scores})
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        fairpipe.publish(fairpipe.check(CONFIG, rows, as_of="2026-01-01"))
        with tarfile.open(ARCHIVE, "x:xz") as archive:
            archive.add("audits")


if __name__ == "__main__":
    main()
