"""Made `nights.tar.xz` from SYNTHETIC rows, run as a script with the release 46fb041 installed.

The archive holds a week of daily files, a config for each audit, and what `fairpipe run` stored on
two nights. Every later version must continue those runs, so never make it again to get a test to
pass.
"""

import json
import random
import tarfile
import tempfile
from contextlib import chdir
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

import fairpipe

ARCHIVE = Path(__file__).resolve().with_name("nights.tar.xz")
ZONE = ZoneInfo("America/New_York")
# The clocks change on the fourth day.
DAYS = [date(2025, 3, 6) + timedelta(days=n) for n in range(8)]
BIASED_DAYS = DAYS[:2]
*STORED_NIGHTS, NEXT_NIGHT = (datetime.combine(day, time(2), ZONE) for day in DAYS[5:])


def audit(*checks, **keys):
    named = [
        {"name": f"c{place}", **({"formula": check} if isinstance(check, str) else check)}
        for place, check in enumerate(checks)
    ]
    rows = {"source": "decisions", "time": "at", "timezone": ZONE.key, "window": "3d"}
    roles = {} if "task" in keys else {"columns": {"label": "y", "score": "p"}, "threshold": 0.5}
    return rows | roles | {"output": "audits", "groups": ["g"], "checks": named} | keys


def since_previous(term):
    return f"change({term} from previous) in [-0.9, 0.9]"


AUDITS = {
    "multiclass": audit(
        since_previous("accuracy"),
        since_previous('gap(recall("v") by g)'),
        {"parity": "positive_rate", "by": "g", "max_gap": 0.9},
        task="multiclass",
        columns={"label": "grade", "prediction": "guessed_grade"},
    ),
    "regression": audit(
        since_previous("mean_squared_error"),
        since_previous("gap(mean_error by g)"),
        since_previous("mean(x)"),
        task="regression",
        columns={"label": "x", "prediction": "p"},
    ),
    "sampling-weights": audit(
        since_previous("recall"),
        since_previous("ratio(positive_rate by g)"),
        columns={"label": "y", "score": "p", "weight": "fractional_weight"},
        confidence=0.9,
    ),
    "counts": audit(
        since_previous("precision"),
        "change(count(predicted) from previous) <= 1000",
        columns={"label": "y", "score": "p", "weight": "whole_weight"},
        weights="counts",
    ),
    "soft": audit(since_previous("gap(false_positive_rate by g)"), threshold="soft"),
    "joint": audit(
        since_previous("change(accuracy from champion)"),
        "flip_rate(champion) <= 0.9",
        {"no_worse": "recall", "by": "g", "margin": 0.9},
        "change(auc from champion) >= -0.5",
        transforms={"champion": [{"use": {"score": "q", "threshold": 0.5}}]},
        confidence=0.95,
    ),
    "previous": audit(
        since_previous("gap(recall by (g, h))"),
        f"given x > 0.25 and h == 1: {since_previous('P(tp | x < 1)')}",
        f"after strict: {since_previous('positive_rate')}",
        f"for each g: {since_previous('accuracy')}",
        "after previous: base_rate > 0.1",
        since_previous("gap(P(predicted) by g control h)"),
        {"formula": since_previous("accuracy"), "window": "36h"},
        {"formula": since_previous("accuracy"), "window": "all"},
        transforms={"strict": [{"filter": "x > 0"}, {"threshold": 0.75}]},
        prepare=[{"filter": "q > 0"}],
    ),
    "maturity": audit(
        since_previous("gap(recall by g)"),
        since_previous("positive_rate"),
        {"formula": since_previous("base_rate"), "window": "1d"},
        {"name": "watch", "monitor": "equal_opportunity", "by": "g", "max_gap": 0.05}
        | {"severity": "warn"},
        window="2d",
        columns={"label": "repaid", "score": "p"},
        join=[
            {"source": "repaid.parquet", "key": "loan", "columns": ["repaid"]}
            | {"maturity": "1d", "absent": "negative"}
        ],
    ),
    "monitor": audit(
        since_previous("positive_rate"),
        {"name": "watch", "monitor": "demographic_parity", "by": "g", "max_gap": 0.05}
        | {"severity": "warn"},
    ),
    "withholding": audit(
        since_previous("recall"),
        {"parity": "positive_rate", "by": "region", "max_gap": 0.9},
        groups=["g", "region"],
        min_group_size=11,
        withhold_under=11,
    ),
    "hiring": audit(
        since_previous("ratio(positive_rate by g)"),
        {"parity": "four_fifths", "by": "h", "severity": "warn"},
        hiring={"sex": "h", "race": "g"},
        positive_is="favourable",
    ),
}


def decisions(day, rows=160):
    rng = random.Random(day.toordinal())

    def decision(number):
        g, score, grade = rng.choice("ab"), rng.randint(0, 16) / 16, rng.choice("uvw")
        return {
            "at": datetime.combine(day, time(rng.randrange(3, 24)), ZONE),
            "loan": day.day * 1000 + number,
            "g": g,
            "h": rng.randint(0, 1),
            "region": rng.choice(["north", "south"]) if number else "island",
            "x": rng.randint(0, 8) / 8,
            "p": score / 2 if g == "b" and day in BIASED_DAYS else score,
            "q": rng.choice([score, rng.randint(0, 16) / 16]),
            "y": int(rng.random() < score),
            "grade": grade,
            "guessed_grade": rng.choice([grade, rng.choice("uvw")]),
            "whole_weight": rng.randint(1, 4),
            "fractional_weight": rng.randint(1, 16) / 8,
        }

    return pl.DataFrame(map(decision, range(rows)))


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("decisions").mkdir()
        for day in DAYS[:-1]:
            decisions(day).write_parquet(f"decisions/{day}.parquet")
        repaid = pl.read_parquet("decisions").filter(y=1).select("loan", repaid="y")
        repaid.write_parquet("repaid.parquet")
        for name, config in AUDITS.items():
            Path(f"{name}.json").write_text(json.dumps({"name": name} | config, indent=1))
            for as_of in STORED_NIGHTS:
                fairpipe.audit_flow(f"{name}.json", as_of=as_of.isoformat()).raise_for_status()
        with tarfile.open(ARCHIVE, "x:xz") as archive:
            archive.add(".")


if __name__ == "__main__":
    main()
