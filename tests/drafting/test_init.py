import io
import json
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml

import fairpipe
from fairpipe.cli import main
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


@pytest.mark.slow
def test_compas_gets_propublicas_audit(shared_data):
    config, result = drafted(shared_data / "compas/compas.csv", "--threshold", "5")
    assert config["columns"] == {"label": "two_year_recid", "score": "decile_score"}
    assert config["positive_is"] == "adverse"
    assert config["groups"] == ["race", "sex", "age_cat", ["race", "sex"]]
    assert value_of(result, "negatives-by-race") == pytest.approx((6 / 18) / (298 / 377))
    assert result.status == "fail"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_adult_gets_a_score_and_age_bands(shared_data, suffix):
    config, result = drafted(shared_data / f"adult/adult_scored.{suffix}", "--threshold", "0.5")
    assert config["columns"] == {"label": "label", "score": "champion_score"}
    assert config["groups"][:3] == ["race", "sex", "age_band"]
    assert {verdict.status for verdict in result.verdicts} == {"pass", "fail"}


def test_berkeley_is_read_as_counts(shared_data):
    _, result = drafted(shared_data / "berkeley/admissions.csv")
    assert value_of(result, "selection-by-Gender") == pytest.approx((557 / 1835) / (1198 / 2691))


def test_a_table_of_applicants_is_read_as_counts(shared_data):
    _, result = drafted(shared_data / "hiring/eeoc_2023.csv")
    assert value_of(result, "selection-by-race") == pytest.approx(0.5)


def test_a_file_without_a_header_needs_names(shared_data):
    path = shared_data / "untidy/adult.test"
    ran = command("init", str(path))
    assert ran.status == 2
    assert "its 15 columns are called, with --names" in ran.err
    names = json.loads((path.parent / "expected.json").read_text())["adult.test"]["columns"]
    options = ["--prediction", names[-1], "--positive", ">50K."]
    config, result = drafted(path, "--names", ",".join(names), *options)
    assert "missing" not in config["source"]
    assert value_of(result, "selection-by-sex") == pytest.approx((15 / 131) / (86 / 269))


def spelt(name, negative, positive):
    return pl.col(name).replace_strict([0, 1], [negative, positive])


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (TABLE, {"columns": {"label": "y_true", "prediction": "y_pred"}, "positive": None}),
        (TABLE.drop("y_true"), {"columns": {"prediction": "y_pred"}}),
        (TABLE.with_columns(spelt("y_true", "No", "Yes")), {"positive": "Yes"}),
        (
            TABLE.rename({"y_true": "default", "y_pred": "approved"}),
            {"positive": {"label": "0", "prediction": "1"}, "positive_is": "favourable"},
        ),
        (
            TABLE.rename({"y_true": "hired"}),
            {"columns": {"label": "hired", "prediction": "y_pred"}},
        ),
        (TABLE.rename({"y_pred": "not_approved"}), {"positive_is": None}),
        (
            TABLE.rename({"y_true": "label_value"}).rename({"y_pred": "score"}),
            {"columns": {"label": "label_value", "prediction": "score"}},
        ),
        (
            TABLE.select("Gender", Score=SCORES, Selection=SCORES > 0.3),
            {"columns": {"prediction": "Selection"}},
        ),
        (
            TABLE.select("Gender", probability=SCORES, hired=SCORES > 0.3),
            {"columns": {"prediction": "hired"}},
        ),
        (
            TABLE.select("Gender", prediction_id="age", predicted_no="age", approved="y_pred"),
            {"columns": {"prediction": "approved"}},
        ),
        (
            TABLE.select("y_pred", AGEP="age", RAC1P=pl.col("age") % 3, SEX=pl.col("y_true") + 1),
            {"groups": ["RAC1P", "SEX", "AGEP_band", ["RAC1P", "SEX"]]},
        ),
        (TABLE.select("y_pred", x7="Gender"), {"groups": ["x7"]}),
        (
            TABLE.with_columns(spelt("y_true", "bad", "good"), spelt("y_pred", "Deny", "Approve")),
            {"positive": {"label": "good", "prediction": "Approve"}},
        ),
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
    options = ["--threshold", "0.5", "--missing", "skip"]
    config, _ = drafted(pl.concat([TABLE] * 5).drop("y_pred").with_columns(scores), *options)
    assert config["columns"] == {"label": "y_true", "score": "score"}
    assert (config["source"]["missing"], config["missing"]) == ({"score": ["?"]}, "skip")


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
        (TABLE, ["--label", "y_tru"], ["did you mean 'y_true'"]),
        (TABLE, ["--positive", "maybe"], ["occurs nowhere"]),
        (TABLE, ["--score", "Gender"], ["must hold numbers"]),
        (TABLE.clear(), [], ["no rows"]),
    ],
)
def test_a_mistaken_option_is_named_and_nothing_is_written(table, options, words):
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


