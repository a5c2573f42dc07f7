"""`fairpipe serve` left alone with the config that opens docs/nightly.md."""

import json
import re
import shutil
import signal
import stat
import sys
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import psutil
import pytest
import yaml
from prefect.settings import temporary_settings

from tests.support.commands import command
from tests.support.loan_book import (
    checked,
    manuals_config,
    runs_in,
    verdicts_of,
    write_loans,
    zone_at_noon,
)
from tests.support.prefect_server import (
    PATIENCE,
    environment,
    is_alive,
    running_server,
    started,
    started_server,
    wait_for,
    web,
)
from tests.support.services import HOST, free_ports
from tests.support.small_audits import FAIRPIPE, write_audit

pytestmark = pytest.mark.slow


@pytest.fixture
def site(tmp_path):
    """The manual's data, and a Prefect home whose database needs no migration."""
    write_loans(tmp_path, datetime.now(UTC).date())
    (tmp_path / "home").mkdir()
    shutil.copy(started_server().empty_database, tmp_path / "home/prefect.db")
    return tmp_path


def write_config(site, schedule, **keys):
    config = manuals_config() | keys
    config["schedule"] |= schedule
    (site / "loans.yaml").write_text(yaml.safe_dump(config))
    return site / "loans.yaml", site / config.get("output", "audits")


@contextmanager
def serving(site, *options, config="loans.yaml", **variables):
    settings = environment(
        site / "home",
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(site / "ui"),
        PREFECT_RUNNER_POLL_FREQUENCY="1",
        **variables,
    )
    arguments = [*FAIRPIPE, "serve", config, "--port=0", *options]
    with started(arguments, site / "log", env=settings, cwd=site) as process:
        wait_for(lambda: "Serving;" in process.log.read_text(), process)
        yield process


def children(process, part=""):
    found = psutil.Process(process.pid).children(recursive=True)
    return [each for each in found if is_alive(each) and part in " ".join(each.cmdline())]


def own_server(process):
    told = re.search(rf"UI is at (http://{HOST}:\d+) .* is in (.*)", process.log.read_text())
    return SimpleNamespace(address=told[1], password_file=told[2])


def move_the_record(output, through):
    path = output / ".served/loans/due.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"through": through.isoformat()}))


