"""How messages reach webhooks, Slack, mail servers and saved blocks, or fail to."""

import json
import logging
import socket
import subprocess

import pytest
from prefect.blocks.notifications import CustomWebhookNotificationBlock, SlackWebhook

from fairpipe import audit_flow
from tests.support import receivers
from tests.support.prefect_server import PATIENCE, wait_for
from tests.support.receivers import TOKEN
from tests.support.services import HOST, refusing_port
from tests.support.small_audits import FAIRPIPE, published, write_audit, write_rows

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]

WEBHOOK, SLACK, MAIL = {"webhook_env": "HOOK"}, {"slack_env": "SLACK"}, {"mail_env": "MAIL"}
FAILED, PASSED = "fairpipe: small did not pass", "fairpipe: small passes again"


@pytest.fixture
def slack(hook, monkeypatch):
    # Prefect's Slack block hands any other address to Apprise, where json:// is a plain webhook.
    monkeypatch.setenv("SLACK", hook.address.replace("http", "json"))


@pytest.fixture
def warnings_of(tmp_path):
    """Runs the audit, and gives its warnings as one text."""

    def run(notify, *, fair):
        return "\n".join(audit_flow(write_audit(tmp_path, fair=fair, notify=notify)).warnings)

    return run


def subjects(hook):
    return [each.get("subject") or each["title"] for each in hook.messages]


def test_an_unreachable_webhook_loses_neither_the_audit_nor_the_message_nor_its_secret(
    prefect_server, tmp_path, hook, monkeypatch
):
    config = write_audit(tmp_path, fair=False, notify=WEBHOOK)
    with refusing_port() as port, monkeypatch.context() as patch:
        patch.setenv("HOOK", f"http://{HOST}:{port}/{TOKEN}")
        states = [audit_flow(config, return_state=True)]
    assert (states[0].name, [states[0].result().run_dir]) == ("Violations", published(tmp_path))
    assert "webhook_env HOOK: not delivered" in states[0].result().warnings[-1]

    write_rows(tmp_path / "small.csv", fair=True)
    for hook.status in (503, 408, 429):
        states.append(audit_flow(config, return_state=True))
        assert f"HTTP status {hook.status}" in states[-1].result().warnings[-1]
    hook.status = 200
    assert audit_flow(config).warnings == []
    assert subjects(hook) == [FAILED, PASSED]

    seen = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    for run_id in (each.state_details.flow_run_id for each in states):
        wait_for(lambda i=run_id: "go out with" in json.dumps(prefect_server.of_run("logs", i)))
        seen += prefect_server.finished_tasks(run_id, last="notify")
        seen += [prefect_server.of_run(kind, run_id) for kind in ("logs", "artifacts")]
    assert TOKEN not in str(seen)


@pytest.mark.parametrize(("notify", "status"), [(WEBHOOK, 302), (WEBHOOK, 413), (SLACK, 400)])
def test_a_message_that_is_refused_for_good_blocks_no_later_one(
    hook, slack, warnings_of, notify, status
):
    hook.status, hook.refuses = status, "did not pass"
    assert "not delivered" in warnings_of(notify, fair=False)
    assert f"{FAILED!r} is given up" in warnings_of(notify, fair=True)
    assert warnings_of(notify, fair=True) == ""
    assert subjects(hook) == [PASSED]


def test_an_alarm_is_not_lost_to_an_address_that_was_revoked(hook, warnings_of):
    hook.status = 403
    assert "HTTP status 403" in warnings_of(WEBHOOK, fair=False)
    assert hook.requests == 1
    hook.status = 200
    assert warnings_of(WEBHOOK, fair=False) == ""
    assert subjects(hook) == [FAILED]


def test_an_outage_of_slack_loses_no_message(hook, slack, warnings_of):
    hook.status = 503
    for fair in (False, True):
        assert "not delivered" in warnings_of(SLACK, fair=fair)
    hook.status = 200
    assert warnings_of(SLACK, fair=True) == ""
    assert subjects(hook) == [FAILED, PASSED]


def test_a_dead_mail_recipient_makes_no_other_get_a_message_twice(monkeypatch, warnings_of):
    def inboxes():
        names = ("team", "gone", "boss")
        return [[m["Subject"] for m in box.messages if m["To"].startswith(n)] for n in names]

    with receivers.mailbox() as box:
        monkeypatch.setenv("MAIL", f"{box.address},gone@example.org&cc=boss@example.org")
        box.dead.add("gone@example.org")
        for fair in (False, False, True):
            assert "MAIL, recipient 2 of 3: not delivered" in warnings_of(MAIL, fair=fair)
        assert inboxes() == [[FAILED, PASSED], [], [FAILED, PASSED]]
        box.dead.clear()
        assert warnings_of(MAIL, fair=True) == ""
        assert inboxes() == [[FAILED, PASSED]] * 3