def counted(header, *rows):
    Path("data.csv").write_text(header + "\n" + "".join(f"{row}\n" * times for row, times in rows))
    return "data.csv"


def test_29_refusals_of_29_are_not_excused_as_a_small_group():
    rows = ("White,1", 60), ("White,0", 40), ("Black,1", 58), ("Black,0", 42), ("Native,0", 29)
    _, result = drafted(counted("race,approved", *rows))
    assert value_of(result, "selection-by-race") == 0


@pytest.mark.parametrize(
    ("name", "options", "checks"),
    [
        ("denied", [], {"negatives": 0.25}),
        ("y_pred", [], {"selection": 80 / 95, "negatives": 0.25}),
        ("y_pred", ["--positive-is", "favourable"], {"selection": 80 / 95}),
    ],
)
def test_four_fifths_applies_to_each_outcome_that_may_be_the_good_one(name, options, checks):
    data = counted(f"sex,{name}", ("F,1", 95), ("F,0", 5), ("M,1", 80), ("M,0", 20))
    _, result = drafted(data, *options)
    found = {verdict.check.removesuffix("-by-sex"): verdict.value for verdict in result.verdicts}
    assert found == pytest.approx(checks)


OPEN_QUESTIONS = [
    (TABLE.with_columns(y_pred=SCORES), "threshold", "--threshold", "0.25"),
    (TABLE.select("Gender", prediction=SCORES), "threshold", "--threshold", "0.25"),
    (TABLE.drop("y_pred"), "columns.prediction", "--prediction", "y_true"),
    (TABLE.select("Gender", a_pred="y_true", b_pred="y_pred"), "columns", "--prediction", "b_pred"),
    (TABLE.select("Gender", prob=SCORES, hired="y_true"), "columns", "--prediction", "hired"),
    (TABLE.with_columns(pl.col("y_true", "y_pred") + 1), "positive", "--positive", "2"),
    (TABLE.with_columns(pl.col("y_true").shift(1)), "missing", "--missing", "skip"),
    (TABLE.select("y_pred", a=pl.col("age") % 3), "groups", "--group", "a"),
]


@pytest.mark.parametrize(("table", "key", "option", "answer"), OPEN_QUESTIONS)
def test_an_open_question_is_a_blank_with_which_nothing_runs(table, key, option, answer):
    table.write_csv("data.csv")
    ran = command("init", "data.csv")
    assert (ran.status, option in ran.err) == (0, True)
    with pytest.raises(fairpipe.ConfigError, match=rf"(?s)blanks.*{key}\S* is still FILL_IN"):
        fairpipe.check("data.yaml")
    Path("data.yaml").write_text(Path("data.yaml").read_text().replace("FILL_IN", answer))
    assert fairpipe.check("data.yaml").rows == 80


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("table", "key", "option", "answer"), OPEN_QUESTIONS)
def test_on_a_terminal_an_answer_does_what_its_option_does(table, key, option, answer, monkeypatch):
    table.write_csv("data.csv")
    is_good = [] if answer == "hired" else ["--positive-is", "adverse"]
    assert command("init", "data.csv", *is_good, option, answer, "-o", "told.yaml").status == 0
    monkeypatch.setattr(sys, "stdin", Terminal(f"nonsense\n{answer}\n"))
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    assert main(["init", "data.csv", *is_good, "--output", "asked.yaml"]) == 0
    assert "'nonsense' does not answer it" in screen.getvalue()
    assert Path("asked.yaml").read_text() == Path("told.yaml").read_text()


def test_on_a_terminal_the_good_outcome_is_asked_for(monkeypatch):
    TABLE.write_csv("data.csv")
    monkeypatch.setattr(sys, "stdin", Terminal("adverse\n"))
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["init", "data.csv"]) == 0
    assert yaml.safe_load(Path("data.yaml").read_text())["positive_is"] == "adverse"
