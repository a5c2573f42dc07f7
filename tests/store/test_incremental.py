import os

import numpy as np
import polars as pl
import pytest

import fairpipe
from fairpipe import tasks
from fairpipe.base.errors import InputError, TransientError
from tests.support.nights import audit, config, day, days, decisions, night, warned
from tests.support.prefect_server import prefect_server  # noqa: F401
from tests.support.watching import decoding

pytestmark = [
    pytest.mark.usefixtures("prefect_server"),
    pytest.mark.filterwarnings("ignore:Logger .* without a flow run id"),
]
CHECKS = "gap(recall by g) < 1", "given id > 20010: change(accuracy from flipped) > -1"
FLIPPED = {"flipped": [{"derive": {"p": "1 - p"}}]}


def cached(settings, as_of=None, **options):
    """The tasks of `fairpipe run` up to the verdicts. Unlike `check`, they use the cache."""
    cubes = tasks.read(tasks.load(tasks.plan(settings, as_of=as_of, **options)))
    return tasks.judge(cubes, tasks.compute_statistics(cubes))


class Folder:
    """Daily files. Each audit is compared with a full one, and tells which files it counted."""

    def __init__(self, root):
        self.root, self.cache = root, root / "out" / ".cache" / "n"
        (root / "days").mkdir()
        self.settings = config(
            *CHECKS, source=str(root / "days"), output=str(root / "out"), transforms=FLIPPED
        )

    def write(self, number, rows=None):
        rows = decisions(number) if rows is None else rows
        rows.write_parquet(self.root / "days" / f"{number:02}.parquet")

    def counted(self, as_of=None, **keys):
        read = set()
        with decoding("p", lambda path: read.add(int(path.stem))):
            result = cached(self.settings | keys, as_of)
        assert result.to_json() == audit(self.settings | keys, as_of).to_json()
        return sorted(read)


@pytest.fixture
def folder(tmp_path):
    found = Folder(tmp_path)
    for number in range(6):
        found.write(number)
    return found


def test_only_new_and_changed_files_are_read(folder):
    assert folder.counted() == [0, 1, 2, 3, 4, 5]
    assert folder.counted() == []
    folder.write(6)
    path = folder.root / "days" / "02.parquet"
    before = path.stat()
    folder.write(2, decisions(2).with_columns(p=1 - pl.col("p")))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder.root / "days" / "00.parquet").unlink()
    assert folder.counted() == [2, 6]


@pytest.mark.parametrize(
    "change",
    [
        {"prepare": [{"filter": "g == 'a' or p == 1"}]},
        {"transforms": {"flipped": [{"derive": {"p": "0 * p"}}]}},
        {"columns": {"prediction": "y", "label": "p"}},
        {"groups": ["g", "at"]},
    ],
)
def test_another_plan_does_not_get_the_old_counts(folder, change):
    cached(folder.settings)
    assert folder.counted(**change) == [0, 1, 2, 3, 4, 5]


def test_a_moving_window_reads_the_new_file_and_those_that_it_cuts(folder):
    for number in range(9):
        hours = pl.duration(minutes=7 * pl.int_range(200))
        folder.write(number, decisions(number).with_columns(pl.col("at").cast(pl.Datetime) + hours))
    keys = {"time": "at", "window": "3d"}
    assert folder.counted(night(6), **keys) == [4, 5, 6, 7]
    # Day 5 is cut by the window's start, and day 7 is whole at last.
    assert folder.counted(night(7), **keys) == [5, 7, 8]


@pytest.mark.parametrize("maturity", [None, "1d"])
def test_a_label_that_arrives_costs_only_the_file_that_it_belongs_to(folder, maturity):
    for number in range(6):
        folder.write(number, decisions(number).drop("y"))
    labels, path = days(range(6)).filter(y=1).select("id"), folder.root / "labels.csv"
    join = {"source": str(path), "key": "id", "absent": "negative", "maturity": maturity}
    is_late = pl.col("id").is_between(30_000, 30_050)
    labels.filter(~is_late).write_csv(path)
    folder.counted(night(5), join=join, time="at")
    labels.write_csv(path)
    assert folder.counted(night(5), join=join, time="at") == [3]
    assert folder.counted(night(6), join=join, time="at") == ([5] if maturity else [])
    pl.concat([labels, labels.tail(1)]).write_csv(path)
    with pytest.raises(InputError, match="repeats 1 key"):
        cached(folder.settings | {"join": join, "time": "at"}, night(6))


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-9], lambda b: b[:-200] + bytes([b[-200] ^ 1]) + b[-199:]],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_cache_is_noticed_and_filled_again(folder, damage, caplog):
    cached(folder.settings)
    for path in folder.cache.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert folder.counted() == [0, 1, 2, 3, 4, 5]
    assert "damaged" in caplog.text
    assert folder.counted() == []


