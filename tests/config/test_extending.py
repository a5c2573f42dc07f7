"""Configs that extend others, and paths from the environment."""

import json
from pathlib import Path

import pytest
import yaml

import fairpipe
from tests.support.commands import command
from tests.support.small_audits import write_rows

ALIKE = {"name": "alike", "parity": "positive_rate", "by": "group", "min_ratio": 0.8}
POLICY = {"columns": {"prediction": "decision"}, "checks": [ALIKE]}
SECRET = "k3y-0f-the-lake"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(Path("team/rows.csv"), fair=False)


def write(path, document):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(yaml.safe_dump(document))
    return path


def own(**keys):
    return write(
        "team/a.yaml", {"extends": "../policy.yaml", "name": "a", "source": "rows.csv"} | keys
    )


def manifest(config):
    run = fairpipe.publish(fairpipe.check(config))
    return run, json.loads((run / "manifest.json").read_text())


def test_mappings_merge_checks_merge_by_name_and_the_manifest_holds_the_whole():
    strict = {"groups": ["group"], "confidence": 0.9, "checks": [ALIKE | {"max_gap": 0.1}]}
    write("policy.yaml", POLICY | strict)
    checks = [
        {"name": "new", "formula": "recall > 0"},
        {"name": "alike", "min_ratio": 0.1, "max_gap": None},
    ]
    path = own(columns={"label": "outcome"}, groups=["outcome"], confidence=None, checks=checks)
    run, stored = manifest(path)
    assert stored["passed"]
    assert stored["config"] == {
        "name": "a",
        "source": {"path": "rows.csv"},
        "columns": {"prediction": "decision", "label": "outcome"},
        "groups": [["outcome"]],
        "checks": [ALIKE | {"by": ["group"], "min_ratio": "0.1"}, checks[0]],
    }
    Path("policy.yaml").unlink()
    assert command("verify", run).status == 0


@pytest.mark.parametrize("checks", [None, []])
def test_an_empty_list_keeps_the_policys_checks(checks):
    write("policy.yaml", POLICY)
    assert [each.check for each in fairpipe.check(own(checks=checks)).violations] == ["alike"]


def test_a_path_is_relative_to_the_file_that_names_it():
    write_rows(Path("central/rules/reference.csv"), fair=True)
    write("central/rules/base.yaml", POLICY | {"baseline": {"source": "reference.csv"}})
    write("central/policy.yaml", {"extends": "rules/base.yaml", "output": "runs"})
    check = {"name": "then", "formula": "after baseline: positive_rate == 0.5"}
    run, stored = manifest(own(extends="../central/policy.yaml", checks=[check]))
    assert stored["verdicts"][1]["status"] == "pass"
    assert run.resolve().parent == Path("central/runs/a").resolve()
    assert run.name in command("history", "team/a.yaml").out


def test_a_dict_extends_a_list_of_which_the_later_wins():
    lenient = write("lenient.yaml", {"checks": [{"name": "alike", "min_ratio": 0.1}]})
    files = [write("policy.yaml", POLICY), Path(lenient)]
    config = {"name": "a", "source": "team/rows.csv"}
    assert fairpipe.check(config | {"extends": files}).passed
    assert not fairpipe.check(config | {"extends": files[::-1]}).passed


@pytest.mark.parametrize("order", [1, -1])
def test_a_shared_base_does_not_undo_a_file_that_extends_it(order):
    write("base/lax.yaml", POLICY | {"checks": [ALIKE | {"min_ratio": 0.1}], "confidence": 0.9})
    write("strict.yaml", {"extends": "base/lax.yaml", "checks": [ALIKE], "confidence": None})
    write("base/other.yaml", {"extends": "lax.yaml", "seed": 1})
    stored = manifest(own(extends=["../strict.yaml", "../base/other.yaml"][::order]))[1]["config"]
    assert (stored["checks"][0]["min_ratio"], stored["seed"]) == ("0.8", 1)
    assert "confidence" not in stored


