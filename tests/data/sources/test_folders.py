import hashlib
import os
import time
from datetime import UTC, date, datetime

import polars as pl
import pytest

from fairpipe.base.errors import InputError, TransientError
from tests.support.sources import (
    CLEAN,
    FRAME,
    GROUPS,
    ROWS,
    Wanted,
    after_pickling,
    collect,
    joined_groups,
    notes,
    opened,
    read,
)


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns or FRAME).write_parquet(path)
    return path


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc", "write_ipc_stream"])
def test_columnar_files_are_known_by_their_content(tmp_path, write):
    path = tmp_path / "odd [1].dat"
    getattr(FRAME.rename(str.upper), write)(path)
    assert read(path).rows() == after_pickling(opened(path)).rows() == ROWS


def test_a_folder_may_mix_formats_and_column_orders(save, tmp_path):
    save(FRAME.select("g", "s", "y").write_csv(), "a.csv")
    save(CLEAN.replace(",", ";").replace(".", ","), "b.csv")
    save(FRAME.write_ndjson(), "c.jsonl")
    parquet(tmp_path / "deeper" / "d.parquet")
    assert read(tmp_path).select("y", "s", "g").rows() == ROWS * 4


def test_a_folder_skips_markers_but_no_data(save, tmp_path):
    for name in ("_SUCCESS", ".a.csv.crc", "~$book.xlsx", "Thumbs.db", "_temporary/a.csv"):
        save("junk", name)
    for name in ("_late.csv", "part-00000"):
        save(CLEAN, name)
    save("\n", "empty.csv")
    rows, source = collect(opened(tmp_path))
    assert rows.rows() == ROWS * 2
    assert notes(source) == (f"{tmp_path / 'empty.csv'} is empty",)


def test_an_empty_json_list_is_an_empty_file(save, tmp_path):
    save(FRAME.write_json(), "a.json")
    empty = save("[]", "b.json")
    rows, source = collect(opened(tmp_path))
    assert (rows.rows(), notes(source)) == (ROWS, (f"{empty} is empty",))


@pytest.mark.parametrize("pattern", ["*/*.csv", "**/*.csv", "*/data.csv"])
def test_a_glob_does_not_pass_over_a_folder_that_it_may_not_enter(
    save, tmp_path, monkeypatch, pattern
):
    save(CLEAN, "a/data.csv")
    closed = save(CLEAN, "b/data.csv").parent
    # Permissions do not hold for root.
    monkeypatch.setattr(os, "access", lambda path, _: path != closed)
    with pytest.raises(InputError, match="b cannot be read: Permission denied"):
        opened(tmp_path / pattern)
    assert read(tmp_path / "a*/*.csv").rows() == ROWS


def test_a_glob_takes_only_its_matches_in_order(save, tmp_path):
    for name in ("b/2.csv", "a/1.csv", "a/notes.txt"):
        save(CLEAN, name)
    names = [part.name for part in opened(tmp_path / "**" / "*.csv").parts]
    assert names == [str(tmp_path / "a/1.csv"), str(tmp_path / "b/2.csv")]


@pytest.mark.parametrize("link", ["latest", "a.parquet"])
def test_a_link_does_not_count_rows_twice(tmp_path, link):
    target = parquet(tmp_path / "day" / "b.parquet")
    (tmp_path / link).symlink_to(target.parent if link == "latest" else target)
    assert read(tmp_path).rows() == ROWS


@pytest.mark.parametrize(
    ("name", "message"),
    [("dta.csv", "does not exist; did you mean 'data.csv'"), ("*.parquet", "no data files")],
)
def test_absent_files_are_refused(save, tmp_path, name, message):
    save(CLEAN)
    with pytest.raises(InputError, match=message):
        opened(tmp_path / name)


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "site=*"])
def test_hive_folders_become_columns_and_drifting_types_are_united(tmp_path, pattern):
    early = {"y": [True], "s": pl.Series([0.7], dtype=pl.Float32), "g": [5.0], "old": [[1]]}
    late = {"g": pl.Series(["5"], dtype=pl.Categorical), "S": [0.7], "y": [0], "old": [2]}
    parquet(tmp_path / "site=01" / "day=2026-03-24" / "a.parquet", **early)
    parquet(tmp_path / "site=1%2F2" / "day=__HIVE_DEFAULT_PARTITION__" / "a.parquet", **late)
    wanted = Wanted(
        names=frozenset(["y", "g", "site"]),
        numbers=frozenset("s"),
        times=frozenset(["day"]),
        everything=True,
    )
    rows, source = collect(opened(tmp_path / pattern, wanted))
    assert rows.rows() == [(1, 0.7, "5", "01", date(2026, 3, 24)), (0, 0.7, "5", "1/2", None)]
    assert after_pickling(source).equals(rows)


