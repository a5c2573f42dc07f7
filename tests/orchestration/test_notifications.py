import json
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from prefect import get_client
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.states import Cancelling

import fairpipe
from fairpipe import audit_flow
from fairpipe.audit import stages
from fairpipe.audit.config.notifications import Channel
from fairpipe.orchestration.notifying import Audience, News, post
from tests.support import receivers
from tests.support.prefect_server import wait_for
from tests.support.services import HOST, refusing_port
from tests.support.small_audits import published, write_audit, write_rows

WEBHOOK = {"webhook_env": "HOOK"}


def states(hook):
    return [message["state"] for message in hook.messages]


def day(number, year=2020):
    return datetime(year, 1, number, tzinfo=UTC)


@pytest.fixture
def audience(tmp_path, hook):
    return Audience("small", str(tmp_path / "out"), [Channel(**WEBHOOK)])


@pytest.fixture
def results(tmp_path):
    return [fairpipe.check(write_audit(tmp_path, fair=fair)) for fair in (False, True)]


def test_a_webhook_gets_one_message_for_each_change_not_one_a_night(prefect_server, tmp_path, hook):
    config = write_audit(tmp_path, notify=[WEBHOOK])
    for fair in (True, False, False, None, None, True):
        rows = write_rows(tmp_path / "small.csv", fair=fair)
        if fair is None:
            rows.unlink()
        audit_flow(config, return_state=True)
    assert states(hook) == ["Violations", "BadInput", "Completed"]
    alarm = hook.messages[0]
    write_rows(rows, fair=False)
    assert alarm["violations"][0]["witness"] == fairpipe.check(config).verdicts[0].witness != ""
    assert alarm["report"] in [f"{run}/report.html" for run in published(tmp_path)]
    assert alarm["report"] in alarm["text"]


def test_a_config_that_has_been_broken_is_reported_to_its_own_channels(
    prefect_server, tmp_path, hook
):
    audit_flow(write_audit(tmp_path, notify=WEBHOOK, treshold=1), return_state=True)
    assert states(hook) == ["BadInput"]
    assert "did you mean 'threshold'" in hook.messages[0]["text"]
    audit_flow(write_audit(tmp_path, notify=WEBHOOK))
    assert states(hook) == ["BadInput", "Completed"]


def test_trying_other_data_tells_nobody(prefect_server, tmp_path, hook):
    other = write_rows(tmp_path / "other.csv", fair=False)
    assert not audit_flow(write_audit(tmp_path, notify=WEBHOOK), source=other).passed
    assert hook.messages == []


def test_an_unreachable_webhook_loses_neither_the_audit_nor_the_message_nor_its_secret(
    prefect_server, tmp_path, hook, monkeypatch, caplog
):
    caplog.set_level(logging.INFO)
    config = write_audit(tmp_path, fair=False, notify=WEBHOOK)
    with refusing_port() as port, monkeypatch.context() as patch:
        patch.setenv("HOOK", f"http://{HOST}:{port}/{receivers.TOKEN}")
        state = audit_flow(config, return_state=True)
    assert (state.name, [state.result().run_dir]) == ("Violations", published(tmp_path))
    assert "webhook_env HOOK: not delivered" in state.result().warnings[-1]

    write_rows(tmp_path / "small.csv", fair=True)
    hook.status = 503
    refused = audit_flow(config, return_state=True)
    assert "HTTP status 503" in refused.result().warnings[-1]
    hook.status = 200
    assert audit_flow(config).warnings == []
    assert states(hook) == ["Violations", "Completed"]

    seen = [caplog.text, *(p.read_bytes() for p in (tmp_path / "out").rglob("*") if p.is_file())]
    for run_id in (each.state_details.flow_run_id for each in (state, refused)):
        wait_for(lambda i=run_id: "go out with" in json.dumps(prefect_server.of_run("logs", i)))
        seen += prefect_server.finished_tasks(run_id, last="notify")
        seen += [prefect_server.of_run(kind, run_id) for kind in ("logs", "artifacts")]
    assert receivers.TOKEN not in str(seen)


def test_another_check_failing_is_a_change(tmp_path, audience, hook, results):
    checks = [{"name": name, "formula": "positive_rate > 0.9"} for name in ("alike", "more")]
    worse = fairpipe.check(write_audit(tmp_path, checks=checks))
    for number, result in enumerate((results[0], worse, worse), 1):
        assert post(audience, News(result, day(number))) == []
    assert [len(message["violations"]) for message in hook.messages] == [1, 2]


