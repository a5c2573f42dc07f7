"""Parquet files that are counted in many chunks give the audit of the same rows in memory."""

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import fairpipe
from tests.support import inner
from tests.support.audits import settings

ROWS = 3000
KINDS = {
    "text": (["a", "b", "a\nb", "é"], pl.String),
    "categories": (["b", "a"], pl.Categorical),
    "enum": (["b", "a"], pl.Enum(["z", "a", "b"])),
    "flag": ([True, False], pl.Boolean),
    "signed": ([-128, -1, 127], pl.Int8),
    "unsigned": ([0, 255], pl.UInt8),
    "years": ([2019, 2026], pl.Int64),
    "negative": ([-1, 1], pl.Int64),
}


@pytest.fixture
def small_chunks(monkeypatch):
    inner.set_size(monkeypatch, "batch of a read", 301)
    inner.set_size(monkeypatch, "chunk", 700)


def drawn(rng, values, dtype=None):
    return pl.Series(values, dtype=dtype).gather(rng.integers(0, len(values), ROWS))


def people(seed=0):
    rng = np.random.default_rng(seed)
    columns = {"y": [0, 1, None], "p": [0, 1], "s": [*range(5)], "w": [1, 2, 5], "h": [*"xy"]}
    columns["g"] = ["a", "b", "c", "?", None]
    return pl.DataFrame({name: drawn(rng, values) for name, values in columns.items()})


@pytest.mark.parametrize("writer", ["polars", "arrow", "arrow, plain"])
@pytest.mark.parametrize("seed", range(8))
def test_the_counts_are_those_of_group_by(small_chunks, tmp_path, writer, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "rows.parquet"
    names = [[*KINDS][seed], *rng.choice(["text", "flag", "negative"], 2)]
    gaps = [None] * (seed % 3)
    table = pl.DataFrame({f"a.{n}": drawn(rng, KINDS[n][0] + gaps, KINDS[n][1]) for n in names})
    # Sorted, so that some row groups lack a value or have none at all.
    table = table.sort(table.columns[0]) if seed % 2 else table
    table = table.with_columns(p=1)
    if writer == "polars":
        table.write_parquet(path, row_group_size=700)
    else:
        plain = {"use_dictionary": False, "store_schema": False} if "plain" in writer else {}
        pq.write_table(table.to_arrow(), path, row_group_size=450, **plain)
    config = settings("true", groups=[table.columns[:-1]]) | {"columns": {"prediction": "p"}}
    counted = fairpipe.check(config, source=path).statistics_frame.filter(pl.col("by") != [])
    expected = table.drop("p").cast(pl.String).group_by(pl.all()).len()
    assert {tuple(key): n for key, n in counted["key", "rows"].rows()} == {
        tuple(key): n for *key, n in expected.rows()
    }


@pytest.mark.parametrize("late", [2**16, -(2**16), 2**40, 5000])
def test_a_late_number_far_from_the_others_is_a_group(small_chunks, tmp_path, late):
    rows = pl.DataFrame({"g": [0] * ROWS + [late], "y": 1, "p": 1})
    rows.write_parquet(tmp_path / "a.parquet", row_group_size=700)
    result = fairpipe.check(settings("true", groups=["g"]), source=tmp_path / "a.parquet")
    counted = result.statistics_frame.filter(statistic="positive_rate", by=["g"])
    assert dict(zip(counted["key"].list.first(), counted["rows"], strict=True)) == {
        "0": ROWS,
        str(late): 1,
    }


AUDITS = {
    "decisions": settings(
        "gap(recall by g) < 0.1", 'given h == "x": P(fp | s > 1) < 0.3', "mean(s) > 1", "auc > 0"
    )
    | {"columns": {"label": "y", "prediction": "p", "score": "s"}},
    "weights": settings("ratio(precision by (g, h)) > 0.5", "count(true) > 0", "mean(s) > 1")
    | {"columns": {"label": "y", "score": "s", "weight": "w"}, "threshold": 2},
    "counts": settings("gap(positive_rate by g control h) < 0.2", "count(predicted) > 0")
    | {"columns": {"prediction": "p", "weight": "w"}, "weights": "counts"},
    "regression": settings("gap(mean_squared_error by g) < 1")
    | {"task": "regression", "columns": {"label": "w", "prediction": "s"}},
    "worlds": settings(
        "change(gap(recall by g) from swapped) < 0.1",
        "flip_rate(swapped) < 0.9",
        "after some: count(true) == 100",
        prepare=[{"filter": "s > 0"}, {"recode": {"g": {"c": "b"}}}],
        transforms={"swapped": [{"derive": {"p": "1 - p"}}], "some": [{"sample": {"rows": 100}}]},
    ),
}


@pytest.mark.parametrize("name", AUDITS)
def test_the_audit_is_that_of_one_batch(tmp_path, request, name):
    for seed, region in enumerate(["north", "south"]):
        (tmp_path / f"region={region}").mkdir()
        rows = people(seed).cast({"s": pl.Int8} if seed else {})
        rows.write_parquet(tmp_path / f"region={region}" / "a.parquet", row_group_size=700)
    source = {"path": str(tmp_path), "missing": {"g": "?"}}
    keys = {"source": source, "missing": "skip", "groups": ["g", "region"], "confidence": 0.9}
    whole = fairpipe.check(AUDITS[name] | keys)
    request.getfixturevalue("small_chunks")
    chunked = fairpipe.check(AUDITS[name] | keys)
    assert chunked.to_json() == whole.to_json()
    assert chunked.tables.keys() == whole.tables.keys()
    for table in chunked.tables:
        assert_frame_equal(chunked.tables[table], whole.tables[table])


def test_a_flaw_is_counted_in_all_its_rows_and_named_by_its_first(small_chunks, tmp_path):
    table = people()
    table.write_parquet(tmp_path / "a.parquet")
    first = table["y"].is_null().arg_max() + 1
    problem = rf"missing in {table['y'].null_count():,} rows \(first: row {first}\)"
    with pytest.raises(fairpipe.InputError, match=problem):
        fairpipe.check(settings("true", source=str(tmp_path / "a.parquet")))


def test_a_damaged_file_is_named(small_chunks, tmp_path):
    people().write_parquet(path := tmp_path / "a.parquet")
    content = path.read_bytes()
    path.write_bytes(content[:4] + bytes(60) + content[64:])
    with pytest.raises(fairpipe.InputError, match=r"a\.parquet"):
        fairpipe.check(settings("true", source=str(path), missing="skip"))
