"""The config's keys, and what `run` and `serve` refuse. No server is needed."""

import subprocess

import pytest

import fairpipe
from fairpipe import ConfigError
from tests.support.commands import command
from tests.support.small_audits import write_audit


@pytest.fixture(autouse=True)
def _no_server_starts(monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("it started"))


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"schedule": {"cron": "0 2 * * *", "timezone": "America/NewYork"}}, "America/New_York"),
        ({"trigger": "fairpipe.*"}, "whole name"),
        ({"notify": {"webhook": "x"}}, "did you mean 'webhook_env'"),
        ({"notify": [{"webhook_env": "A", "slack_env": "B"}]}, "give one of"),
        ({"notify": [{"block": "audits"}]}, "type and name"),
        ({"dask": {"workers": 2, "address": "tcp://127.0.0.1:1"}}, "either"),
    ],
)
def test_a_wrong_setting_is_explained(tmp_path, keys, problem):
    with pytest.raises(ConfigError, match=problem):
        fairpipe.check(write_audit(tmp_path, **keys))


@pytest.mark.parametrize("form", [str, lambda a: {"webhook_env": a}, lambda a: [{"block": a}]])
def test_an_address_put_in_the_config_is_refused_and_not_repeated(tmp_path, form):
    with pytest.raises(ConfigError) as raised:
        fairpipe.check(write_audit(tmp_path, notify=form("http://127.0.0.1/s3cret")))
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "keys", "problem"),
    [
        ("run", {"treshold": 1}, "did you mean 'threshold'"),
        ("serve", {"treshold": 1}, "did you mean 'threshold'"),
        ("serve", {}, "no config has a `schedule`"),
        ("serve", {"schedule": "0 2 * * *", "source": None}, "names no `source`"),
        ("serve", {"trigger": "new", "notify": {"webhook_env": "UNSET"}}, "is not set"),
    ],
)
def test_a_bad_config_is_refused_before_any_server_starts(tmp_path, name, keys, problem):
    refused = command(name, write_audit(tmp_path, **keys))
    assert (refused.status, problem in refused.err) == (2, True)


def test_a_broken_config_under_run_is_told_once_and_as_of_its_night(tmp_path, hook):
    config = write_audit(tmp_path, treshold=1, notify={"webhook_env": "HOOK"})
    assert command("run", config, "--source=other.csv").status == 2
    assert hook.messages == []
    for day in (1, 2):
        assert command("run", config, f"--as-of=2026-03-0{day}").status == 2
    (message,) = hook.messages
    assert (message["state"], message["as_of"]) == ("BadInput", "2026-03-01T00:00:00+00:00")
    assert "did you mean 'threshold'" in message["text"]


def test_two_served_configs_may_not_share_a_name(tmp_path):
    config = write_audit(tmp_path, schedule="0 2 * * *")
    (tmp_path / "copy.yml").write_text(config.read_text())
    assert "2 configs have the name 'small'" in command("serve", tmp_path).err
