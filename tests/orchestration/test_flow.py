import errno
import json
import os
from pathlib import Path

import pytest
from prefect import flow
from prefect.settings import get_current_settings

import fairpipe
from fairpipe import audit_flow, tasks
from fairpipe.audit import stages
from fairpipe.audit.archive.folder import Folder
from fairpipe.audit.reading import aggregation
from fairpipe.orchestration.artifacts import as_text, key_for
from tests.support.prefect_server import wait_for
from tests.support.small_audits import published, write_audit, write_rows

pytestmark = pytest.mark.usefixtures("prefect_server")
DEMO = Path(__file__).parents[2] / "configs/demo.yaml"


def ending(*arguments, **options):
    state = audit_flow(*arguments, **options, return_state=True)
    return state.type.value, state.name, state.result(raise_on_failure=False)


def test_the_graph_joins_each_stage_to_those_that_feed_it(prefect_server, tmp_path):
    state = audit_flow(DEMO, output=tmp_path, return_state=True)
    run_id = state.state_details.flow_run_id
    runs = prefect_server.finished_tasks(run_id, last="publish")
    names = {run["id"]: run["name"] for run in runs}
    feeds = {
        run["name"]: {
            names[each["id"]] for inputs in run["task_inputs"].values() for each in inputs
        }
        for run in runs
    }
    assert feeds == {
        "plan": set(),
        "load": {"plan"},
        "read source": {"load"},
        "Δ lenient": {"load"},
        "read after lenient": {"Δ lenient"},
        "statistics": {"read source", "read after lenient"},
        "checks": {"statistics"},
        "publish": {"checks"},
    }

    shown = {each["key"]: each["data"] for each in prefect_server.of_run("artifacts", run_id)}
    expected = fairpipe.check(DEMO)
    assert [(row["check"], row["status"]) for row in json.loads(shown["demo-verdicts"])] == [
        (each.check, each.status) for each in expected.verdicts
    ]
    assert "did not pass" in shown["demo-summary"]
    assert state.result().statistics == expected.statistics


def test_each_way_to_end_has_a_state_of_its_own(tmp_path, monkeypatch):
    fair, unfair = write_audit(tmp_path), write_audit(tmp_path, "unfair", fair=False)
    assert ending(fair)[:2] == ("COMPLETED", "Completed")
    kind, name, result = ending(unfair)
    assert (kind, name, result.run_dir) == (
        "COMPLETED",
        "Violations",
        *published(tmp_path, "unfair"),
    )

    kind, name, error = ending(unfair, raise_on_fail=True)
    assert (kind, name, error.result.status) == ("FAILED", "Violations", "fail")

    kind, name, error = ending(write_audit(tmp_path, "lost", source="absent.csv"))
    assert (kind, name, type(error)) == ("FAILED", "BadInput", fairpipe.InputError)
    assert not (tmp_path / "out/lost").exists()

    monkeypatch.setattr(stages, "judge", lambda *given: 1 / 0)
    kind, name, error = ending(fair)
    assert (kind, name, type(error)) == ("FAILED", "Error", ZeroDivisionError)


def test_bad_input_raises_and_is_logged_without_a_traceback_or_another_try(
    prefect_server, tmp_path
):
    config = write_audit(tmp_path, groups=["gruop"])
    with pytest.raises(fairpipe.InputError, match="did you mean 'group'"):
        audit_flow(config)
    run_id = audit_flow(config, return_state=True).state_details.flow_run_id
    assert {run["run_count"] for run in prefect_server.finished_tasks(run_id, last="load")} == {1}

    def log():
        text = "\n".join(each["message"] for each in prefect_server.of_run("logs", run_id))
        return text if "Finished in state BadInput" in text else None

    assert "Traceback" not in wait_for(log)


def replacing_during_reads(monkeypatch, path, times):
    aggregate, replaced = aggregation.aggregate, []

    def replacing(*given):
        counted = aggregate(*given)
        if len(replaced) < times:
            replaced.append(write_rows(path.with_suffix(".new"), fair=False).replace(path))
        return counted

    monkeypatch.setattr(aggregation, "aggregate", replacing)
    return replaced


def test_a_file_replaced_while_it_is_read_is_loaded_afresh(tmp_path, monkeypatch):
    config = write_audit(tmp_path, fair=True)
    replacing_during_reads(monkeypatch, tmp_path / "small.csv", times=1)
    assert audit_flow(config).verdicts[0].value == 0.2
    assert len(published(tmp_path)) == 1


