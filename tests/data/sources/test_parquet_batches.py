"""Parquet that is counted by its own dictionary codes gives what the same rows do in memory."""

import random
from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import fairpipe
from fairpipe.data.sources.distinct_rows import DistinctRows
from tests.support.audits import settings

UNTIDY = ["F", "M", "M ", "Zoë", "Zoe\u0308", "", "NULL", None]
TIDY = {"M ": "M", "Zoe\u0308": "Zoë", "": None, "NULL": None}
WAYS = {
    "plain": {"use_dictionary": False},
    "outgrown dictionary": {"dictionary_pagesize_limit": 64, "write_batch_size": 16},
    "no Arrow schema": {"store_schema": False, "data_page_version": "2.0"},
    **{
        name: {"use_dictionary": False, "column_encoding": {"g": name, "s": "BYTE_STREAM_SPLIT"}}
        for name in ("DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY")
    },
    "small pages": {"data_page_size": 64, "write_batch_size": 8},
}


def selected(source, **more):
    """The rows and the positive decisions of each group."""
    config = settings(columns={"score": "s"}, threshold=0.5, groups=["g"], missing="skip", **more)
    config["checks"] = [{"name": "some", "formula": "positive_rate >= 0.01"}]
    table = fairpipe.check(config | {"source": str(source)}).statistics_frame
    table = table.filter(statistic="positive_rate").filter(pl.col("by").list.len() == 1)
    return {key[0]: (hits, n) for key, hits, n in table["key", "numerator", "denominator"].rows()}


def expected(names, scores):
    names = [TIDY.get(name, name) for name in names]
    hits = Counter(name for name, score in zip(names, scores, strict=True) if score >= 0.5)
    return {name: (hits[name], size) for name, size in Counter(names).items()}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("others", [0, 249, 252, 700])
def test_row_groups_with_dictionaries_of_their_own(tmp_path, way, others):
    """Around 255 names, the numbers outgrow a byte, whose last value stands for null."""
    chance, names, scores = random.Random(others), [], []
    kinds = [pa.string(), pa.large_string(), pa.dictionary(pa.int16(), pa.string())]
    for number, kind in enumerate(kinds):
        own = [*UNTIDY[number:], *(f"name {k}" for k in range(others))] * 2
        chance.shuffle(own)
        own += [None] * 40
        drawn = [chance.random() for _ in own]
        table = pa.table({"g": pa.array(own).cast(kind), "s": drawn})
        pq.write_table(table, tmp_path / f"{number}.parquet", 300 if others else 7, **WAYS[way])
        names, scores = names + own, scores + drawn
    assert selected(tmp_path) == expected(names, scores)


@pytest.mark.parametrize(
    "prepare",
    [[{"filter": 'g != "F"'}], [{"derive": {"g": "h"}}], [{"filter": "s >= 0"}]],
    ids=["reads it", "writes it", "leaves it"],
)
def test_a_step_sees_names_and_not_their_numbers(tmp_path, prepare):
    rows = pl.DataFrame({"g": [*"MFXF"] * 25, "h": [*"ab"] * 50, "s": np.arange(100) / 100})
    rows.write_parquet(tmp_path / "rows.parquet")
    rows.write_csv(tmp_path / "rows.csv")
    if "derive" in prepare[0]:
        rows = rows.with_columns(g="h")
    elif "g" in prepare[0]["filter"]:
        rows = rows.filter(pl.col("g") != "F")
    for name in ("rows.parquet", "rows.csv"):
        assert selected(tmp_path / name, prepare=prepare) == expected(rows["g"], rows["s"])


@pytest.mark.parametrize("damage", ["a code beyond the dictionary", "bytes that are no text"])
@pytest.mark.parametrize("scores", [np.arange(120) / 120, np.arange(120) % 2], ids=["many", "few"])
def test_a_damaged_dictionary_column_is_refused(tmp_path, damage, scores):
    table = pa.table({"g": ["aaaa", "bbbb", "cccc"] * 40, "s": scores})
    pq.write_table(
        table, path := tmp_path / "rows.parquet", compression=None, write_statistics=False
    )
    chunk, content = pq.read_metadata(path).row_group(0).column(0), bytearray(path.read_bytes())
    if "code" in damage:
        content[chunk.dictionary_page_offset + chunk.total_compressed_size - 2] = 0xFF
    else:
        content[content.index(b"bbbb")] = 0xFF
    path.write_bytes(content)
    with pytest.raises(fairpipe.InputError, match=r"rows\.parquet"):
        selected(path)


