"""We replace or delete only what we wrote."""

import pytest

import fairpipe
from tests.support.publishing import audit, listed


def published(output, month, **keys):
    return fairpipe.publish(audit("true", as_of=f"2026-0{month}-01", **keys), output)


@pytest.mark.parametrize("page", ["index.html", "loans/index.html"])
def test_a_page_that_we_did_not_write_stays(tmp_path, page, caplog):
    (tmp_path / "loans").mkdir()
    (tmp_path / page).write_text("<!doctype html><title>The team's page</title>")
    run = published(tmp_path, 1)
    assert (tmp_path / page).read_text().endswith("The team's page</title>")
    assert "fairpipe did not write" in caplog.text
    caplog.clear()
    (tmp_path / page).unlink()
    newer = published(tmp_path, 2)
    assert all(each.name in (tmp_path / page).read_text() for each in (run, newer))


def test_a_latest_json_that_we_did_not_write_stays(tmp_path):
    (tmp_path / "loans").mkdir()
    (tmp_path / "loans/latest.json").write_text('{"model": 7}')
    with pytest.raises(fairpipe.PublishError, match=r"did not write the latest\.json"):
        published(tmp_path, 1)
    assert (tmp_path / "loans/latest.json").read_text() == '{"model": 7}'


def test_retention_and_sweeping_leave_what_a_person_put_there(tmp_path):
    old = published(tmp_path, 1)
    theirs = [old / "sign-off.pdf", old / "csv/notes.txt", tmp_path / ".partial-draft"]
    for path in theirs:
        path.write_text("ours")
    newer = [published(tmp_path, month, retention=1).name for month in (2, 3)]
    assert all(path.read_text() == "ours" for path in theirs)
    assert {path for path in old.rglob("*") if path.is_file()} == {*theirs[:2]}
    assert listed(tmp_path / "loans") == newer
