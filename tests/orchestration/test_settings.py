"""The config's keys, and what `serve` and the gate refuse. No server is needed."""

import pytest

from fairpipe import ConfigError, InputError
from fairpipe.audit import stages
from fairpipe.audit.planning.plan import make_plan
from fairpipe.cli import main
from fairpipe.orchestration import server, serving
from fairpipe.orchestration.confinement import allowed_source, confirm_confined
from tests.support.small_audits import write_audit, write_rows


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"schedule": "nightly"}, "needs five fields"),
        ({"schedule": "0 25 * * *"}, "bad hour"),
        ({"schedule": "0 2 30 2 *"}, "not a schedule"),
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
        make_plan(write_audit(tmp_path, **keys))


@pytest.mark.parametrize("form", [str, lambda a: {"webhook_env": a}, lambda a: [{"block": a}]])
def test_an_address_put_in_the_config_is_refused_and_not_repeated(tmp_path, form):
    with pytest.raises(ConfigError) as raised:
        make_plan(write_audit(tmp_path, notify=form("http://127.0.0.1/s3cret")))
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("command", "keys", "problem"),
    [
        ("run", {"treshold": 1}, "did you mean 'threshold'"),
        ("serve", {"treshold": 1}, "did you mean 'threshold'"),
        ("serve", {}, "no config has a `schedule`"),
        ("serve", {"schedule": "0 2 * * *", "source": None}, "names no `source`"),
        ("serve", {"trigger": "new", "notify": {"webhook_env": "UNSET"}}, "is not set"),
    ],
)
def test_a_bad_config_is_refused_before_any_server_starts(
    tmp_path, monkeypatch, capsys, command, keys, problem
):
    monkeypatch.delattr(server, "LocalServer")
    monkeypatch.delattr(serving, "LocalServer")
    assert main([command, str(write_audit(tmp_path, **keys))]) == 2
    assert problem in capsys.readouterr().err


def test_two_served_configs_may_not_share_a_name(tmp_path):
    config = write_audit(tmp_path, schedule="0 2 * * *")
    (tmp_path / "copy.yml").write_text(config.read_text())
    with pytest.raises(ConfigError, match="2 configs have the name 'small'"):
        serving.serve([tmp_path])


@pytest.fixture
def gate(tmp_path):
    root = tmp_path / "inbox"
    for name in ("inbox/new.csv", "inbox/parts/1.csv", "inbox/leaky/1.csv", "inbox-2/other.csv"):
        write_rows(tmp_path / name, fair=True)
    (root / "table/_delta_log").mkdir(parents=True)
    (root / "newest.csv").symlink_to(root / "new.csv")
    (root / "leaky/2.csv").symlink_to(tmp_path / "inbox-2/other.csv")
    (root / "door").symlink_to(tmp_path / "inbox-2")
    return make_plan(write_audit(tmp_path, trigger={"event": "new", "root": "inbox"}))


@pytest.mark.parametrize(
    "named", ["new.csv", "newest.csv", "parts", "parts/*.csv", "{root}/new.csv"]
)
def test_an_event_may_name_data_under_the_root(tmp_path, gate, named):
    named = named.format(root=tmp_path / "inbox")
    assert allowed_source(gate, named) == str(tmp_path / "inbox" / named)


@pytest.mark.parametrize(
    "named",
    [
        *("../small.csv", "parts/../../small.yaml", "*/../../small.csv", "{home}/small.csv"),
        *("{home}/inbox-2/other.csv", "{home}/inbox*/other.csv", "{home}/absent.csv"),
        *("leaky", "leaky/2.csv", "leaky/*.csv", "door", "door/absent.csv", "*/other.csv"),
        *("**/*.csv", ".", "file://{home}/small.csv", "new.csv\0", "a" * 2000),
    ],
    ids=lambda named: named[:30],
)
def test_an_event_may_name_nothing_that_reaches_outside_the_root(tmp_path, gate, named):
    with pytest.raises(InputError, match="reaches outside"):
        allowed_source(gate, named.format(home=tmp_path))


@pytest.mark.parametrize(
    ("named", "problem"),
    [("", "must name data"), ({"path": "new.csv"}, "must name data"), ("table", "Delta")],
)
def test_an_event_must_name_plain_data(gate, named, problem):
    with pytest.raises(InputError, match=problem):
        allowed_source(gate, named)


def test_a_link_that_is_moved_after_the_event_was_accepted_is_noticed(tmp_path, gate):
    allowed, link = allowed_source(gate, "newest.csv"), tmp_path / "inbox/newest.csv"
    link.unlink()
    link.symlink_to(tmp_path / "small.csv")
    opened = stages.load(make_plan(gate.path, source=allowed)).dataset.source
    with pytest.raises(InputError, match="reaches outside"):
        confirm_confined(gate, opened)


def test_a_root_in_a_bucket_is_a_whole_prefix(tmp_path):
    gate = make_plan(write_audit(tmp_path, trigger={"event": "new", "root": "s3://b/inbox/"}))
    assert allowed_source(gate, "7/*.parquet") == "s3://b/inbox/7/*.parquet"
    for named in ("s3://b/inbox-2/x", "s3://b/inbox*/x", "s3://c/inbox/x", "../x", "%2e%2e/x"):
        with pytest.raises(InputError, match="reaches outside"):
            allowed_source(gate, named)


def test_without_a_root_an_event_starts_the_audit_of_its_own_source_only(tmp_path):
    plan = make_plan(write_audit(tmp_path, trigger="data.arrived"))
    assert allowed_source(plan, "") is None
    with pytest.raises(InputError, match=r"no `trigger\.root`"):
        allowed_source(plan, "small.csv")
    with pytest.raises(ConfigError, match="has no `trigger`"):
        allowed_source(make_plan(write_audit(tmp_path)), "")
