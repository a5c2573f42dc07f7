"""Made `few.tar.xz` from SYNTHETIC rows, run as a script with the release 46fb041 installed.

Each run in it shows a figure about fewer than five people, which is no longer published. Every
later version must verify those runs, so never make them again to get a test to pass.
"""

import random
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl

import fairpipe

ARCHIVE = Path(__file__).resolve().with_name("few.tar.xz")
STATED = {"min_group_size": 11, "withhold_under": 11}


def audit(*checks, **keys):
    named = [
        {"name": f"c{place}", **({"formula": check} if isinstance(check, str) else check)}
        for place, check in enumerate(checks)
    ]
    roles = {} if "task" in keys else {"columns": {"label": "y", "score": "p"}, "threshold": 0.5}
    rows = {"source": "rows.parquet", "missing": "skip", "groups": ["g", "region"]}
    return rows | roles | {"checks": named} | keys


def parity(by, **keys):
    return {"parity": "positive_rate", "by": by, "max_gap": 0.2, **keys}


# The region "island" has two people. Two people of group "c" have a label, and a value of x.
UNSTATED = {
    "group": audit(
        parity("region"),
        parity("g", control="region"),
        "for each region: accuracy >= 0.3",
        'given region == "island": positive_rate <= 1',
        'count(region == "island" and predicted) <= 5',
    ),
    "mean": audit("gap(mean(x) by g) <= 0.9", 'given g == "c": mean(x) <= 1'),
    "regression": audit(
        "gap(mean_error by g) <= 0.9",
        "for each g: mean_absolute_error <= 1",
        task="regression",
        columns={"label": "x", "prediction": "p"},
    ),
    "soft": audit("gap(recall by g) <= 0.9", "for each g: recall >= 0.1", threshold="soft"),
    "soft-parity": audit(parity("g"), parity("region"), threshold="soft"),
    "class": audit(
        {"parity": "positive_rate", "by": "g", "max_gap": 0.9},
        "accuracy >= 0.3",
        task="multiclass",
        columns={"label": "grade", "prediction": "guessed_grade"},
    ),
}
# A stated limit withheld small groups then too, but not yet a few values or a rare class.
AUDITS = UNSTATED | {f"stated-{name}": config | STATED for name, config in UNSTATED.items()}


def people(rows=120):
    rng = random.Random(0)

    def person(number):
        g, score, grade = "abc"[number % 3], rng.randint(1, 15) / 16, rng.choice("uv")
        is_known = g != "c" or number < 6
        return {
            "g": g,
            "region": "island" if number < 2 else rng.choice(["north", "south"]),
            "x": rng.randint(1, 8) / 8 if is_known else None,
            "p": score,
            "y": number % 2 if is_known else None,
            "grade": "rare" if number == 7 else grade,
            "guessed_grade": "rare" if number == 9 else rng.choice([grade, rng.choice("uv")]),
        }

    return pl.DataFrame(map(person, range(rows)))


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        people().write_parquet("rows.parquet")
        for name, config in AUDITS.items():
            fairpipe.publish(fairpipe.check({"name": name} | config, as_of="2026-01-01"))
        with tarfile.open(ARCHIVE, "x:xz") as archive:
            archive.add("audits")


if __name__ == "__main__":
    main()
