"""Who is told of a waiver, and when."""

from datetime import UTC, datetime

import pytest

from fairpipe import audit_flow
from tests.support.small_audits import write_audit

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]

ALIKE = {"name": "alike", "parity": "positive_rate", "by": "group", "min_ratio": 0.8}


@pytest.fixture
def told(tmp_path, hook):
    """The kinds of message that one night of 2020 sends, under a waiver until this day."""

    def run(month, day, until=None):
        waiver = {"waiver": {"until": until, "reason": "retraining", "owner": "model risk"}}
        checks = [ALIKE | waiver if until else ALIKE]
        config = write_audit(tmp_path, fair=False, checks=checks, notify={"webhook_env": "HOOK"})
        before = len(hook.messages)
        audit_flow(config, as_of=datetime(2020, month, day, 2, tzinfo=UTC))
        return [message["kind"] for message in hook.messages[before:]]

    return run


def test_a_message_comes_when_it_begins_before_it_ends_and_when_it_does(hook, told):
    assert told(1, 10) == ["failed"]
    nights = [told(1, day, "2020-01-20") for day in (11, 12, 13, 20, 21)]
    assert nights == [["unblocked"], [], ["waiver"], [], ["failed"]]
    _, begins, ends_soon, ended = (message["text"] for message in hook.messages)
    assert "which is waived" in begins
    assert "Waived by model risk until 2020-01-20: retraining" in ends_soon
    assert "The waiver by model risk ended with 2020-01-20" in ended


def test_a_monthly_audit_hears_in_its_last_run_under_the_waiver(told):
    assert [told(month, 1, "2020-02-20") for month in (1, 2)] == [[], ["waiver"]]