@pytest.mark.parametrize(
    ("policy", "keys", "problem"),
    [
        ({"extends": "team/../team/a.yaml"}, {}, "a.yaml extends policy.yaml extends a.yaml"),
        (POLICY, {"extends": "a.yaml"}, "cycle"),
        (POLICY, {"extends": "nowhere.yaml"}, "nowhere.yaml cannot be read"),
        (POLICY, {"extends": {"file": "policy.yaml"}}, "must be the path"),
        (POLICY, {"extends": ["../policy.yaml"] * 51}, "more than 50 files"),
        (["a list"], {}, "must be a mapping"),
        (POLICY, {"checks": [ALIKE, ALIKE]}, "2 checks are named"),
        (POLICY, {"checks": [{"name": "alika", "min_ratio": 0.1}]}, "a check is a mapping"),
        (POLICY, {"source": "${FAIRPIPE_UNSET}/rows.csv"}, "source: .* FAIRPIPE_UNSET is not set"),
        (POLICY, {"output": "${EMPTY}/runs"}, "EMPTY is not set, or is empty"),
        (POLICY, {"source": "${HOME:-.}/rows.csv"}, "without a default"),
        (POLICY, {"report_url": "https://me:pw@audits.example.org"}, "no password"),
        (POLICY, {"report_url": "audits.example.org"}, "must be like"),
    ],
)
def test_mistakes_are_refused(monkeypatch, policy, keys, problem):
    monkeypatch.setenv("EMPTY", "")
    write("policy.yaml", policy)
    with pytest.raises(fairpipe.ConfigError, match=problem):
        fairpipe.check(own(**keys))


def test_only_places_are_filled_in_and_only_once(monkeypatch):
    monkeypatch.setenv("PART", "${OTHER}")
    write_rows(Path("team/${OTHER}/${PART}.csv"), fair=True, other="${PART}")
    write("policy.yaml", POLICY | {"source": "${FAIRPIPE_UNSET}"})
    check = {"name": "text", "formula": 'count(group == "${PART}") == 10'}
    assert fairpipe.check(own(source="${PART}/$${PART}.csv", checks=[check])).passed


@pytest.mark.parametrize("value", ["{folder}/{secret}/", "./{secret}"])
def test_no_published_file_holds_a_value_from_the_environment(monkeypatch, tmp_path, value):
    monkeypatch.setenv("LAKE", value.format(folder=tmp_path, secret=SECRET))
    rows = write_rows(Path(SECRET, "parts/rows.csv"), fair=True)
    rows.with_name("rows (1).csv").write_text(rows.read_text())
    write(f"{SECRET}/policy.yaml", POLICY | {"baseline": {"source": "parts/rows.csv"}})
    keys = {"name": "a", "extends": "${LAKE}/policy.yaml", "source": "${LAKE}/parts"}
    keys |= {"relations": {"files": {"sources": "${LAKE}/parts/*.csv"}}, "max_age": "1d"}
    keys["checks"] = [{"name": "each", "formula": "known files: positive_rate > 0.9"}]
    result = fairpipe.check(write("a.yaml", keys), as_of="2100-01-01")
    assert "may be a copy" in result.warnings[0]
    assert result.verdicts[-1].check == "fresh data"
    run = fairpipe.publish(result)
    stored = json.loads((run / "manifest.json").read_text())["config"]
    assert stored["source"]["path"].startswith("${LAKE}")
    files = [path for path in Path("audits").rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
    monkeypatch.delenv("LAKE")
    assert command("verify", run).status == 0


@pytest.mark.parametrize(
    "value", ["{folder}/{secret}/*/r*.csv", "./l?ke/{secret}/**/*.csv", "*/{secret}/[ab]/*"]
)
def test_nor_any_part_of_a_glob(monkeypatch, tmp_path, value):
    monkeypatch.setenv("FILES", value.format(folder=tmp_path / "lake", secret=SECRET))
    for part in "ab":
        write_rows(Path("lake", SECRET, part, "rows.csv"), fair=part == "a")
    keys = {"name": "a", "source": "${FILES}", "relations": {"files": {"sources": "${FILES}"}}}
    keys["checks"] = [{"name": "each", "formula": "known files: positive_rate > 0.9"}]
    run, stored = manifest(write("a.yaml", POLICY | keys))
    assert stored["config"]["source"]["path"] == "${FILES}"
    assert len({each["name"] for each in stored["inputs"]}) == 2
    files = [path for path in Path("audits").rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
    assert command("verify", run).status == 0
