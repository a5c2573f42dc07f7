"""The examples in configs/ and in the docs work as they stand."""

import re
import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

import fairpipe
from tests.support.audits import validate
from tests.support.commands import command
from tests.support.prefect_server import prefect_server  # noqa: F401

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def needs_a_server(page):
    return any("prefect" in code or "audit_flow" in code for code in blocks(page, "python"))


def is_a_config(text):
    return all(re.search(rf"^{key}:", text, re.MULTILINE) for key in ("name", "checks"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "configs").glob("*.yaml")))
def test_each_config_runs_and_has_data_for_its_checks(project, name):
    path = project / "configs" / name
    assert "SYNTHETIC" in path.read_text().upper()
    verdicts = fairpipe.check(path).verdicts
    assert [v.message for v in verdicts if v.status == "no_data" and v.severity == "error"] == []


def test_the_synthetic_loans_are_what_their_generator_makes():
    made = runpy.run_path(str(ROOT / "configs/data/generate.py"))["loans"]()
    assert_frame_equal(pl.read_csv(ROOT / "configs/data/loans.csv", try_parse_dates=True), made)


@pytest.mark.parametrize("name", ["credit", "patients"])
def test_the_other_synthetic_rows_are_what_their_generator_makes(name):
    made = runpy.run_path(str(ROOT / "configs/data/generate_fields.py"))[name]()
    assert_frame_equal(pl.read_csv(ROOT / f"configs/data/{name}.csv"), made)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.stem}-{place}")
        for page in PAGES
        for place, text in enumerate(filter(is_a_config, blocks(page, "yaml")))
    ],
)
def test_each_config_in_the_docs_is_valid_and_runs_if_its_data_is_here(project, text, monkeypatch):
    (policy,) = (each for each in blocks(ROOT / "docs/config.md", "yaml") if "# policy" in each)
    (project / "policy.yaml").write_text(policy)
    monkeypatch.setenv("LAKE", str(project))
    path = project / "configs" / "from_the_docs.yaml"
    path.write_text(text)
    validate(path)
    config = yaml.safe_load(text)
    source = config.get("source")
    file = source.get("path") if isinstance(source, dict) else source
    if file == "data/loans.csv" and not config.get("join"):
        assert len(fairpipe.check(path).verdicts) >= len(config["checks"])


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * needs_a_server(page))
        for page in PAGES
        if blocks(page, "python")
    ],
)
def test_the_python_in_each_page_runs(project, page, request):
    if needs_a_server(page):
        request.getfixturevalue("prefect_server")
    (project / "page.py").write_text("\n".join(blocks(page, "python")))
    runpy.run_path(str(project / "page.py"), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_config_key_is_documented():
    manual = (ROOT / "docs" / "config.md").read_text()
    keys = command("schema").json()["properties"]
    assert [key for key in keys if f"`{key}`" not in manual] == []