def test_hive_folders_can_be_joined(tmp_path):
    FRAME.write_parquet(tmp_path, partition_by="g")
    assert joined_groups(tmp_path) == GROUPS


def test_a_column_absent_from_some_files_is_refused_unless_it_may_be_filled(tmp_path):
    parquet(tmp_path / "a.parquet", y=[1], s=[0.5])
    parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"'g' is absent from .*a.parquet.*fill_absent"):
        opened(tmp_path)
    assert read(tmp_path, fill_absent=True).rows() == [(1, 0.5, None), *ROWS]


def test_codes_in_one_file_keep_the_column_text_in_all(save, tmp_path):
    save("y,s,g\n1,1,1\n", "a.csv")
    save("y;s;g\n1;1;01\n", "b.csv")
    assert read(tmp_path)["g"].to_list() == ["1", "01"]


def test_one_file_settles_the_date_order_of_another_and_changes_its_fingerprint(save, tmp_path):
    wanted = Wanted(times=frozenset("t"))
    save("t,x\n03/04/2026,1\n", "a.csv")
    prints = set()
    for other, expected in (("24/04/2026", date(2026, 4, 3)), ("04/24/2026", date(2026, 3, 4))):
        save(f"t,x\n{other},1\n", "b.csv")
        rows, source = collect(opened(tmp_path, wanted))
        assert rows["t"][0] == expected
        prints.add(source.parts[0].fingerprint)
    assert len(prints) == 2


def test_times_with_and_without_a_zone_are_not_mixed(tmp_path):
    parquet(tmp_path / "a.parquet", t=[datetime(2026, 3, 24, tzinfo=UTC)])
    parquet(tmp_path / "b.parquet", t=[datetime.fromisoformat("2026-03-24")])
    with pytest.raises(InputError, match="time zone"):
        opened(tmp_path, Wanted(times=frozenset("t")))


def test_text_in_a_parquet_score_is_refused_with_its_row(tmp_path):
    with pytest.raises(InputError, match=r"a.parquet, row 2: .*'high'"):
        read(parquet(tmp_path / "a.parquet", s=["0.5", "high"]))


@pytest.mark.parametrize("damage", [lambda b: b[:-20], lambda b: b[:4] + bytes(60) + b[64:]])
def test_a_damaged_file_is_named(tmp_path, damage):
    parquet(tmp_path / "a.parquet")
    path = parquet(tmp_path / "b.parquet")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"b.parquet is damaged"):
        read(tmp_path)


def test_a_rewrite_that_keeps_size_and_time_is_seen(save):
    path = save(CLEAN)
    source, before = opened(path), path.stat()
    assert source.parts[0].fingerprint == opened(path).parts[0].fingerprint
    assert source.parts[0].sha256() == hashlib.sha256(CLEAN.encode()).hexdigest()
    source.confirm_unchanged()
    time.sleep(0.02)  # The kernel's file clock moves in ticks.
    save(CLEAN.replace("0.9", "0.1"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert opened(path).parts[0].fingerprint != source.parts[0].fingerprint
    with pytest.raises(TransientError, match="changed while it was read"):
        source.confirm_unchanged()


def test_a_file_cut_short_after_opening_is_a_passing_fault(save):
    source = opened(save(CLEAN))
    save(CLEAN[:-4])
    with pytest.raises(TransientError):
        collect(source)


def test_opening_does_not_read_whole_files(save, tmp_path):
    save(CLEAN + "1,0.5,a\n" * 200_000 + "1,0.", "a.csv")
    save(CLEAN, "b.csv")
    first, second = opened(tmp_path).parts
    assert second.scan().collect().rows() == ROWS
    with pytest.raises(InputError):
        first.scan()