def test_a_rerun_of_an_earlier_night_is_no_news(audience, hook, results):
    failing, passing = results
    for news in (News(failing, day(5)), News(passing, day(2)), News(failing, day(6))):
        post(audience, news)
    assert states(hook) == ["Violations"]


def test_a_run_as_of_the_future_does_not_silence_the_present(audience, hook, results):
    post(audience, News(results[1], day(1, year=2999)))
    post(audience, News(results[0], datetime.now(UTC)))
    assert states(hook) == ["Violations"]


def test_runs_that_end_together_send_one_message(audience, hook, results):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: post(audience, News(results[0], day(1))), range(4)))
    assert states(hook) == ["Violations"]


def test_each_blocked_candidate_is_reported_and_changes_no_standing(audience, hook, results):
    failing, passing = results
    for result, name in ((failing, "one"), (failing, "one"), (failing, "two"), (passing, "three")):
        post(audience, News(result, day(1), candidate=name))
    post(audience, News(passing, day(2)))
    assert [message["source"] for message in hook.messages] == ["one", "two"]


def test_news_goes_out_though_its_record_is_damaged_or_unwritable(
    tmp_path, audience, hook, results
):
    post(audience, News(results[1], day(1)))
    (tmp_path / "out/.notified/small/ledger.json").write_text("{")
    assert post(audience, News(results[0], day(2))) == []
    blocked = Audience("small", str(tmp_path / "small.csv"), audience.channels)
    assert "cannot be recorded" in str(post(blocked, News(results[0], day(2))))
    assert states(hook) == ["Violations", "Violations"]


def test_a_missing_secret_is_noticed_while_all_is_well_and_stops_no_other_channel(
    audience, hook, results
):
    both = Audience("small", audience.output, [Channel(slack_env="UNSET"), *audience.channels])
    assert "UNSET: the environment variable is not set" in str(post(both, News(results[1], day(1))))
    post(both, News(results[0], day(2)))
    assert states(hook) == ["Violations"]


def test_mail_slack_and_saved_blocks_get_names_as_text(prefect_server, tmp_path, hook, monkeypatch):
    config = write_audit(tmp_path)
    write_rows(tmp_path / "small.csv", fair=False, other="<!channel> {{key}}")
    template = {"message": "{{body}} {{name}} {{key}}"}
    CustomWebhookNotificationBlock(
        name="saved", url=hook.address, json_data=template, secrets={"key": "hidden"}
    ).save("audits", overwrite=True)
    # Prefect's Slack block hands any other address to Apprise, where json:// is a plain webhook.
    monkeypatch.setenv("SLACK", hook.address.replace("http", "json"))
    keys = {"mail_env": "MAIL", "slack_env": "SLACK", "block": "custom-webhook/audits"}
    everyone = Audience("small", str(tmp_path), [Channel(**{k: v}) for k, v in keys.items()])
    with receivers.mailbox() as box:
        monkeypatch.setenv("MAIL", box.address)
        assert post(everyone, News(fairpipe.check(config), day(1))) == []
    (mail,) = box.messages
    assert mail["Subject"] == "fairpipe: small did not pass"
    assert mail.get_content_type() == "text/plain"
    texts = [mail.get_content(), *(message["message"] for message in hook.messages)]
    assert ["< !channel> { {key}}" in text for text in texts] == [True] * 3


def test_a_block_that_does_not_exist_is_named(prefect_server, tmp_path, results):
    nobody = Audience("small", str(tmp_path), [Channel(block="slack-webhook/absent")])
    assert "absent: Prefect has no such block" in str(post(nobody, News(results[0], day(1))))


def test_a_run_that_is_interrupted_or_cancelled_says_so(
    prefect_server, tmp_path, hook, monkeypatch
):
    def interrupted(*given):
        raise KeyboardInterrupt

    monkeypatch.setattr(stages, "judge", interrupted)
    with pytest.raises(KeyboardInterrupt):
        audit_flow(write_audit(tmp_path, "interrupted", notify=WEBHOOK))

    config = write_audit(tmp_path, "cancelled", notify=WEBHOOK)
    with get_client(sync_client=True) as client:
        run = client.create_flow_run(audit_flow, parameters={"config": str(config)})
    for call_back in audit_flow.on_cancellation_hooks:
        call_back(audit_flow, run, Cancelling())
    assert [message["subject"] for message in hook.messages] == [
        "fairpipe: interrupted could not finish",
        "fairpipe: cancelled could not finish",
    ]
