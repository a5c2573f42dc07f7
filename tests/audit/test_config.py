import json

import pytest

import fairpipe
from fairpipe.audit.config.document import read_document
from fairpipe.audit.planning.plan import make_plan
from tests.support.audits import settings

YAML = """\
name: café
columns: {label: y, prediction: p}
positive: yes
expect_groups: {country: [NO, 010, 1:30, 2026-01-01]}
checks:
  - {name: c, parity: recall, by: country, max_gap: 1e-2}
"""


def problems(config):
    with pytest.raises(fairpipe.ConfigError) as raised:
        make_plan(config)
    return str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_stays_text_however_the_file_is_saved(tmp_path, encoding, newline):
    path = tmp_path / "audit.yaml"
    path.write_text(YAML, encoding=encoding, newline=newline)
    config = make_plan(path).config
    assert (config.name, config.positive) == ("café", "yes")
    assert config.expect_groups == {"country": ("NO", "010", "1:30", "2026-01-01")}
    assert config.checks[0].max_gap * 100 == 1


def test_one_value_stands_for_a_list_of_it():
    short = {"groups": "g", "fail_on": "fail", "join": {"source": "a.csv", "key": 7}}
    long = {"groups": [["g"]], "fail_on": ["fail"], "join": [{"source": "a.csv", "key": ["7"]}]}
    assert make_plan(settings("true", **short)).config == make_plan(settings("true", **long)).config


def test_json_indented_with_tabs_is_read(tmp_path):
    path = tmp_path / "audit.json"
    path.write_text(json.dumps(settings("accuracy > 0", name="😀"), indent="\t"))
    assert make_plan(path).config.name == "😀"


def test_every_problem_is_listed_at_once():
    config = settings("accuracy >= ", "after strct: recal > 0", min_groupsize=3, missing="drop")
    config["checks"].append({"name": "p", "parity": "recall", "by": "g", "max_gpa": 0.1})
    message = problems({**config, "transforms": {"strict": [{"filter": "x > 1"}]}})
    for expected in ("'min_group_size'", "missing: must be", "column 12", "'strict'", "'recall'"):
        assert expected in message
    assert "unknown key 'max_gpa' in checks[2]; did you mean 'max_gap'?" in message


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"checks": []}, "would pass anything"),
        ({"name": "../elsewhere"}, "names a folder"),
        ({"name": "index.html"}, "is taken"),
        ({"columns": {"label": "y", "score": "s"}}, "needs a `threshold`"),
        ({"columns": {"label": "y", "prediction": "y"}}, "both the label"),
        ({"columns": {"prediction": "p"}}, "columns.label"),
        ({"columns": {"prediction": "p", "lable": "y"}}, "did you mean 'label'"),
        ({"threshold": 0.5}, "drop it"),
        ({"groups": {"g": ["a"]}}, "groups: must be a list"),
        ({"groups": [["g", "g"]]}, "groups[0]: 'g' is there twice"),
        ({"source": {"path": "a", "missing": [None]}}, "source.missing[0]: must be"),
        ({"limits": {"float": 1}}, "unknown key 'float' in limits"),
        ({"timezone": "Europe/Pari"}, "did you mean 'Europe/Paris'"),
        (
            {
                "columns": {"prediction": "p", "weight": "w"},
                "transforms": {"t": [{"derive": {"w": "2", "p": "1"}}]},
                "checks": [{"name": "c", "formula": "flip_rate(t) < 1"}],
            },
            "drops or reweighs rows",
        ),
        ({"task": "regression"}, "a regression has no accuracy"),
        ({"definitions": {"a": "b", "b": "not a"}}, "in a circle"),
        ({"definitions": {f"d{n}": f"d{n + 1}" for n in range(500)} | {"d500": "true"}}, "deep"),
        (
            {
                "definitions": {f"d{n}": f"d{n + 1} and d{n + 1}" for n in range(40)}
                | {"d40": "true"}
            },
            "100,000 parts",
        ),
        ({"checks": [{"name": "c", "parity": "recall", "by": "g", "min_ratio": 80}]}, "as 0.8"),
        ({"checks": [{"name": "c", "formula": "true"}] * 2}, "2 checks are named 'c'"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(keys, expected):
    assert expected in problems(settings("accuracy > 0") | keys)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LAUGHS, "fewer aliases"),
        ("a: &a [*a]", "fewer aliases"),
        ("- " * 5_000, "levels"),
        ("#" * (2 << 20), "over 1 MiB"),
        ("name: a\nname: b", "line 2, column 1: the key 'name' occurs twice"),
        ("a: {1: x, true: y}", "the key true would replace 1; put both in quotes"),
        ("formula: given a: true", "needs quotes"),
        ("name: !!python/name:builtins.print", "line 1"),
    ],
    ids=["laughs", "cycle", "deep", "large", "twice", "equal", "colon", "python"],
)
def test_a_file_that_cannot_be_a_config_is_refused(tmp_path, text, expected):
    (tmp_path / "audit.yaml").write_text(text)
    with pytest.raises(fairpipe.ConfigError, match=expected):
        read_document(tmp_path / "audit.yaml")


def test_paths_are_relative_to_the_config_and_the_default_output_to_the_caller(
    tmp_path, monkeypatch
):
    (folder := tmp_path / "team").mkdir()
    (folder / "rows.csv").write_text("y,p\n1,1\n0,1\n")
    path = folder / "audit.json"
    monkeypatch.chdir(tmp_path)
    path.write_text(json.dumps(settings("accuracy == 1/2", source="rows.csv")))
    assert fairpipe.check("team/audit.json").passed
    assert make_plan(path).output() == str(tmp_path / "audits")
    path.write_text(json.dumps(settings("true", output="out")))
    assert make_plan(path).output() == str(folder / "out")
