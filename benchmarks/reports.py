"""What the report costs to draw and to keep, and what its profiles add to the read."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import fairpipe
from benchmarks.harness import race, report, seconds
from fairpipe.audit.result import Result
from fairpipe.publishing.provenance import describe
from fairpipe.publishing.report import render_report
from fairpipe.store import Store

DEMO = Path(__file__).resolve().parents[1] / "configs" / "demo.yaml"
CONFIG = {
    "name": "synthetic",
    "columns": {"label": "label", "score": "score"},
    "threshold": 0.5,
    "groups": ["group"],
    "checks": [{"name": "alike", "parity": "equal_opportunity", "by": "group", "max_gap": 0.1}],
}


def synthetic(rows: int, groups: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    score = random.random(rows)
    names = pl.Series([f"g{number}" for number in range(groups)])
    group = names.gather(random.integers(groups, size=rows))
    return pl.DataFrame({"group": group, "score": score, "label": random.random(rows) < score})


def report_on(name: str, result: Result) -> None:
    manifest, pages = describe(result, "run", [], Store("unused"), []), list[str]()
    taken = seconds(lambda: pages.append(render_report(result, manifest, [])))
    size = f"{len(pages[0].encode()) / 1000:.0f} kB"
    report(f"Report, {name}", taken, unit=" s", detail=size)


def main() -> None:
    report_on("the demo, which also compiles the templates", fairpipe.check(DEMO))
    for groups in (500, 100_000):
        report_on(f"{groups:,} groups", fairpipe.check(CONFIG, synthetic(1_000_000, groups)))

    rows = synthetic(10_000_000, 6)
    runs = [partial(fairpipe.check, {**CONFIG, "profiles": on}, rows) for on in (True, False)]
    assert runs[0]().verdicts == runs[1]().verdicts
    profiled, plain = race(*runs)
    detail = f"{profiled:.2f} s against {plain:.2f} s; 10 million rows in memory"
    report("An audit with profiles, over one without", profiled / plain, detail=detail)


if __name__ == "__main__":
    main()