def test_each_minute_is_published_as_check_gives_it_on_a_server_with_a_password(site, tmp_path):
    config, output = write_config(site, {"cron": "* * * * *"})
    with serving(site) as process:
        server = own_server(process)
        deployments = f"{server.address}/api/deployments/filter"
        assert "<html" in web.get(server.address, follow_redirects=True).text
        assert web.post(deployments, json={}).status_code == 401
        assert web.post(deployments, json={}, auth=("fairpipe", "")).status_code == 401
        (file,) = (site / "home").glob("*.password")
        assert (str(file), stat.S_IMODE(file.stat().st_mode)) == (server.password_file, 0o600)
        user, password = file.read_text().split(":")
        (deployment,) = web.post(deployments, json={}, auth=(user, password)).json()
        assert "* * * * *" in json.dumps(deployment["schedules"])

        # Its owner's commands find the password, and those of another home are told what to set.
        small = write_audit(tmp_path / "small")
        with temporary_settings({"api.url": f"{server.address}/api", "home": tmp_path}):
            refused = command("run", small)
            assert (refused.status, "set PREFECT_API_AUTH_STRING" in refused.err) == (3, True)
        settings = environment(site / "home", PREFECT_API_URL=f"{server.address}/api")
        with started([*FAIRPIPE, "run", small], site / "run.log", env=settings) as run:
            assert run.wait(PATIENCE) == 0, run.log.read_text()

        wait_for(lambda: runs_in(output), process)
        (lost,) = children(process, "server_process")
        lost.kill()
        killed = datetime.now(UTC)
        wait_for(lambda: any(as_of > killed for as_of, _ in runs_in(output)), process)
        assert web.post(deployments, json={}, auth=(user, password)).is_success

        everyone = children(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
    wait_for(lambda: not any(map(is_alive, everyone)))
    assert not file.exists()
    assert password not in process.log.read_text()

    runs = runs_in(output)
    # The run that lost its server may have published, and is repeated all the same.
    times = list(dict.fromkeys(as_of for as_of, _ in runs))
    first = times[0].replace(second=0, microsecond=0)
    assert times == [first + timedelta(minutes=n) for n in range(len(times))]
    for as_of, run in runs:
        assert verdicts_of(run) == checked(config, as_of, output)
    assert [check for check, *_ in verdicts_of(runs[-1][1])] == [
        each["name"] for each in manuals_config()["checks"]
    ]


def test_after_an_outage_the_missed_nights_run_in_order_and_the_rest_are_named(site, hook):
    zone = zone_at_noon()
    config, output = write_config(site, {"timezone": zone}, notify={"webhook_env": "HOOK"})
    with serving(site):
        pass
    assert runs_in(output) == []
    tonight = datetime.now(ZoneInfo(zone)).replace(hour=2, minute=0, second=0, microsecond=0)
    nights = [tonight - timedelta(days=n) for n in reversed(range(8))]
    move_the_record(output, nights[0] - timedelta(days=1))

    options = "--catch-up=5", "--jobs=2"
    with serving(site, *options) as process:
        wait_for(lambda: children(process, "prefect.engine"), process)
        everyone = children(process)
        process.kill()
        wait_for(lambda: not any(map(is_alive, everyone)))
    assert runs_in(output) == []

    with serving(site, *options) as process:
        wait_for(lambda: len(runs_in(output)) == 5, process)
    assert [as_of for as_of, _ in runs_in(output)] == nights[3:]
    for as_of, run in runs_in(output):
        assert verdicts_of(run) == checked(config, as_of, output)
    (skipped,) = [each for each in hook.messages if "skipped" in each["subject"]]
    assert "skipped 3 " in skipped["subject"]
    ends = (night.astimezone(UTC).date() for night in (nights[0], nights[2]))
    assert all(str(day) in skipped["text"] for day in ends)


def test_serve_outlasts_a_configured_server_even_if_that_comes_back_empty(site):
    zone = zone_at_noon()
    _, output = write_config(site, {"timezone": zone})
    (port,) = free_ports(1)
    shutil.copytree(site / "home", site / "new")
    first = running_server(site / "home", port)
    with ExitStack() as up:
        api = up.enter_context(first).api
        with serving(site, PREFECT_API_URL=api) as process:
            up.close()
            wait_for(lambda: "cannot be reached" in process.log.read_text(), process)
            move_the_record(output, datetime.now(UTC) - timedelta(days=1))
            with running_server(site / "new", port):
                ((as_of, _),) = wait_for(lambda: runs_in(output), process)
                process.terminate()
                assert process.wait(PATIENCE) == 0
    assert as_of.astimezone(ZoneInfo(zone)).hour == 2


def test_its_owners_training_flow_asks_the_gate_with_the_address_alone(site):
    for folder in ("configs", "flows"):
        shutil.copytree(Path(__file__).parents[2] / folder, site / folder)
    with serving(site, config="flows/gate.yaml") as process:
        settings = environment(site / "home", PREFECT_API_URL=f"{own_server(process).address}/api")
        arguments = [sys.executable, "flows/after_retraining.py", "--by-event"]
        with started(arguments, site / "training.log", env=settings, cwd=site) as training:
            assert training.wait(PATIENCE) == 0, training.log.read_text()
    assert "approvals: blocked\nTrained on repayment: promoted" in training.log.read_text()


def test_a_schedule_that_is_taken_out_of_the_config_is_taken_off_the_server(site):
    server = started_server()

    def schedules():
        found = server.find("deployments", deployments={"name": {"any_": ["retired"]}})
        return [schedule for deployment in found for schedule in deployment["schedules"]]

    for keys, count in ({"schedule": "0 2 29 2 *"}, 1), ({"trigger": "never"}, 0):
        write_audit(site, "retired", **keys).replace(site / "loans.yaml")
        with serving(site, PREFECT_API_URL=server.api) as process:
            assert len(schedules()) == count
        assert "Warning" not in process.log.read_text()