def test_a_file_that_never_rests_gives_no_result(tmp_path, monkeypatch):
    config = write_audit(tmp_path)
    replaced = replacing_during_reads(monkeypatch, tmp_path / "small.csv", times=99)
    with pytest.raises(fairpipe.TransientError, match="changed while it was read"):
        audit_flow(config)
    assert (len(replaced), published(tmp_path)) == (3, [])


def test_a_load_that_keeps_failing_is_tried_once_for_each_delay(tmp_path, monkeypatch):
    tries = []

    def down(plan):
        tries.append(plan)
        raise fairpipe.TransientError("the database is down")

    monkeypatch.setattr(stages, "load", down)
    assert ending(write_audit(tmp_path))[1] == "Error"
    assert len(tries) == 3


@pytest.mark.parametrize(
    ("number", "state", "runs"), [("ESTALE", "Completed", 1), ("ENOSPC", "Error", 0)]
)
def test_a_write_is_tried_again_only_if_its_fault_can_pass(
    tmp_path, monkeypatch, number, state, runs
):
    add_run = Folder.add_run

    def failing_once(*given):
        monkeypatch.setattr(Folder, "add_run", add_run)
        raise OSError(getattr(errno, number), "a fault")

    monkeypatch.setattr(Folder, "add_run", failing_once)
    assert ending(write_audit(tmp_path))[1] == state
    assert len(published(tmp_path)) == runs


def test_the_flow_and_its_tasks_work_in_a_users_flow_and_change_no_setting(tmp_path):
    @flow
    def mine():
        before = get_current_settings(), dict(os.environ)
        whole = audit_flow(DEMO, output=tmp_path)
        source = tasks.load(tasks.plan(DEMO, output=tmp_path))
        lenient = tasks.transform.submit(source, "lenient")
        cubes = tasks.read(source, lenient)
        staged = tasks.publish(tasks.judge(cubes, tasks.compute_statistics(cubes)))
        assert (get_current_settings(), dict(os.environ)) == before
        return whole, staged

    whole, staged = mine()
    assert staged.verdicts == whole.verdicts
    assert (staged.run_dir / "report.html").is_file()


def test_the_read_task_refuses_worlds_of_other_data(tmp_path):
    config = write_audit(tmp_path, transforms={"some": [{"filter": "outcome == 1"}]})
    other = write_rows(tmp_path / "other.csv", fair=False)
    own, candidate = (tasks.load.fn(tasks.plan.fn(config, source=each)) for each in (None, other))
    for world in (candidate, tasks.transform.fn(candidate, "some")):
        with pytest.raises(fairpipe.InputError, match="worlds of one load"):
            tasks.read.fn(own, world)


def test_the_read_task_meets_a_late_change_of_type(tmp_path):
    config = write_audit(tmp_path)
    rows = "".join(f"{i % 2},{i % 4 // 2},1\n" for i in range(400_000))
    (tmp_path / "small.csv").write_text(f"group,decision,outcome\n{rows}other,1,0\n")

    @flow
    def mine():
        cubes = tasks.read(tasks.load(tasks.plan(config)))
        return tasks.judge(cubes, tasks.compute_statistics(cubes))

    assert mine().statistics == fairpipe.check(config).statistics


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("gap(true_positive_rate by sex) <= 0.05", "gap(true_positive_rate by sex) <= 0.05"),
        ("<img src=x> ![a](b) *c* _d_", r"\<img src=x> !\[a](b) \*c\* \_d_"),
        ("a|b\nhttp://c &lt;", r"a\|b\\nhttp\://c \&lt;"),
    ],
)
def test_artifacts_escape_just_what_would_be_markup(text, shown):
    assert as_text(text) == shown


def test_any_name_and_value_can_be_shown_as_an_artifact(prefect_server, tmp_path):
    config = write_audit(tmp_path, "Crédit {x} 2")
    write_rows(tmp_path / "Crédit {x} 2.csv", fair=False, other="<b>[x](y)")
    run_id = audit_flow(config, return_state=True).state_details.flow_run_id
    shown = {each["type"]: each["data"] for each in prefect_server.of_run("artifacts", run_id)}
    assert r"\<b>\[x](y)" in json.loads(shown["table"])[0]["message"]
    assert key_for("Crédit {x} 2") != key_for("Crèdit {x} 2")
