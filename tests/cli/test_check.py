import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import polars as pl
import pytest
import yaml

from tests.support.audits import settings
from tests.support.commands import command

ROOT = Path(__file__).resolve().parents[2]
DEMO = str(ROOT / "configs" / "demo.yaml")
HEAVY = {"torch", "polars", "numpy", "pydantic", "prefect", "great_expectations", "scipy", "pandas"}


def document(path):
    """YAML's dates are text to a config."""
    return json.loads(json.dumps(yaml.safe_load(path.read_text()), default=str))


def modules_after(*arguments):
    program = (
        "import runpy, sys\n"
        "try: runpy.run_module('fairpipe', run_name='__main__')\n"
        "finally: print(*sys.modules, file=sys.stderr)"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    return set(ran.stderr.split())


def test_help_imports_no_heavy_library():
    modules = modules_after("--help")
    assert "argparse" in modules
    assert "fairpipe" in modules
    assert not modules & HEAVY


@pytest.mark.slow
def test_check_imports_neither_prefect_nor_great_expectations():
    assert modules_after("check", DEMO) & HEAVY == {"torch", "polars", "numpy", "pydantic", "scipy"}


def test_the_demo_tells_its_story_and_check_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = command("check", DEMO)
    assert ran.status == 1
    lines = ran.out.splitlines()
    assert [line.split()[0] for line in lines[1:7]] == ["PASS"] * 2 + ["FAIL"] * 3 + ["PASS"]
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def config(tmp_path):
    (tmp_path / "rows.csv").write_text('y,p,g\n1,1,"[bold]\x1b[2Ja"\n0,1,b\n')
    path = tmp_path / "audit.json"
    path.write_text(json.dumps(settings("gap(accuracy by g) <= 0", source="rows.csv")))
    return str(path)


def test_names_do_not_control_the_terminal(config):
    assert r"[bold]\x1b[2Ja has 1" in command("check", config).out


def chatty(rows):
    print("hello")
    return rows


def test_what_a_step_prints_stays_out_of_the_result(config):
    step = {"python": f"{__name__}:chatty"}
    Path(config).write_text(json.dumps(settings("accuracy > 0", source="rows.csv", prepare=[step])))
    printed = command("check", config, "--json")
    assert printed.status == 0
    assert (json.loads(printed.out)["passed"], printed.err.splitlines()[0]) == (True, "hello")


def test_explain_knows_a_guard_by_its_name(config):
    os.utime(Path(config).with_name("rows.csv"), (1e9, 1e9))
    Path(config).write_text(json.dumps(settings("accuracy > 0", source="rows.csv", max_age="2d")))
    ran = command("explain", config, "fresh data")
    assert ran.status == 0
    assert ran.out.startswith("fresh data: FAIL")


def test_source_replaces_the_configs_and_is_relative_to_the_caller(config, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "rows.csv").write_text("y,p,g\n1,1,a\n0,0,b\n")
    monkeypatch.chdir(elsewhere)
    assert (
        command("check", config).status,
        command("check", config, "--source", "rows.csv").status,
    ) == (1, 0)


def test_a_crash_exits_3_without_a_traceback(config, monkeypatch):
    monkeypatch.setattr(pl, "scan_csv", lambda *_, **__: 1 / 0)
    printed = command("check", config)
    assert printed.status == 3
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_plan_shows_the_reads_and_finds_a_wrong_type(config):
    ran = command("check", DEMO, "--plan")
    assert ran.status == 0
    assert "Worlds: 1 read" in ran.out
    assert "by day, sex" in command("check", ROOT / "configs/nightly.yaml", "--plan").out
    assert command("check", DEMO, "--plan", "--json").status == 2
    Path(config).write_text(json.dumps(settings('P(y == "a") > 0', source="rows.csv")))
    ran = command("check", config, "--plan")
    assert ran.status == 2
    assert "holds numbers" in ran.err


def test_the_published_schema_is_current_and_accepts_every_example():
    ran = command("schema")
    assert ran.status == 0
    schema = json.loads(ran.out)
    assert schema == json.loads((ROOT / "docs" / "config.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    for path in (ROOT / "configs").glob("*.yaml"):
        assert [error.message for error in validator.iter_errors(document(path))] == []
    assert not validator.is_valid({**document(Path(DEMO)), "treshold": 1})
