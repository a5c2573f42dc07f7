"""The tutorial, followed step by step, prints what it shows."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.commands import command
from tests.support.prefect_server import prefect_server  # noqa: F401

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(yaml|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ fairpipe (.*)\n([^$]*)", re.MULTILINE)


def is_printed(shown, out):
    """Whatever the spacing; `…` stands for any text."""
    pieces = (re.escape("".join(piece.split())) for piece in shown.split("…"))
    return re.search(".*".join(pieces), "".join(out.split())) is not None


@pytest.mark.slow
@pytest.mark.usefixtures("prefect_server")
def test_each_command_prints_what_the_tutorial_shows(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    shutil.copy(ROOT / "configs/data/loans.csv", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    statuses = []
    for kind, text in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
        if kind == "yaml":
            with Path("loans.yaml").open("a") as config:
                config.write(text)
        for line, shown in COMMAND.findall(text):
            ran = command(*shlex.split(line))
            statuses.append(ran.status)
            absent = [each for each in shown.splitlines() if not is_printed(each, ran.out)]
            assert absent == [], f"{line}\n{ran.out}{ran.err}"
    assert statuses == [1, 0, 0, 1, 1, 0, 1, 1]
