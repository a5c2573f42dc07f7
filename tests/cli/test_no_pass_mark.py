"""An audit with `hiring` and no check judges nothing, and nowhere claims to have passed."""

import json
from pathlib import Path

import pytest

import fairpipe
from fairpipe.orchestration.outcomes import describe
from tests.support.commands import command
from tests.support.pages import Page

CONFIG = {"name": "hiring", "source": "counts.csv", "prepare": ["count_table"]}
UNJUDGED = "has no pass mark, so its impact ratios are not judged"


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counts.csv").write_text("race,applicants,selected\na,100,90\nb,100,9\n,7,1\n")
    Path("hiring.json").write_text(json.dumps(CONFIG | {"hiring": {"race": "race"}}))


def test_the_terminal_shows_the_ratios_in_place_of_a_verdict():
    ran = command("check", "hiring.json")
    lines = [" ".join(line.split()) for line in ran.out.splitlines()]
    assert ran.status == 0
    assert lines[1:3] == ["race a 100 90 0.9 1", "race b 100 9 0.09 0.1"]
    assert lines[3].startswith("race (unknown) 7")
    assert lines[-1] == f"hiring {UNJUDGED}"


def test_markdown_and_prefect_say_so():
    assert command("check", "hiring.json", "--format", "markdown").out.startswith(
        f"## `hiring` {UNJUDGED}\n"
    )
    assert describe(fairpipe.check("hiring.json")) == UNJUDGED


def test_the_history_and_the_index_say_so():
    fairpipe.publish(fairpipe.check("hiring.json"))
    assert "NO PASS MARK" in command("history", "hiring.json").out
    front, own = (Page(Path(f"audits/{at}index.html").read_text()).text for at in ("", "hiring/"))
    assert "0 of 1 audit passed in the latest run. 1 audit had no pass mark." in front
    assert "No pass mark" in own
    assert "Passed" not in front + own


def test_tables_that_compare_nobody_still_fail_aloud():
    Path("counts.csv").write_text("race,applicants,selected\na,9,0\nb,9,0\n")
    ran = command("check", "hiring.json")
    assert (ran.status, "hiring did not pass" in ran.out) == (1, True)