def test_mail_on_port_465_is_encrypted_from_the_start(tmp_path, monkeypatch, warnings_of):
    try:
        socket.create_server((HOST, 465)).close()
    except OSError:
        pytest.skip("port 465 is taken, or only root may use it")
    tls, certificate = receivers.self_signed(tmp_path)
    with receivers.mailbox(465, tls) as box:
        monkeypatch.setenv("MAIL", box.address)
        assert "not delivered" in warnings_of(MAIL, fair=False)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert warnings_of(MAIL, fair=False) == ""
    assert [mail["Subject"] for mail in box.messages] == [FAILED]


@pytest.mark.parametrize("status", [200, 302, 503])
def test_no_address_reaches_a_log_at_debug(hook, slack, monkeypatch, caplog, warnings_of, status):
    CustomWebhookNotificationBlock(name="a", url=hook.address, json_data={}).save(
        "a", overwrite=True
    )
    for name in (None, "apprise", "httpx", "httpcore", "urllib3", "prefect", "fairpipe"):
        caplog.set_level(logging.DEBUG, name)
    hook.status = status
    with refusing_port() as port:
        monkeypatch.setenv("MAIL", f"mailto://me:{TOKEN}@{HOST}:{port}?from=audits@example.org")
        warnings_of([WEBHOOK, SLACK, MAIL, {"block": "custom-webhook/a"}], fair=False)
    assert hook.requests >= 3
    assert any(record.name.startswith("httpcore") for record in caplog.records)
    assert [each.name for each in caplog.records if TOKEN in caplog.handler.format(each)] == []


def test_serve_refuses_each_address_that_cannot_be_parsed(prefect_server, tmp_path):
    sender = f"?from=audits@example.org&x={TOKEN}"
    wrong = [
        ("webhook_env", TOKEN),
        ("webhook_env", f"http:///{TOKEN}"),
        ("webhook_env", f"http://{HOST}:port/{TOKEN}"),
        ("webhook_env", f"http://[{HOST}/{TOKEN}"),
        ("webhook_env", f"http://{HOST}/{{{{{TOKEN}}}}}"),
        ("slack_env", TOKEN),
        ("slack_env", f"https://{HOST}/services/{TOKEN}"),
        ("mail_env", "mailtos://"),
        ("mail_env", f"smtp://{HOST}{sender}"),
        ("mail_env", f"mailto://{HOST}?to=team@example.org"),
        ("mail_env", f"mailto://{HOST}:port{sender}"),
        ("mail_env", f"mailto://{HOST}:99999{sender}"),
        ("mail_env", f"mailto://{HOST}{sender}&to=team"),
        ("mail_env", f"mailto://{HOST}{sender}&to=team@example.org,boss"),
        ("mail_env", f"mailto://{HOST}{sender}&cc=boss"),
    ]
    right = f"mailto://{HOST}{sender}&to=Team <team@example.org>, boss@example.org"
    notify = [{key: f"WRONG_{n}"} for n, (key, _) in enumerate(wrong)] + [{"mail_env": "RIGHT"}]
    addresses = {f"WRONG_{n}": address for n, (_, address) in enumerate(wrong)}
    ended = subprocess.run(
        [*FAIRPIPE, "serve", write_audit(tmp_path, notify=notify, schedule="0 2 * * *")],
        env=prefect_server.environment(**addresses, RIGHT=right),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (ended.returncode, f"({len(wrong)} problems)" in ended.stderr) == (2, True), ended.stderr
    assert [name for name in [*addresses, "RIGHT"] if f"{name}: " in ended.stderr] == [*addresses]
    assert TOKEN not in ended.stdout + ended.stderr


def test_an_unusable_channel_is_noticed_while_all_is_well_and_stops_no_other(hook, warnings_of):
    SlackWebhook(url=TOKEN).save("cut", overwrite=True)
    blocks = [{"block": f"slack-webhook/{name}"} for name in ("absent", "cut")]
    notify = [{"slack_env": "UNSET"}, *blocks, WEBHOOK]
    warnings = warnings_of(notify, fair=True)
    assert "UNSET: the environment variable is not set" in warnings
    assert "absent: Prefect has no such block" in warnings
    assert "cut: the address is not like" in warnings
    warnings_of(notify, fair=False)
    assert subjects(hook) == [FAILED]


def test_mail_slack_and_saved_blocks_get_names_as_text(tmp_path, hook, slack, monkeypatch):
    config = write_audit(tmp_path, notify=[MAIL, SLACK, {"block": "custom-webhook/audits"}])
    write_rows(tmp_path / "small.csv", fair=False, other="<!channel> {{key}}")
    template = {"message": "{{body}} {{name}} {{key}}"}
    CustomWebhookNotificationBlock(
        name="saved", url=hook.address, json_data=template, secrets={"key": "hidden"}
    ).save("audits", overwrite=True)
    with receivers.mailbox() as box:
        monkeypatch.setenv("MAIL", box.address)
        assert audit_flow(config).warnings == []
    (mail,) = box.messages
    assert (mail["Subject"], mail.get_content_type()) == (FAILED, "text/plain")
    texts = [mail.get_content(), *(message["message"] for message in hook.messages)]
    assert ["< !channel> { {key}}" in text for text in texts] == [True] * 3
