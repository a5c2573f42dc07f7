"""Kills, full disks and rivals. Forked children are given finished files: Polars cannot fork."""

import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import fairpipe
from fairpipe.audit.archive import Store, open_run
from fairpipe.publishing import run as publishing
from tests.support.publishing import audit

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /dev/full"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore:.*fork:RuntimeWarning"),
]
CHANGES = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Some files of four runs, by id, oldest first."""
    output = tmp_path_factory.mktemp("runs")
    folders = [
        fairpipe.publish(audit("accuracy > 0.5", as_of=f"2026-01-0{day}", profiles=False), output)
        for day in range(1, 5)
    ]
    names = ("cube/index.json", "cube/0.arrow", "verdicts.arrow", "summary.json", "manifest.json")
    return {run.name: {name: (run / name).read_bytes() for name in names} for run in folders}


def start(work):
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return child


def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def is_killed(work, step):
    """Run the work in a process that gets SIGKILL at that use of the file system."""

    def doomed():
        steps = itertools.count()

        def hook(event, _):
            if event in CHANGES and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)
        work()

    status = wait(start(doomed))
    assert status in (0, -signal.SIGKILL)
    return status != 0


def whole_runs(output, runs):
    """The visible runs and the latest, once each is shown to have all of its bytes."""
    visible = sorted(path for path in (output / "loans").glob("[!.]*") if path.is_dir())
    for run in visible:
        assert {n: (run / n).read_bytes() for n in open_run(run).stored_names()} == runs[run.name]
    names = [run.name for run in visible]
    assert [run.run_id for run in Store(output).runs("loans")] == names
    latest = json.loads((output / "loans/latest.json").read_bytes())["run_id"]
    assert latest in names
    return tuple(names), latest


def leftovers(output):
    return list(output.rglob(".partial*"))


def test_a_kill_at_any_step_leaves_whole_runs_and_a_retry_finishes(tmp_path, runs):
    old, new, *_ = runs
    Store(tmp_path / "start").add("loans", old, runs[old])
    states, had_leftovers = set(), False
    for step in itertools.count():
        output = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        if not is_killed(lambda to=output: Store(to).add("loans", new, runs[new]), step):
            break
        states.add(whole_runs(output, runs))
        had_leftovers |= bool(leftovers(output))
        Store(output).add("loans", new, runs[new])
        assert whole_runs(output, runs) == ((old, new), new)
        assert not leftovers(output)
    assert had_leftovers
    assert states == {((old,), old), ((old, new), old), ((old, new), new)}


def test_a_kill_while_removing_leaves_the_run_whole_or_absent(tmp_path, runs):
    old, new, *_ = runs
    for name in (old, new):
        Store(tmp_path / "start").add("loans", name, runs[name])
    states = set()
    for step in itertools.count():
        output = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        if not is_killed(lambda to=output: Store(to).remove("loans", old), step):
            break
        states.add(whole_runs(output, runs))
    assert states == {((old, new), new), ((new,), new)}


def test_rival_processes_publish_every_run_and_agree_on_the_latest(tmp_path, runs):
    rivals = [
        start(lambda name=name: Store(tmp_path).add("loans", name, runs[name]))
        for name in [*reversed(runs), *runs]
    ]
    assert {wait(rival) for rival in rivals} == {0}
    assert whole_runs(tmp_path, runs) == (tuple(runs), max(runs))
    assert not leftovers(tmp_path)


@pytest.mark.parametrize("full_at", ["statistics.arrow", "manifest.json", ".partial-"])
def test_a_full_disk_is_named_harms_nothing_and_allows_a_retry(
    tmp_path, runs, monkeypatch, full_at
):
    old = min(runs)
    Store(tmp_path).add("loans", old, runs[old])
    result, path_open = audit(), Path.open
    validation = publishing.validate(result)

    def open_on_full_disk(path, mode="r", *args, **options):
        if "x" in mode and path.name.startswith(full_at):
            path.touch()
            return path_open(Path("/dev/full"), "wb")
        return path_open(path, mode, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_on_full_disk)
        with pytest.raises(fairpipe.PublishError, match="No space left on device"):
            publishing.write_run(result, validation, tmp_path)
    assert open_run(tmp_path / "loans").manifest.run_id == old
    assert not leftovers(tmp_path)
    run = publishing.write_run(result, validation, tmp_path)
    assert [each.run_id for each in Store(tmp_path).runs("loans")] == [old, run.name]
    assert open_run(tmp_path / "loans").address == run
