import json

import polars as pl
import pytest

import fairpipe
from tests.support.audits import settings, validate
from tests.support.publishing import manifest_of

YAML = """\
name: café
columns: {label: y, prediction: p}
positive: yes
expect_groups: {country: [NO, 010, 1:30, 2026-01-01]}
checks:
  - {name: c, parity: recall, by: country, max_gap: 1e-2}
"""


ROWS = pl.DataFrame({"y": [1, 0], "p": [1, 1], "g": ["a", "b"], "7": [1, 2]})


def problems(config):
    with pytest.raises(fairpipe.ConfigError) as raised:
        validate(config)
    return str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_stays_text_however_the_file_is_saved(tmp_path, encoding, newline):
    path = tmp_path / "audit.yaml"
    path.write_text(YAML, encoding=encoding, newline=newline)
    countries = ["NO", "010", "1:30", "2026-01-01"]
    rows = pl.DataFrame({"y": ["yes", "nay"] * 4, "p": "yes", "country": sorted(countries * 2)})
    result = fairpipe.check(path, rows)
    assert (result.name, result.status) == ("café", "pass")
    assert result.verdicts[0].formula == "gap(recall by country) <= 0.01"
    lacking = fairpipe.check(path, rows.with_columns(country=pl.lit("x"))).evidence_frame
    assert sorted(lacking.filter(kind="lacking")["key"].list.first()) == sorted(countries)
    with pytest.raises(fairpipe.InputError, match="'yes'"):
        fairpipe.check(path, rows.with_columns(pl.col("y", "p").replace("yes", "aye")))


def test_one_value_stands_for_a_list_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.select("7", "g").write_csv("a.csv")
    short = {"groups": "g", "fail_on": "fail", "join": {"source": "a.csv", "key": 7}}
    long = {"groups": [["g"]], "fail_on": ["fail"], "join": [{"source": "a.csv", "key": ["7"]}]}
    results = [fairpipe.check(settings("true", **keys), ROWS.drop("g")) for keys in (short, long)]
    first, second = (manifest_of(fairpipe.publish(result))["config"] for result in results)
    assert first == second
    assert results[0].statistics == results[1].statistics


def test_json_indented_with_tabs_is_read(tmp_path):
    path = tmp_path / "audit.json"
    path.write_text(json.dumps(settings("accuracy > 0", name="😀"), indent="\t"))
    assert fairpipe.check(path, ROWS).name == "😀"


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ({"about": {"purpose": "\ud83d\ude00"}}, "about.purpose"),
        ({"checks": [{"name": "c", "formula": "P(g == '\ud83d') > 0"}]}, "checks[0].formula"),
        ({"prepare": [{"recode": {"g": {"\ud83d": 1}}}]}, "prepare[0].recode.g.\\ud83d"),
        ({"source": {"database": "a.duckdb", "query": "\ud83d"}}, "source.query"),
    ],
)
def test_half_of_a_character_is_refused_with_its_place(keys, place):
    assert f"{place} holds '\\ud83d', half" in problems(settings("accuracy > 0") | keys)


def test_a_path_need_not_be_utf_8(tmp_path):
    with (path := tmp_path / "caf\udce9.csv").open("wb") as file:
        ROWS.write_csv(file)
    assert fairpipe.check(settings("accuracy > 0", source=str(path))).rows == ROWS.height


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
        validate(tmp_path / "audit.yaml")


def test_paths_are_relative_to_the_config_and_the_default_output_to_the_caller(
    tmp_path, monkeypatch
):
    (folder := tmp_path / "team").mkdir()
    (folder / "rows.csv").write_text("y,p\n1,1\n0,1\n")
    path = folder / "audit.json"
    monkeypatch.chdir(tmp_path)
    path.write_text(json.dumps(settings("accuracy == 1/2", source="rows.csv")))
    assert fairpipe.check("team/audit.json").passed
    assert fairpipe.publish(fairpipe.check(path)).parents[1] == tmp_path / "audits"
    path.write_text(json.dumps(settings("true", output="out")))
    assert fairpipe.publish(fairpipe.check(path, ROWS)).parents[1] == folder / "out"