def repetitive(seed, rows):
    """One group and one label are so rare that only late rows have them."""
    chance = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "g": pl.Series(UNTIDY[seed % 3 :]).gather(chance.integers(0, 6, rows)),
            "y": chance.integers(0, 2, rows),
            "p": chance.random(rows) < 0.4,
            "level": pl.Series(chance.integers(-1, 2, rows), dtype=pl.Int8),
            "w": pl.Series(chance.integers(1, 3, rows), dtype=pl.UInt64),
        }
    )
    frame[rows - 2, "g"], frame[rows - 3, "y"] = "rare", None
    return frame


@pytest.fixture
def merged(monkeypatch):
    """Whether each batch came as its distinct rows."""
    outcomes, add = [], DistinctRows.add

    def noting(self, columns):
        outcomes.append(add(self, columns))
        return outcomes[-1]

    monkeypatch.setattr(DistinctRows, "add", noting)
    return outcomes


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"columns": {"weight": "w"}},
        {"columns": {"weight": "w"}, "weights": "counts", "confidence": 0.9},
        {"prepare": [{"filter": "level >= 0"}, {"derive": {"level": "level * 2"}}]},
        {"transforms": {"up": [{"derive": {"p": "p OR level > 0"}}]}},
        {"join": {"source": "levels.csv", "key": "level"}, "groups": ["g", "name"]},
    ],
    ids=lambda more: "+".join(more),
)
def test_like_rows_are_counted_as_one_with_the_same_result(tmp_path, monkeypatch, merged, more):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"level": [-1, 0], "name": ["low", "mid"]}).write_csv("levels.csv")
    # The last row group is too short to merge, and so is the last file.
    frames = [repetitive(seed, rows) for seed, rows in enumerate([24_100, 12_000, 300])]
    (folder := tmp_path / "rows").mkdir()
    for number, frame in enumerate(frames):
        pq.write_table(frame.to_arrow(), folder / f"{number}.parquet", 12_000)
    formulas = ["gap(recall by g) <= 0.01", "mean(level) >= 0", "given level < 0: accuracy >= 0.5"]
    formulas += ["change(positive_rate from up) >= 0"] * ("transforms" in more)
    config = {"name": "a", "groups": ["g", "level"], "missing": "skip", **more}
    config["columns"] = {"label": "y", "prediction": "p", **more.get("columns", {})}
    config["checks"] = [{"name": f"c{n}", "formula": each} for n, each in enumerate(formulas)]
    found = fairpipe.check(config, source=folder)
    assert {*merged} == {True, False}
    wanted = fairpipe.check(config, pl.concat(frames))
    assert found.rows == wanted.rows
    assert_frame_equal(found.statistics_frame, wanted.statistics_frame, rel_tol=1e-12)
    assert [v.message for v in found.verdicts] == [v.message for v in wanted.verdicts]


def test_rows_that_a_check_needs_singly_are_not_merged(tmp_path, merged):
    rows = repetitive(0, 20_000).drop_nulls()
    rows.write_parquet(path := tmp_path / "rows.parquet")
    config = {"name": "a", "columns": {"label": "y", "prediction": "p", "score": "level"}}
    config["checks"] = [{"name": "ranks", "formula": "auc >= 0.4"}]
    (verdict,) = fairpipe.check(config, source=path).verdicts
    assert verdict.value == pytest.approx(roc_auc_score(rows["y"], rows["level"]))
    assert not merged


def test_a_joined_column_that_replaces_the_sources_has_its_own_names(tmp_path):
    rows = pl.DataFrame({"g": [*"abc"] * 4, "s": [0.2, 0.8] * 6, "id": [0, 1] * 6})
    rows.write_parquet(tmp_path / "rows.parquet")
    pl.DataFrame({"id": [0, 1], "g": ["b", "a"]}).write_parquet(table := tmp_path / "ids.parquet")
    join = {"source": str(table), "key": "id", "columns": ["g"]}
    assert selected(tmp_path / "rows.parquet", join=join) == {"a": (6, 6), "b": (0, 6)}
