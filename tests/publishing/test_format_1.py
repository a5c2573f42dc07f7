"""A run that the first version wrote stays readable."""

import shutil
from pathlib import Path

import fairpipe
from fairpipe.audit.archive import Store, open_run
from fairpipe.publishing.verification import verify
from tests.publishing.format_1.make import CONFIG
from tests.support.publishing import people

RUN = Path(__file__).with_name("format_1") / "run"
DOCS = Path(__file__).parents[2] / "docs"


def test_a_later_version_verifies_it(monkeypatch):
    monkeypatch.setattr(fairpipe, "__version__", "later")
    found = verify(open_run(RUN))
    assert found.differences == []
    checks = {f"check {name!r}" for name in ("parity", "by-age", "no-worse")}
    assert {*checks, "the statistics"} < set(found.confirmed)


def test_it_serves_as_the_previous_run(tmp_path):
    manifest = open_run(RUN).manifest
    shutil.copytree(RUN, tmp_path / "loans" / manifest.run_id)
    assert Store(tmp_path).runs("loans") == [manifest.summary]
    then, now = (people({"a": 300, "b": 200}, seed=day) for day in (2, 3))
    result = fairpipe.check(CONFIG | {"output": str(tmp_path)}, now)
    right = [((rows["s"] >= 0.5) == rows["y"]).sum() for rows in (then, now)]
    assert result.verdicts[2].value == (right[1] - right[0]) / 500


def test_new_runs_keep_its_columns_and_the_docs_name_them_all(tmp_path):
    docs = "".join((DOCS / page).read_text() for page in ("outputs.md", "great-expectations.md"))
    result = fairpipe.check(CONFIG | {"output": str(tmp_path)}, people({"a": 30, "b": 20}))
    old, new = open_run(RUN), open_run(fairpipe.publish(result))
    for name in (
        "statistics",
        "verdicts",
        "evidence",
        "expectations",
        "tables/parity--significance",
    ):
        schema = new.table(name).schema
        assert old.table(name).schema.items() <= schema.items()
        assert [column for column in schema if f"`{column}`" not in docs] == []
    assert [key for key in new.manifest.model_dump() if f"`{key}`" not in docs] == []
