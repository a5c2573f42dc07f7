"""What an event may name. The flow is reached as deployments/prefect.yaml names it."""

import pkgutil
from pathlib import Path

import pytest
import yaml

from fairpipe import ConfigError, InputError
from tests.support.services import HOST, refusing_port
from tests.support.small_audits import published, write_audit, write_rows
from tests.support.watching import file_events

pytestmark = pytest.mark.usefixtures("prefect_server")
DEPLOYMENTS = yaml.safe_load((Path(__file__).parents[2] / "deployments/prefect.yaml").read_text())
(ENTRYPOINT,) = (each["entrypoint"] for each in DEPLOYMENTS["deployments"] if "triggers" in each)


def on_event(config, named):
    return pkgutil.resolve_name(ENTRYPOINT)(str(config), named)


@pytest.fixture
def gate(tmp_path):
    """Only the data under the root is unfair."""
    root = tmp_path / "inbox"
    for name in ("inbox/new.csv", "inbox/parts/1.csv", "inbox/leaky/1.csv", "inbox-2/other.csv"):
        write_rows(tmp_path / name, fair=not name.startswith("inbox/"))
    (root / "table/_delta_log").mkdir(parents=True)
    (root / "newest.csv").symlink_to(root / "new.csv")
    (root / "leaky/2.csv").symlink_to(tmp_path / "inbox-2/other.csv")
    (root / "door").symlink_to(tmp_path / "inbox-2")
    return write_audit(tmp_path, trigger={"event": "new", "root": "inbox"})


@pytest.mark.parametrize(
    "named", ["new.csv", "newest.csv", "parts", "parts/*.csv", "{root}/new.csv"]
)
def test_an_event_may_name_data_under_the_root(tmp_path, gate, named):
    assert on_event(gate, named.format(root=tmp_path / "inbox")).verdicts[0].value == 0.2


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
        on_event(gate, named.format(home=tmp_path))


def test_a_refusal_is_told(tmp_path, hook):
    trigger = {"event": "new", "root": "inbox"}
    config = write_audit(tmp_path, trigger=trigger, notify={"webhook_env": "HOOK"})
    with pytest.raises(InputError):
        on_event(config, str(tmp_path / "small.csv"))
    assert published(tmp_path) == []
    assert "reaches outside" in hook.messages[0]["text"]


@pytest.mark.parametrize(
    ("named", "problem"),
    [("", "must name data"), ({"path": "new.csv"}, "must name data"), ("table", "Delta")],
)
def test_an_event_must_name_plain_data(gate, named, problem):
    with pytest.raises(InputError, match=problem):
        on_event(gate, named)


def test_a_link_that_is_moved_after_the_event_was_accepted_is_noticed(tmp_path, gate):
    link, reads = tmp_path / "inbox/newest.csv", []

    def move_at_the_second_read_of_the_config(event, path):
        if path == gate:
            reads.append(path)
            if len(reads) == 2:
                link.unlink()
                link.symlink_to(tmp_path / "small.csv")

    with (
        file_events(move_at_the_second_read_of_the_config),
        pytest.raises(InputError, match="reaches outside"),
    ):
        on_event(gate, "newest.csv")


def test_a_root_in_a_bucket_is_a_whole_prefix(tmp_path):
    with refusing_port() as port:
        source = {"path": "s3://b/own", "endpoint": f"http://{HOST}:{port}", "region": "here"}
        trigger = {"event": "new", "root": "s3://b/inbox/"}
        gate = write_audit(tmp_path, source=source, trigger=trigger)
        for named in ("s3://b/inbox-2/x", "s3://b/inbox*/x", "s3://c/inbox/x", "../x", "%2e%2e/x"):
            with pytest.raises(InputError, match="reaches outside"):
                on_event(gate, named)


def test_without_a_root_an_event_starts_the_audit_of_its_own_source_only(tmp_path):
    config = write_audit(tmp_path, trigger="data.arrived")
    assert on_event(config, "").passed
    with pytest.raises(InputError, match=r"no `trigger\.root`"):
        on_event(config, "small.csv")
    with pytest.raises(ConfigError, match="has no `trigger`"):
        on_event(write_audit(tmp_path), "")
