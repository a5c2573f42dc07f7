"""Kills, full disks and rivals."""

import hashlib
import json
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import fairpipe
from tests.support import rival_runs
from tests.support.publishing import audit, latest, listed, manifest_of
from tests.support.watching import file_events

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /dev/full")


def on_day(day, **keys):
    return audit("accuracy > 0.5", as_of=f"2026-01-0{day}", profiles=False, **keys)


def left_by_kills(result, output):
    """Publish, and copy the output before each use of a file, as SIGKILL there would leave it."""
    copies, lock = {}, threading.Lock()

    def copy(*_):
        files = [path for path in output.rglob("*") if path.name != ".lock"]
        state = frozenset((path, path.is_file() and path.read_bytes()) for path in files)
        with lock:
            if state not in copies:
                copies[state] = shutil.copytree(output, output.with_name(f"killed-{len(copies)}"))

    with file_events(copy):
        run = fairpipe.publish(result, output)
    copy()
    return run.name, [*copies.values()]


def whole_runs(output):
    """The visible runs and the latest, once each is shown to have all of its bytes."""
    visible = sorted(path for path in (output / "loans").glob("[!.]*") if path.is_dir())
    for run in visible:
        files = {p.relative_to(run).as_posix(): p for p in run.rglob("*") if p.is_file()}
        del files["manifest.json"]
        hashes = {name: hashlib.sha256(p.read_bytes()).hexdigest() for name, p in files.items()}
        assert hashes == manifest_of(run)["files"]
    names = [run.name for run in visible]
    assert listed(output / "loans") == names
    assert latest(output) in names
    return tuple(names), latest(output)


def leftovers(output):
    return list(output.rglob(".partial*"))


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_whole_runs_and_a_retry_finishes(tmp_path):
    old, result = fairpipe.publish(on_day(1), tmp_path / "out").name, on_day(2)
    new, outputs = left_by_kills(result, tmp_path / "out")
    assert any(map(leftovers, outputs))
    assert {*map(whole_runs, outputs)} == {((old,), old), ((old, new), old), ((old, new), new)}
    for output in outputs:
        fairpipe.publish(result, output)
        assert whole_runs(output) == ((old, new), new)
        assert not leftovers(output)


def test_a_kill_while_removing_leaves_the_run_whole_or_absent(tmp_path):
    old, before = (fairpipe.publish(on_day(day), tmp_path / "out").name for day in (1, 2))
    new, outputs = left_by_kills(on_day(3, retention=2), tmp_path / "out")
    states = {whole_runs(output) for output in outputs if latest(output) == new}
    assert states == {((old, before, new), new), ((before, new), new)}


@pytest.mark.slow
def test_rival_processes_publish_every_run_and_agree_on_the_latest(tmp_path):
    results = {tmp_path / f"{day}.pickle": on_day(day) for day in range(1, 5)}
    for path, result in results.items():
        path.write_bytes(pickle.dumps(result))
    rivals = [sys.executable, rival_runs.__file__, tmp_path / "out", *reversed(results), *results]
    assert json.loads(subprocess.check_output(rivals)) == [0] * 8
    runs = tuple(fairpipe.publish(each, tmp_path / "alone").name for each in results.values())
    assert whole_runs(tmp_path / "out") == (runs, max(runs))
    assert not leftovers(tmp_path / "out")


@pytest.mark.parametrize("full_at", ["statistics.arrow", "manifest.json", ".partial-"])
@pytest.mark.slow
def test_a_full_disk_is_named_harms_nothing_and_allows_a_retry(tmp_path, monkeypatch, full_at):
    old = fairpipe.publish(on_day(1), tmp_path).name
    result, path_open = audit(), Path.open

    def open_on_full_disk(path, mode="r", *args, **options):
        if "x" in mode and path.name.startswith(full_at):
            path.touch()
            return path_open(Path("/dev/full"), "wb")
        return path_open(path, mode, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_on_full_disk)
        with pytest.raises(fairpipe.PublishError, match="No space left on device"):
            fairpipe.publish(result, tmp_path)
    assert latest(tmp_path) == old
    assert not leftovers(tmp_path)
    run = fairpipe.publish(result, tmp_path)
    assert whole_runs(tmp_path) == ((old, run.name), run.name)
