"""A quarter of nights on SYNTHETIC loans, and every message that a person should get in it.

Each day has 40 men and 40 women, half of whom repay. The model approves 20 of each, 16 of them
rightly. While it is biased it approves 13 women, 10 of them rightly. With k such days in a week,
the ratio of approvals is 1 - 0.05 k, and the gap of recall 0.3 k / 7. The list below follows
from that and from the manual.
"""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import yaml

import fairpipe

pytestmark = pytest.mark.slow

ZONE = ZoneInfo("America/New_York")
CONFIG = {
    "name": "loans",
    "source": "decisions/",
    "output": "out",
    "schedule": {"cron": "0 2 * * *", "timezone": ZONE.key},
    "time": "decided_at",
    "window": "7d",
    "max_age": "12h",
    "join": {"source": "repaid/", "key": "loan", "maturity": "14d", "absent": "negative"},
    "columns": {"prediction": "approved", "label": "repaid"},
    "groups": ["sex"],
    "checks": [
        {"name": "approvals", "parity": "demographic_parity", "by": "sex", "min_ratio": 0.8},
        {"name": "recall", "parity": "recall", "by": "sex", "max_gap": 0.15},
    ],
    "retention": 10,
    "retry_delays": [0],
    "notify": {"webhook_env": "HOOK"},
}


def on(month, day):
    return date(2025, month, day)


def days(first, last):
    return [first + timedelta(n) for n in range((last - first).days + 1)]


QUARTER = days(on(1, 1), on(3, 31))
MISSING_ON = [on(1, 14)]
CORRUPT_ON = [on(1, 28), on(1, 29)]
BIASED = days(on(2, 10), on(3, 2))
WEBHOOK_DOWN_ON = days(on(2, 14), on(2, 17))

# The night on which it arrives, the night that it is about, its subject, and the checks it names.
EXPECTED = [
    (on(1, 14), on(1, 14), "did not pass", ["fresh data"]),
    (on(1, 15), on(1, 15), "passes again", []),
    (on(1, 28), on(1, 28), "could not finish", []),
    (on(1, 30), on(1, 30), "passes again", []),
    # Five biased days make a ratio of 0.75, and seven 0.65. Both wait for the webhook.
    (on(2, 18), on(2, 15), "did not pass", ["approvals"]),
    (on(2, 18), on(2, 17), "got much worse", ["approvals"]),
    (on(2, 24), on(2, 24), "still does not pass", ["approvals"]),
    # The labels of four biased days are mature, for a gap of 0.17, and then of six, for 0.26.
    (on(2, 28), on(2, 28), "did not pass", ["approvals", "recall"]),
    (on(3, 2), on(3, 2), "got much worse", ["approvals", "recall"]),
    # The model is mended, and four biased days are left in the week.
    (on(3, 6), on(3, 6), "did not pass", ["recall"]),
    # This week is an hour short: the clocks change on 9 March, which has no 02:00.
    (on(3, 13), on(3, 13), "still does not pass", ["recall"]),
    (on(3, 20), on(3, 20), "still does not pass", ["recall"]),
    (on(3, 21), on(3, 21), "passes again", []),
]


def loans(day):
    """A business day, from 03:00 until 01:23."""
    start, rows = datetime.combine(day, time(3), ZONE), []
    for number in range(80):
        sex, repays, rank = "MF"[number % 2], number // 2 % 2 == 0, number // 4
        rightly, wrongly = (10, 3) if sex == "F" and day in BIASED else (16, 4)
        rows.append(
            {
                "loan": day.toordinal() * 100 + number,
                "decided_at": start + timedelta(minutes=17 * number),
                "sex": sex,
                "approved": int(rank < (rightly if repays else wrongly)),
                "repaid": int(repays),
            }
        )
    return pl.DataFrame(rows)


def write_decisions(folder, day):
    path = folder / f"decisions/{day}.parquet"
    loans(day).drop("repaid").write_parquet(path, mkdir=True)
    return path


def write_labels(folder, day):
    """Refused women's labels come last, so that young rows would flatter the model."""
    is_slow = (pl.col("sex") == "F") & (pl.col("approved") == 0)
    arriving = [
        loans(day - timedelta(3)).filter(~is_slow),
        loans(day - timedelta(12)).filter(is_slow),
    ]
    repaid = pl.concat(arriving).filter(repaid=1).select("loan", "repaid")
    repaid.write_parquet(folder / f"repaid/{day}.parquet", mkdir=True)


def deliver_files(folder, night):
    yesterday = night - timedelta(1)
    write_labels(folder, yesterday)
    newest = write_decisions(folder, yesterday)
    if yesterday in MISSING_ON:
        write_decisions(folder, yesterday - timedelta(1))
    if yesterday == CORRUPT_ON[-1]:
        write_decisions(folder, CORRUPT_ON[0] - timedelta(1))
    if night in MISSING_ON:
        newest.unlink()
    if night == CORRUPT_ON[0]:
        newest.write_bytes(newest.read_bytes()[:500])


def test_a_quarter_of_nights_sends_just_the_messages_that_a_person_should_get(
    prefect_server, tmp_path, hook
):
    config = tmp_path / "loans.yaml"
    config.write_text(yaml.safe_dump(CONFIG))
    for day in days(QUARTER[0] - timedelta(25), QUARTER[0] - timedelta(2)):
        write_decisions(tmp_path, day)
        write_labels(tmp_path, day)

    arrivals, rows = [], {}
    for night in QUARTER:
        deliver_files(tmp_path, night)
        hook.status = 503 if night in WEBHOOK_DOWN_ON else 200
        state = fairpipe.audit_flow(config, as_of=f"{night}T02:00", return_state=True)
        rows[night] = state.result().rows if state.is_completed() else None
        arrivals += [night] * (len(hook.messages) - len(arrivals))

    assert [
        (
            arrival,
            datetime.fromisoformat(message["as_of"]).astimezone(ZONE).date(),
            message["subject"].removeprefix("fairpipe: loans "),
            [each["check"] for each in message["violations"]],
        )
        for arrival, message in zip(arrivals, hook.messages, strict=True)
    ] == EXPECTED
    assert "2025-01-27.parquet" in hook.messages[2]["text"]
    assert hook.messages[4]["violations"][0]["witness"] == "F against M"
    unusual = {night: count for night, count in rows.items() if count != 7 * 80}
    assert unusual == dict.fromkeys(MISSING_ON, 6 * 80) | dict.fromkeys(CORRUPT_ON)
