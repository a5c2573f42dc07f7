"""Which runs are worth a message, and what it says."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import UTC, datetime
from pathlib import Path

import pytest
from prefect import get_client
from prefect.states import Cancelling

import fairpipe
from fairpipe import audit_flow
from fairpipe.orchestration.flow import gate_flow
from tests.support.small_audits import published, write_audit, write_rows

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]

WEBHOOK = {"webhook_env": "HOOK"}
ALIKE = {"name": "alike", "parity": "positive_rate", "by": "group", "min_ratio": 0.8}
HIGH = {"name": "high", "formula": "positive_rate > 0.9"}


def kinds(hook):
    return [message["kind"] for message in hook.messages]


def day(number):
    return datetime(2020, 1, number, tzinfo=UTC)


@pytest.fixture
def night(tmp_path, hook):
    """Audits a day of January 2020, on rows that are fair, unfair or, with None, missing."""

    def run(number, fair=False, **keys):
        config = write_audit(tmp_path, fair=fair, **{"notify": WEBHOOK} | keys)
        if fair is None:
            (tmp_path / "small.csv").unlink()
        return audit_flow(config, as_of=day(number), return_state=True)

    return run


def test_a_webhook_gets_one_message_for_each_change_not_one_a_night(tmp_path, hook, night):
    for number, fair in enumerate((True, False, False, None, None, True), 1):
        night(number, fair)
    assert [(each["kind"], each["state"]) for each in hook.messages] == [
        ("failed", "Violations"),
        ("error", "BadInput"),
        ("passed", "Completed"),
    ]
    alarm, (verdict,) = hook.messages[0], fairpipe.check(write_audit(tmp_path, fair=False)).verdicts
    assert alarm["violations"][0]["witness"] == verdict.witness == "b against a"
    assert alarm["report"] in [f"{run}/report.html" for run in published(tmp_path)]
    assert alarm["report"] in alarm["text"]


def test_another_check_failing_is_a_change(hook, night):
    night(1)
    night(2, checks=[ALIKE, HIGH])
    assert [len(message["violations"]) for message in hook.messages] == [1, 2]


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"checks": [ALIKE | {"severity": "warn"}]}, "alike (fail, which only warns): ratio("),
        ({"checks": [{"name": "other", "formula": "recall > 0"}]}, "alike is no longer checked"),
    ],
)
def test_a_check_that_is_lowered_or_removed_is_not_said_to_pass(hook, night, keys, note):
    night(1)
    assert night(2, **keys).result().passed
    night(20, **keys)
    assert kinds(hook) == ["failed", "unblocked"]
    assert hook.messages[1]["subject"] == "fairpipe: small no longer blocks"
    assert note in hook.messages[1]["text"]


def test_nor_is_it_if_the_first_try_to_lower_it_broke_the_config(hook, night):
    for number, severity in enumerate(("error", "warning", "warn"), 1):
        night(number, checks=[ALIKE | {"severity": severity}])
    assert kinds(hook) == ["failed", "error", "unblocked"]


def test_a_lasting_error_is_recalled_as_often_as_each_channel_asks(hook, night, monkeypatch):
    monkeypatch.setenv("OFTEN", hook.address)
    monkeypatch.setenv("NEVER", hook.address)
    others = [{"webhook_env": "OFTEN", "remind": "2d"}, {"webhook_env": "NEVER", "remind": False}]
    counts = []
    for number in (1, 2, 3, 8, 8):
        night(number, None, notify=[WEBHOOK, *others])
        counts.append(len(hook.messages))
    assert counts == [3, 3, 4, 6, 6]
    assert hook.messages[-1]["subject"] == "fairpipe: small still cannot finish"
    assert "Since: 2020-01-01 00:00 UTC" in hook.messages[-1]["text"]


def test_much_worse_is_twice_as_far_from_the_bound_and_no_small_step(tmp_path, hook):
    check = {"name": "enough", "formula": "for each group: positive_rate >= 0.5"}
    config = write_audit(tmp_path, notify=WEBHOOK, checks=[check])
    for number, selected in enumerate((49, 46, 40, 33, 45, 28), 1):
        rows = [f"{g},{int(i < n)},1" for g, n in (("a", 60), ("b", selected)) for i in range(100)]
        (tmp_path / "small.csv").write_text("\n".join(["group,decision,outcome", *rows]))
        audit_flow(config, as_of=day(number))
    assert kinds(hook) == ["failed", "worse", "worse"]
    assert [each["as_of"] for each in hook.messages] == [day(n).isoformat() for n in (1, 3, 6)]


def test_a_record_of_the_first_release_is_carried_on(tmp_path, hook, night):
    """It has a violation of 1 January, whose message the webhook did not take."""
    (folder := tmp_path / "out/.notified/small").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("released_ledger.json"), folder / "ledger.json")
    night(2)
    night(9)
    night(10, checks=[ALIKE | {"severity": "warn"}])
    assert [(each["subject"], each["as_of"][:10]) for each in hook.messages] == [
        ("fairpipe: small did not pass", "2020-01-01"),
        ("fairpipe: small still does not pass", "2020-01-09"),
        ("fairpipe: small no longer blocks", "2020-01-10"),
    ]


def test_a_rerun_of_an_earlier_night_is_no_news(hook, night):
    night(5)
    night(2, True)
    night(3, None)
    assert kinds(hook) == ["failed"]


def test_a_later_error_outdates_a_pass_but_not_a_violation(hook, night):
    night(6, None)
    night(4, True)
    night(5)
    assert kinds(hook) == ["error", "failed"]


def test_a_run_as_of_the_future_does_not_silence_the_present(tmp_path, hook):
    audit_flow(write_audit(tmp_path, notify=WEBHOOK), as_of="2999-01-01")
    audit_flow(write_audit(tmp_path, notify=WEBHOOK, fair=False))
    assert kinds(hook) == ["failed"]


def test_a_broken_config_is_reported_to_the_channels_that_can_be_read(hook, night):
    night(1, True, notify=[{"webhook_evn": "HOOK"}, WEBHOOK])
    assert "did you mean 'webhook_env'" in hook.messages[0]["text"]
    night(2, True, treshold=1)
    night(3, True)
    assert kinds(hook) == ["error", "passed"]


@pytest.mark.parametrize("wrong", ["name: a/b", "output: [1]"])
def test_so_is_one_whose_name_or_output_is_wrong(tmp_path, hook, wrong):
    config = write_audit(tmp_path, notify=WEBHOOK)
    key = wrong.split()[0]
    lines = [wrong if each.startswith(key) else each for each in config.read_text().splitlines()]
    config.write_text("\n".join(lines))
    assert audit_flow(config, return_state=True).name == "BadInput"
    assert [each["subject"] for each in hook.messages] == ["fairpipe: small could not finish"]


def test_trying_other_data_tells_nobody(tmp_path, hook):
    other = write_rows(tmp_path / "other.csv", fair=False)
    assert not audit_flow(write_audit(tmp_path, notify=WEBHOOK), source=other).passed
    assert hook.messages == []


def test_runs_that_end_together_send_one_message(tmp_path, hook):
    config = write_audit(tmp_path, notify=WEBHOOK, treshold=1)
    with ThreadPoolExecutor(4) as pool:
        runs = [
            pool.submit(copy_context().run, audit_flow, config, as_of=day(1), return_state=True)
            for _ in range(4)
        ]
    assert [run.result().name for run in runs] == ["BadInput"] * 4
    assert kinds(hook) == ["error"]


def test_each_blocked_candidate_is_reported_and_changes_no_standing(tmp_path, hook):
    config = write_audit(tmp_path, notify=WEBHOOK, trigger={"event": "trained", "root": "new"})
    for name, fair in (("one.csv", False), ("two.csv", False), ("three.csv", True)):
        write_rows(tmp_path / "new" / name, fair=fair)
        gate_flow(str(config), name)
    audit_flow(config)
    assert [message["source"] for message in hook.messages] == ["one.csv", "two.csv"]


def test_news_goes_out_though_its_record_is_damaged_or_unwritable(tmp_path, hook, night):
    night(1, True)
    (tmp_path / "out/.notified/small/ledger.json").write_text("{")
    assert night(2).result().warnings == []
    shutil.rmtree(tmp_path / "out/.notified")
    (tmp_path / "out/.notified").write_text("")
    assert "cannot be recorded" in night(3).result().warnings[-1]
    assert kinds(hook) == ["failed", "failed"]


def test_a_run_that_is_interrupted_or_cancelled_says_so(tmp_path, hook):
    (tmp_path / "interrupting.py").write_text("def run(rows):\n    raise KeyboardInterrupt\n")
    steps = [{"python": "interrupting:run"}]
    with pytest.raises(KeyboardInterrupt):
        audit_flow(write_audit(tmp_path, "interrupted", notify=WEBHOOK, prepare=steps))

    config = write_audit(tmp_path, "cancelled", notify=WEBHOOK)
    with get_client(sync_client=True) as client:
        run = client.create_flow_run(audit_flow, parameters={"config": str(config)})
    for call_back in audit_flow.on_cancellation_hooks:
        call_back(audit_flow, run, Cancelling())
    assert [message["subject"] for message in hook.messages] == [
        "fairpipe: interrupted could not finish",
        "fairpipe: cancelled could not finish",
    ]
