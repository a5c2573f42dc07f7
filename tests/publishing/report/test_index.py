import json
import shutil
from datetime import UTC, datetime, timedelta

import fairpipe
from tests.support.pages import Page, audit, scored

START = datetime(2025, 12, 1, tzinfo=UTC)


def add_run(output, name, day, *, passed, is_candidate=False, **keys):
    check = {"name": "<i>gap", "formula": "true" if passed else "false"}
    scored(["a"], 5).write_csv(rows := output / "rows.csv")
    config = audit(check, name=name, source=str(rows), **keys)
    source = rows if is_candidate else None
    result = fairpipe.check(config, source=source, as_of=START + timedelta(day))
    return fairpipe.publish(result, output)


def copy_run(run, day):
    """Far quicker than publishing another."""
    time = START + timedelta(day)
    copy = shutil.copytree(run, run.with_name(f"{time:%Y%m%dT%H%M%S}Z-0"))
    for path in (copy / "summary.json", copy / "manifest.json"):
        changes = {"run_id": copy.name, "as_of": time.isoformat()}
        path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))
    return copy


def page_at(path):
    return Page(path.read_text(encoding="utf-8"))


def test_failing_audits_come_first_and_a_candidate_is_never_the_latest(tmp_path):
    add_run(tmp_path, "a", 0, passed=True)
    add_run(tmp_path, "b", 0, passed=False)
    add_run(tmp_path, "b", 1, passed=True, is_candidate=True)
    add_run(tmp_path, "c", 0, passed=True, is_candidate=True)
    text = page_at(tmp_path / "index.html").text
    order = ["1 of 3 audits passed", "b ✗ Not passed 2025-12-01 00:00 UTC <i>gap", "a ✓ Passed"]
    assert sorted(order, key=text.index) == order
    assert "c Only candidates" in text


def test_every_run_is_linked_until_it_is_removed(tmp_path):
    runs = [add_run(tmp_path, "a", 0, passed=True)]
    runs += [copy_run(runs[0], day) for day in range(1, 62)]
    runs.append(add_run(tmp_path, "a", 62, passed=True, retention=62))
    links = page_at(tmp_path / "a" / "index.html").links()
    assert links == ["../index.html", *(f"./{run.name}/report.html" for run in runs[:0:-1])]
    assert all((tmp_path / "a" / link).is_file() for link in links)
