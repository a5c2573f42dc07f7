import json
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml

import fairpipe
from tests.support.commands import command

TABLE = pl.DataFrame(
    {
        "Gender": ["F", "M"] * 40,
        "age": range(10, 90),
        "y_true": [0, 0, 1, 1] * 20,
        "y_pred": [0, 1, 1, 1, 0] * 16,
    }
)
SCORES = pl.int_range(80) / 80


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drafted(data, *options):
    """The config that init writes, and the result of checking it with no edit."""
    if isinstance(data, pl.DataFrame):
        data.write_csv("data.csv")
        data = "data.csv"
    ran = command("init", data, "--output", "configs/audit.yaml", *options)
    print(ran.err, end="", file=sys.stderr)
    assert ran.status == 0
    text = Path("configs/audit.yaml").read_text(encoding="utf-8")
    return yaml.safe_load(text), fairpipe.check("configs/audit.yaml")


def value_of(result, check):
    return next(verdict.value for verdict in result.verdicts if verdict.check == check)


def test_compas_gets_propublicas_audit(shared_data):
    config, result = drafted(shared_data / "compas/compas.csv")
    assert config["columns"] == {"label": "two_year_recid", "score": "decile_score"}
    assert config["threshold"] == 5
    assert config["groups"] == ["race", "sex", "age_cat", ["race", "sex"]]
    assert value_of(result, "selection-by-race") == pytest.approx((79 / 377) / (2174 / 3696))
    assert result.status == "fail"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_adult_gets_a_score_and_age_bands(shared_data, suffix):
    config, result = drafted(shared_data / f"adult/adult_scored.{suffix}")
    assert config["columns"] == {"label": "label", "score": "champion_score"}
    assert config["groups"][:3] == ["race", "sex", "age_band"]
    assert {verdict.status for verdict in result.verdicts} == {"pass", "fail"}


def test_berkeley_is_read_as_counts(shared_data):
    _, result = drafted(shared_data / "berkeley/admissions.csv")
    assert value_of(result, "selection-by-Gender") == pytest.approx((557 / 1835) / (1198 / 2691))


def test_bank_has_its_outcome_audited_and_says_so(shared_data, capsys):
    config, result = drafted(shared_data / "untidy/bank.csv")
    assert (config["columns"], config["positive"]) == ({"prediction": "y"}, "yes")
    assert value_of(result, "selection-by-marital") == pytest.approx((26 / 245) / (8 / 40))
    assert "no column looks like a model's output" in capsys.readouterr().err


def test_a_file_without_a_header_needs_names(shared_data):
    path = shared_data / "untidy/adult.test"
    ran = command("init", str(path))
    assert ran.status == 2
    assert "its 15 columns are called, with --names" in ran.err
    names = json.loads((path.parent / "expected.json").read_text())["adult.test"]["columns"]
    config, result = drafted(path, "--names", ",".join(names))
    assert (config["positive"], config["source"]["missing"]) == (">50K.", ["?"])
    assert value_of(result, "selection-by-sex") == pytest.approx((15 / 131) / (86 / 269))


def spelt(name, negative, positive):
    return pl.col(name).replace_strict([0, 1], [negative, positive])


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (TABLE, {"columns": {"label": "y_true", "prediction": "y_pred"}, "positive": None}),
        (TABLE.drop("y_true"), {"columns": {"prediction": "y_pred"}}),
        (TABLE.with_columns(y_pred=SCORES), {"threshold": 0.5}),
        (TABLE.drop("y_pred").with_columns(riskScore=pl.int_range(80)), {"threshold": 40}),
        (TABLE.with_columns(spelt("y_true", "No", "Yes")), {"positive": "Yes"}),
        (TABLE.with_columns(pl.col("y_true", "y_pred") + 1), {"positive": "2"}),
        (
            TABLE.with_columns(spelt("y_true", "bad", "good"), spelt("y_pred", "Deny", "Approve")),
            {"positive": {"label": "good", "prediction": "Approve"}},
        ),
        (TABLE.with_columns(pl.col("y_true").shift(1)), {"missing": "skip"}),
        (TABLE.with_columns(y_true=pl.col("age") % 3), {"task": "multiclass"}),
        (TABLE.with_columns(y_true=SCORES * 9, y_pred=SCORES * 8), {"task": "regression"}),
        (TABLE.with_columns(y_pred=SCORES * 8).drop("y_true"), {"task": "regression"}),
    ],
)
def test_each_kind_of_table_gets_a_config_that_runs(table, expected):
    config, result = drafted(table)
    assert {key: config.get(key) for key in expected} == expected
    assert result.rows == 80
    assert "no_data" not in {verdict.status for verdict in result.verdicts}


def test_a_question_mark_among_many_scores_does_not_hide_them():
    scores = pl.Series("score", ["?", *(str(n / 400) for n in range(399))])
    config, _ = drafted(pl.concat([TABLE] * 5).drop("y_pred").with_columns(scores))
    assert config["columns"] == {"label": "y_true", "score": "score"}
    assert (config["source"]["missing"], config["missing"]) == (["?"], "skip")


def test_odd_names_and_values_stay_text():
    values = ["no", "010", "1e3", "a: b\n# c", "null", '"é"\x85x', "[x]", "*y"]
    name = "race: {a}\n#1"
    table = TABLE.drop("Gender", "age").with_columns(pl.Series(name, values * 10).sort())
    config, result = drafted(table.rename({"y_pred": "pred\nname: x"}))
    assert config["expect_groups"] == {name: sorted(values)}
    assert "no_data" not in {verdict.status for verdict in result.verdicts}


def test_options_replace_guesses_and_are_not_marked_as_such():
    table = TABLE.rename({"Gender": "a", "y_true": "b"}).with_columns(c=SCORES)
    drafted(table, "--group", "a", "--label", "b", "--score", "c", "--threshold", "0.25")
    lines = Path("configs/audit.yaml").read_text().splitlines()
    assert {"  label: b", "  score: c", "threshold: 0.25"} <= set(lines)


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (TABLE.select(a="Gender", b="y_pred"), [], ["--prediction", "--group", "'a', 'b'"]),
        (TABLE, ["--label", "y_tru"], ["did you mean 'y_true'"]),
        (TABLE, ["--positive", "maybe"], ["occurs nowhere"]),
        (TABLE, ["--score", "Gender"], ["must hold numbers"]),
        (TABLE.with_columns(y_pred=float("inf")), ["--score", "y_pred"], ["no finite score"]),
        (TABLE.clear(), [], ["no rows"]),
    ],
)
def test_what_cannot_be_guessed_is_asked_for_and_nothing_is_written(table, options, words):
    table.write_csv("data.csv")
    ran = command("init", "data.csv", *options)
    assert ran.status == 2
    message = ran.err
    assert [word for word in words if word not in message] == []
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_an_existing_file_is_never_overwritten():
    TABLE.write_csv("my scores.v2.csv")
    assert command("init", "my scores.v2.csv").status == 0
    assert "# guess" in Path("my-scores.yaml").read_text()
    Path("my-scores.yaml").write_text("edited")
    ran = command("init", "my scores.v2.csv")
    assert ran.status == 2
    assert "--output" in ran.err
    ran = command("init", "my scores.v2.csv", "--output", "-")
    assert ran.status == 0
    assert yaml.safe_load(ran.out)["source"] == "my scores.v2.csv"
    assert Path("my-scores.yaml").read_text() == "edited"
