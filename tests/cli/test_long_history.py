import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

import fairpipe
from tests.support.commands import command
from tests.support.publishing import audit, manifest_of

NIGHTS = 250


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Copies of a run that passed and of one that failed, night about."""
    output = tmp_path_factory.mktemp("runs")
    runs = [
        fairpipe.publish(audit(*checks), output / "made")
        for checks in (["accuracy > 0"], ["accuracy > 0.99", "recall > 0"])
    ]
    for night in range(NIGHTS):
        as_of = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(night)
        (copy := output / "loans" / f"{as_of:%Y%m%dT%H%M%S}Z-{night:x}").mkdir(parents=True)
        manifest = manifest_of(runs[night % 2]) | {"as_of": as_of.isoformat()}
        (copy / "manifest.json").write_text(json.dumps(manifest))
        for name in ("verdicts.arrow", "statistics.arrow"):
            shutil.copy(runs[night % 2] / name, copy)
    return output / "loans"


def test_each_verdict_stays_with_its_run(folder):
    rows = command("history", folder, "--json").json()
    passed, failed = [("check 0", "pass")], [("check 0", "fail"), ("check 1", "pass")]
    assert [(int(r["run_id"][17:], 16), r["passed"], r["check"], r["status"]) for r in rows] == [
        (night, night % 2 == 0, *verdict)
        for night in range(NIGHTS)
        for verdict in (failed if night % 2 else passed)
    ]


@pytest.mark.parametrize("options", [[], ["--check", "check 0"], ["--statistic", "accuracy"]])
def test_a_long_listing_is_laid_out_like_a_short_one(folder, options):
    long, short = (
        command("history", folder, *options, *more).out.splitlines() for more in ([], ["--last", 4])
    )
    assert len(long) == NIGHTS + 1
    assert [long[0], *long[-4:]] == short
