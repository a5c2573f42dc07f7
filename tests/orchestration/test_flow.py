import errno
import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from prefect import flow
from prefect.settings import get_current_settings

import fairpipe
from fairpipe import audit_flow, tasks
from fairpipe.orchestration.artifacts import as_text, key_for
from tests.support.prefect_server import wait_for
from tests.support.services import HOST, refusing_port
from tests.support.small_audits import published, write_audit, write_rows
from tests.support.watching import file_events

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
        "Δ lenient": {"load"},
        "read": {"load", "Δ lenient"},
        "statistics": {"read"},
        "guards": {"read"},
        "checks": {"statistics", "guards"},
        "publish": {"checks"},
    }

    shown = {each["key"]: each["data"] for each in prefect_server.of_run("artifacts", run_id)}
    expected = fairpipe.check(DEMO)
    assert [(row["check"], row["status"]) for row in json.loads(shown["demo-verdicts"])] == [
        (each.check, each.status) for each in expected.verdicts
    ]
    assert "did not pass" in shown["demo-summary"]
    assert state.result().statistics == expected.statistics


def test_each_way_to_end_has_a_state_of_its_own(tmp_path):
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

    kind, name, error = ending(fair, output=tmp_path / "small.csv/runs")
    assert (kind, name, type(error)) == ("FAILED", "Error", fairpipe.PublishError)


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


def replacing_its_file(folder, times):
    """An audit whose step puts unfair rows in place of the source, the first so many times."""
    write_rows(folder / "unfair.csv", fair=False)
    (folder / "replacing.py").write_text(
        "import pathlib, shutil\n"
        "here = pathlib.Path(__file__).parent\n"
        "def step(rows):\n"
        f"    if (done := len([*here.glob('*.done')])) < {times}:\n"
        "        shutil.copy(here / 'unfair.csv', here / 'new').replace(here / 'small.csv')\n"
        "        (here / f'{done}.done').touch()\n"
        "    return rows\n"
    )
    return write_audit(folder, prepare=[{"python": "replacing:step"}])


def test_a_file_replaced_while_it_is_read_is_loaded_afresh(tmp_path):
    assert audit_flow(replacing_its_file(tmp_path, times=1)).verdicts[0].value == 0.2
    assert len(published(tmp_path)) == 1


def test_a_file_that_never_rests_gives_no_result(tmp_path):
    with pytest.raises(fairpipe.TransientError, match="changed while it was read"):
        audit_flow(replacing_its_file(tmp_path, times=99))
    assert (len([*tmp_path.glob("*.done")]), published(tmp_path)) == (3, [])


def test_a_load_that_keeps_failing_is_tried_once_for_each_delay(prefect_server, tmp_path):
    pytest.importorskip("psycopg")
    with refusing_port() as port:
        source = {"database": f"postgresql://me@{HOST}:{port}/db", "query": "SELECT 1"}
        state = audit_flow(write_audit(tmp_path, source=source), return_state=True)
    runs = prefect_server.finished_tasks(state.state_details.flow_run_id, last="load")
    assert state.name == "Error"
    assert [run["run_count"] for run in runs if run["name"] == "load"] == [3]


@pytest.mark.parametrize(
    ("number", "state", "runs"), [("ESTALE", "Completed", 1), ("ENOSPC", "Error", 0)]
)
def test_a_write_is_tried_again_only_if_its_fault_can_pass(tmp_path, number, state, runs):
    faults = [OSError(getattr(errno, number), "a fault")]

    def failing_once(event, path):
        if faults and path.name == "verdicts.arrow" and path.is_relative_to(tmp_path):
            raise faults.pop()

    with file_events(failing_once):
        assert ending(write_audit(tmp_path))[1] == state
    assert (faults, len(published(tmp_path))) == ([], runs)


def test_no_value_of_a_dict_and_no_password_of_an_address_reaches_the_server(
    prefect_server, tmp_path
):
    config = yaml.safe_load(write_audit(tmp_path).read_text()) | {"output": str(tmp_path)}
    address = f"postgresql://me:hunter2@{HOST}/db"
    calls = [
        {"config": config | {"source": {"database": address, "query": "SELECT hunter2"}}},
        {"config": config, "source": address},
    ]
    run_ids = []
    for call in calls:
        for variant in (audit_flow, audit_flow.with_options(retries=0)):
            state = variant(**call, return_state=True)
            assert state.name == "BadInput"
            run_ids.append(state.state_details.flow_run_id)
    for run_id in run_ids:
        wait_for(lambda: "BadInput(" in str(prefect_server.of_run("logs", run_id)))  # noqa: B023
        (run,) = prefect_server.of_run("flow_runs", run_id)
        assert run["parameters"]["config"] == "<dict>"
    for path in prefect_server.home.glob("prefect.db*"):
        assert b"hunter2" not in path.read_bytes()


def test_a_crash_is_told_as_of_its_night_and_the_rerun_of_that_night_alerts(tmp_path, hook):
    keys = {"notify": {"webhook_env": "HOOK"}, "timezone": "Asia/Tokyo"}
    config = yaml.safe_load(write_audit(tmp_path, fair=False, **keys).read_text())
    config |= {key: str(tmp_path / config[key]) for key in ("source", "output")}

    def interrupt(event, path):
        if path.name == "verdicts.arrow":
            raise SystemExit

    with file_events(interrupt), pytest.raises(SystemExit):
        audit_flow(config, as_of="2026-03-01T09:00")
    audit_flow(config, as_of="2026-03-01T09:00")
    assert [(each["state"], datetime.fromisoformat(each["as_of"])) for each in hook.messages] == [
        (state, datetime(2026, 3, 1, tzinfo=UTC)) for state in ("Error", "Violations")
    ]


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
