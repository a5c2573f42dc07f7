from datetime import UTC, datetime, timedelta

from fairpipe.audit.archive import RunSummary, Store
from fairpipe.publishing.index import write_index
from tests.support.pages import Page


def add_run(store, name, day, *, passed, is_candidate=False):
    time = datetime(2025, 12, 1, tzinfo=UTC) + timedelta(day)
    status = "pass" if passed else "fail"
    run = RunSummary(
        name=name,
        run_id=f"{time:%Y%m%dT%H%M%S}Z-0",
        as_of=time,
        published_at=time,
        status=status,
        passed=passed,
        is_candidate=is_candidate,
        rows=5,
        verdicts=[{"check": "<i>gap", "status": status, "value": None, "severity": "error"}],
    )
    store.add(name, run.run_id, {"report.html": b"", "manifest.json": run.to_bytes()})
    return run.run_id


def page_at(path):
    return Page(path.read_text(encoding="utf-8"))


def test_failing_audits_come_first_and_a_candidate_is_never_the_latest(tmp_path):
    store = Store(tmp_path)
    add_run(store, "a", 0, passed=True)
    add_run(store, "b", 0, passed=False)
    add_run(store, "b", 1, passed=True, is_candidate=True)
    add_run(store, "c", 0, passed=True, is_candidate=True)
    write_index(store)
    text = page_at(tmp_path / "index.html").text
    order = ["1 of 3 audits passed", "b ✗ Not passed 2025-12-01 00:00 UTC <i>gap", "a ✓ Passed"]
    assert sorted(order, key=text.index) == order
    assert "c Only candidates" in text


def test_every_run_is_linked_until_it_is_removed(tmp_path):
    store = Store(tmp_path)
    runs = [add_run(store, "a", day, passed=True) for day in range(63)]
    write_index(store)
    store.remove("a", runs[0])
    write_index(store)
    links = page_at(tmp_path / "a" / "index.html").links()
    assert links == ["../index.html", *(f"./{run}/report.html" for run in runs[:0:-1])]
    assert all((tmp_path / "a" / link).is_file() for link in links)
