"""A cold nightly run decodes each file that it needs once, and damage elsewhere only warns."""

import polars as pl
import pytest

import fairpipe
from tests.support.nights import audit, config, day, days, decisions, night, statuses, warned
from tests.support.watching import rows_decoded

PARITY = {"parity": "positive_rate", "by": "g", "max_gap": 0.5}


@pytest.mark.slow
@pytest.mark.parametrize("has_hours", [False, True])
def test_each_file_that_is_needed_is_decoded_once_and_no_other(tmp_path, has_hours):
    (tmp_path / "days").mkdir()
    for number in range(105):
        rows = decisions(number, 48).drop("y")
        if has_hours:
            minutes = pl.duration(minutes=30 * pl.int_range(48))
            rows = rows.with_columns(pl.col("at").cast(pl.Datetime) + minutes)
        rows.write_parquet(tmp_path / "days" / f"{number}.parquet")
    days(range(105), rows=48).select("id", "y").write_parquet(tmp_path / "labels.parquet")
    settings = config(
        PARITY,
        PARITY | {"window": "2d"},
        PARITY | {"window": "21d"},
        PARITY | {"parity": "recall"},
        {"monitor": "positive_rate", "by": "g", "max_gap": 0.5, "since": day(75)},
        "change(positive_rate from flipped) < 1",
        transforms={"flipped": [{"derive": {"p": "1 - p"}}]},
        source=str(tmp_path / "days"),
        output=str(tmp_path / "out"),
        join={"source": str(tmp_path / "labels.parquet"), "key": "id", "maturity": "50d"},
        time="at",
        window="7d",
        max_age="2d",
        min_volume=0.5,
    )
    with rows_decoded() as decoded:
        result = audit(settings, night(99))
    assert (statuses(result), result.rows) == ({f"c{n}": "pass" for n in range(6)}, 7 * 48)

    # The guards compare each window with the one before it. A cut at 02:00 adds a file.
    mature, before = range(43, 50 + has_hours), [*range(36, 43), *range(58, 75)]
    recent = range(75, 100 + has_hours)
    assert decoded["p"] == {str(number): 48 for number in (*mature, *recent)}
    assert decoded["y"] == {"labels": 105 * 48}
    needed = {str(number): 48 for number in (*before, *mature, *recent)}
    assert decoded["g"] | decoded["at"] | decoded["id"] == needed | {"labels": 105 * 48}


def overwrite_rows(path):
    content = path.read_bytes()
    footer = int.from_bytes(content[-8:-4], "little") + 8
    path.write_bytes(content[:4] + b"\xff" * (len(content) - footer - 4) + content[-footer:])


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])


@pytest.fixture
def lake(tmp_path):
    """Twelve days, of which a window of three takes the last."""

    def damaged(number, damage, *, in_folders):
        for each in range(12):
            path = tmp_path / (f"at={day(each)}" if in_folders else "all") / f"{each}.parquet"
            path.parent.mkdir(exist_ok=True)
            decisions(each, 20).drop(["at"] * in_folders).write_parquet(path)
            if each == number:
                damage(path)
        return config(PARITY | {"max_gap": 1}, source=str(tmp_path), time="at", window="3d")

    return damaged


DATED = [(overwrite_rows, False), (overwrite_rows, True), (cut_short, True)]


@pytest.mark.parametrize(("damage", "in_folders"), DATED)
def test_a_corrupt_file_before_the_window_only_warns(lake, damage, in_folders):
    result = audit(lake(8, damage, in_folders=in_folders), night(11))
    assert (result.passed, result.rows) == (True, 60)
    assert len(warned(result, "8.parquet lies outside every window")) == 1


@pytest.mark.parametrize(("number", "last"), [(0, 11), (11, 10)])
def test_a_file_that_is_cut_short_is_named_however_far_outside(lake, number, last):
    result = audit(lake(number, cut_short, in_folders=True), night(last))
    assert (result.passed, result.rows) == (True, 60)
    assert warned(result, f"{number}.parquet lies outside every window")


@pytest.mark.parametrize(("damage", "in_folders"), DATED)
def test_a_corrupt_file_inside_the_window_is_refused(lake, damage, in_folders):
    with pytest.raises(fairpipe.InputError, match=r"9\.parquet is damaged"):
        audit(lake(9, damage, in_folders=in_folders), night(11))


@pytest.mark.parametrize(
    "keys",
    [
        {"checks": [PARITY | {"name": "long", "window": "all"}]},
        {"window": None},
        {"window": None, "time": None},
        {"window": "12d", "prepare": [{"deduplicate": "id"}]},
    ],
    ids=str,
)
def test_a_file_that_is_cut_short_is_refused_by_whatever_reaches_it(lake, keys):
    with pytest.raises(fairpipe.InputError, match=r"0\.parquet is damaged"):
        audit(lake(0, cut_short, in_folders=True) | keys, night(11))


def test_a_corrupt_file_that_nothing_dates_is_refused(lake):
    with pytest.raises(fairpipe.InputError, match=r"0\.parquet is damaged"):
        audit(lake(0, cut_short, in_folders=False), night(11))