def test_a_cache_that_cannot_be_written_does_not_fail_the_audit(folder, caplog):
    (folder.root / "out").mkdir()
    folder.cache.parent.write_text("in the way")
    assert folder.counted() == [0, 1, 2, 3, 4, 5]
    assert "cannot be kept" in caplog.text


def test_the_cache_lies_beside_the_runs_of_a_file_address(folder):
    cached(folder.settings, output=(folder.root / "my audits").as_uri())
    assert (folder.root / "my audits" / ".cache" / "n").is_dir()


def test_the_cache_stays_within_its_size(folder):
    noise = np.random.default_rng(0).integers(1, 2**18, (6, 1_500))
    for number in range(6):
        folder.write(number, decisions(number, rows=1_500).with_columns(w=noise[number]))

    def fill(question):
        """Each question has a cell for every row, with sums that do not compress."""
        keys = {"columns": {"prediction": "p", "weight": "w"}, "cache_megabytes": 1}
        checks = config("gap(positive_rate by id) <= 1")["checks"]
        read = folder.counted(checks=checks, prepare=[{"filter": f"id > {question}"}], **keys)
        return read, sum(path.stat().st_size for path in folder.cache.iterdir())

    _, size = fill(0)
    room = 2**20 // size
    assert 2 <= room <= 12
    sizes = [fill(question)[1] for question in range(1, room + 2)]
    assert 2**20 - size < sizes[-1] <= max(sizes) <= 2**20
    assert fill(room + 1)[0] == []
    assert fill(0)[0] == [0, 1, 2, 3, 4, 5]


def test_a_file_replaced_while_it_is_counted_leaves_nothing_stale(folder):
    waiting = folder.root / "new.parquet"
    decisions(3).with_columns(p=1 - pl.col("p")).write_parquet(waiting)

    def replace(path):
        if path.name == "03.parquet" and waiting.exists():
            waiting.replace(path)

    with decoding("p", replace), pytest.raises(TransientError, match=r"03\.parquet changed"):
        cached(folder.settings)
    assert 3 in folder.counted()


def test_a_step_that_needs_all_rows_falls_back_and_says_so(folder):
    folder.write(6, decisions(5))
    result = cached(folder.settings | {"prepare": [{"deduplicate": "id"}]})
    assert result.rows == 1_200
    assert warned(result, "read in full, as step deduplicate")


def test_a_flaw_in_a_cached_file_is_still_refused(folder):
    folder.write(2, decisions(2).with_columns(y=pl.when(pl.col("id") > 20_000).then("y")))
    for _ in range(2):
        with pytest.raises(InputError, match="'y' is missing in 1 row"):
            cached(folder.settings)


def test_check_and_candidates_write_nothing(folder):
    audit(folder.settings)
    cached(folder.settings, source=folder.root / "days")
    cached(folder.settings | {"cache_megabytes": 0})
    assert not (folder.root / "out").exists()


def test_parts_can_be_counted_in_another_process(folder):
    pytest.importorskip("prefect_dask")
    days(range(6)).select("id", h="g").write_csv(folder.root / "h.csv")
    join = {"source": str(folder.root / "h.csv"), "key": "id"}
    settings = folder.settings | {"time": "at", "window": "4d", "join": join, "groups": ["h"]}
    spread_out = fairpipe.audit_flow(settings | {"dask": {"workers": 1}}, as_of=day(6).isoformat())
    spread_out.run_dir = None
    assert spread_out.to_json() == audit(settings, day(6).isoformat()).to_json()
