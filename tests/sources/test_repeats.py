"""Counting a Parquet file's distinct rows gives the same audit as reading every row."""

import subprocess
import sys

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
    "text": (["a", "b", "", "é\n"], pl.String),
    "categories": (["b", "a"], pl.Categorical),
    "enum": (["b", "a"], pl.Enum(["z", "a", "b"])),
    "flag": ([True, False], pl.Boolean),
    "signed": ([-128, -1, 127], pl.Int8),
    "unsigned": ([0, 255], pl.UInt8),
    "years": ([2019, 2026], pl.Int64),
    "negative": ([-1, 1], pl.Int64),
}


@pytest.fixture
def found(monkeypatch):
    """What each attempt gave. Files of any size are tried, in many batches."""
    inner.set_size(monkeypatch, "file to count by codes", 1)
    inner.set_size(monkeypatch, "row group to count by codes", 1)
    inner.set_size(monkeypatch, "batch of codes", 301)
    return inner.counts_by_codes(monkeypatch)


def drawn(rng, values, dtype=None):
    return pl.Series(values, dtype=dtype).gather(rng.integers(0, len(values), ROWS))


def people(seed=0):
    rng = np.random.default_rng(seed)
    columns = {"y": [0, 1, None], "p": [0, 1], "s": [*range(5)], "w": [1, 2, 5], "h": [*"xy"]}
    columns["g"] = ["a", "b", "c", "?", None]
    return pl.DataFrame({name: drawn(rng, values) for name, values in columns.items()})


@pytest.mark.parametrize("writer", ["polars", "arrow", "arrow, plain"])
@pytest.mark.parametrize("seed", range(8))
def test_the_counts_are_those_of_group_by(found, tmp_path, writer, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "rows.parquet"
    names = [[*KINDS][seed], *rng.choice(["text", "flag", "negative"], 2)]
    gaps = [None] * (seed % 3)
    table = pl.DataFrame({f"a.{n}": drawn(rng, KINDS[n][0] + gaps, KINDS[n][1]) for n in names})
    # Sorted, so that some row groups lack a value or have none at all.
    table = table.sort(table.columns[0]) if seed % 2 else table
    if writer == "polars":
        table.write_parquet(path, row_group_size=700)
    else:
        plain = {"use_dictionary": False, "store_schema": False} if "plain" in writer else {}
        pq.write_table(table.to_arrow(), path, row_group_size=450, **plain)
    counted = inner.distinct_rows(path)
    counts = pl.len().cast(int).alias(counted.columns[-1])
    expected = pl.read_parquet(path).group_by(pl.all()).agg(counts)
    assert_frame_equal(counted, expected, check_row_order=False)


@pytest.mark.parametrize("late", [2**16, -(2**16), 2**40, 5000])
def test_a_late_number_that_is_no_small_code_is_left_to_the_general_path(found, tmp_path, late):
    pl.DataFrame({"a": [0] * ROWS + [late]}).write_parquet(tmp_path / "a.pq", row_group_size=700)
    assert inner.distinct_rows(tmp_path / "a.pq") is None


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
def test_the_audit_is_that_of_the_general_path(found, tmp_path, monkeypatch, name):
    for seed, region in enumerate(["north", "south"]):
        (tmp_path / f"region={region}").mkdir()
        rows = people(seed).cast({"s": pl.Int8} if seed else {})
        rows.write_parquet(tmp_path / f"region={region}" / "a.parquet", row_group_size=700)
    source = {"path": str(tmp_path), "missing": {"g": "?"}}
    keys = {"source": source, "missing": "skip", "groups": ["g", "region"], "confidence": 0.9}
    quick = fairpipe.check(AUDITS[name] | keys)
    assert [each is not None for each in found] == [True, True]
    inner.set_size(monkeypatch, "file to count by codes", 10 * ROWS)
    general = fairpipe.check(AUDITS[name] | keys)
    assert len(found) == 2
    assert quick.to_json() == general.to_json()
    assert quick.tables.keys() == general.tables.keys()
    for table in quick.tables:
        assert_frame_equal(quick.tables[table], general.tables[table])


def test_a_flaw_is_counted_in_all_its_rows_and_named_by_its_first(found, tmp_path):
    table = people()
    table.write_parquet(tmp_path / "a.parquet")
    first = table["y"].is_null().arg_max() + 1
    problem = rf"missing in {table['y'].null_count():,} rows \(first: row {first}\)"
    with pytest.raises(fairpipe.InputError, match=problem):
        fairpipe.check(settings("true", source=str(tmp_path / "a.parquet")))
    assert found[0] is not None


def test_a_damaged_file_is_left_to_the_general_path_to_report(found, tmp_path):
    people().write_parquet(path := tmp_path / "a.parquet")
    content = path.read_bytes()
    path.write_bytes(content[:4] + bytes(60) + content[64:])
    with pytest.raises(fairpipe.InputError, match=r"a\.parquet"):
        fairpipe.check(settings("true", source=str(path), missing="skip"))
    assert found == [None]


@pytest.mark.slow
def test_counting_does_not_import_pandas(tmp_path):
    pl.concat([people()] * 100).write_parquet(path := tmp_path / "a.parquet")
    code = (
        "import sys; from tests.support.inner import distinct_rows; "
        "sys.exit(distinct_rows(sys.argv[1]) is None or 'pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
