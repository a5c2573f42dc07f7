"""The random audits give the same cubes and verdicts wherever and however they are counted."""

import os
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest

import fairpipe
from fairpipe.data.sources import distinct_rows
from fairpipe.statel.printer import to_text
from tests.support.databases import assert_same
from tests.support.random_audits import replay
from tests.support.random_audits.audit import RandomAudit
from tests.support.random_audits.features import draw

SEEDS = range(*map(int, os.environ.get("FAIRPIPE_TEST_SEEDS", "12").split("-")))
CASES = [
    pytest.param(kind, seed, marks=[pytest.mark.slow] * (kind != "duckdb" or seed > 1))
    for kind, seeds in {"duckdb": SEEDS, "postgres": SEEDS, "spark": SEEDS[::4]}.items()
    for seed in seeds
]


def in_a_file(rows):
    rows.write_parquet(path := f"{len([*Path().iterdir()])}.parquet")
    return path


def outcome(audit, config, as_of, store):
    rows = audit._typed(audit.rows_on(as_of)).with_columns(**audit.spelt)
    joins = [
        join | {"source": store(audit._typed(audit.tables[join["source"]]))}
        for join in config.get("join", [])
    ]
    config = config | {"source": store(pl.concat([rows] * audit.copies)), "join": joins}
    try:
        return fairpipe.check(config, as_of=as_of)
    except fairpipe.InputError as error:
        return error


def without_what_needs_rows(config):
    """Most audits draw some step that does, and would then show nothing of the SQL."""
    whole = ("deduplicate", "sample", "balance", "noise", "swap", "reweigh", "top")

    def kept(steps):
        return [step for step in steps if not any(f"'{word}'" in str(step) for word in whole)]

    transforms = {
        n: kept(steps) or [{"filter": "x < 3"}] for n, steps in config["transforms"].items()
    }
    checks = [check for check in config["checks"] if "scan" not in check]
    return config | {
        "prepare": kept(config.get("prepare", [])),
        "transforms": transforms | ({"top": [{"threshold": 0.25}]} if "top" in transforms else {}),
        "checks": checks,
    }


@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_each_engine_gives_the_same_cubes_and_verdicts(kind, seed, request):
    store, audit = request.getfixturevalue(kind), draw(seed)
    config = audit.config | {"selective_labels": "accept"}
    is_whole = seed % 5 == 4
    config = config if is_whole else without_what_needs_rows(config)
    for as_of, night in zip(audit.nights, audit.case()["nights"], strict=True):
        replay.lay_out(night["files"])
        expected, found = (outcome(audit, config, as_of, each) for each in (in_a_file, store))
        if isinstance(expected, Exception):
            assert isinstance(found, Exception), expected
            continue
        if isinstance(found, Exception):
            raise found
        assert_same(found, expected)
        causes = [each for each in found.warnings if "rows are fetched" in each]
        assert is_whole or all("a check needs each row's" in each for each in causes), causes
        if as_of != audit.nights[-1] and "previous" in audit.features:
            fairpipe.publish(expected)


@pytest.mark.slow
def test_counting_distinct_rows_gives_the_same_cubes_and_verdicts(monkeypatch):
    frames, frame = [], distinct_rows.DistinctRows.frame

    def noting(*given):
        frames.append(frame(*given))
        return frames[-1]

    monkeypatch.setattr(distinct_rows.DistinctRows, "frame", noting)
    merged = 0
    for seed in range(3 * SEEDS.start, 3 * SEEDS.stop):
        audit, results = RandomAudit(seed), []
        checks = [{"name": f"c{n}", "formula": to_text(audit.formula(n))} for n in range(2)]
        config = audit.config | {"checks": checks, "selective_labels": "accept"}
        rows = audit.frame().with_columns(cs.float().round().cast(pl.Int16, strict=False))
        pl.concat([rows] * 3).write_parquet(path := f"{seed}.parquet", row_group_size=50)
        for rows_a_kind in (1e-5, 1e9):
            monkeypatch.setattr(distinct_rows, "_ROWS_A_KIND", rows_a_kind)
            results.append(fairpipe.check(config, source=path))
        assert_same(*results)
        merged += bool(frames)
        frames.clear()
    assert merged >= len(SEEDS)
