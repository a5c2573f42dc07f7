"""Public data sets, against published tables and values computed by other libraries."""

import json
import math

import pytest

import fairpipe

RATES = {
    "selection_rate": "positive_rate",
    "tpr": "true_positive_rate",
    "fpr": "false_positive_rate",
    "fnr": "false_negative_rate",
    "ppv": "positive_predictive_value",
    "false_omission_rate": "false_omission_rate",
    "accuracy": "accuracy",
}
COMPAS = {"columns": {"label": "two_year_recid", "score": "decile_score"}, "threshold": 5}
SCREENED = (
    "days_b_screening_arrest >= -30 and days_b_screening_arrest <= 30 and is_recid != -1"
    " and c_charge_degree != 'O' and score_text != 'N/A'"
)


def answers(shared_data, name):
    return json.loads((shared_data / name / "expected.json").read_text(encoding="utf-8"))


def near(value):
    """The answers have twelve significant digits."""
    return None if value is None else pytest.approx(value, rel=1e-10, abs=1e-11)


def audited(source, config, terms):
    """Audits with a check for each term, and holds each value against the one expected."""
    checks = [{"name": f"c{i}", "formula": f"{term} >= 0"} for i, term in enumerate(terms)]
    result = fairpipe.check({"name": "public", "source": str(source), "checks": checks} | config)
    found = dict(zip(terms, (verdict.value for verdict in result.verdicts), strict=True))
    assert found == {term: near(value) for term, value in terms.items()}
    return result


def table(result, by=(), world=""):
    """One grouping's statistics, by group, statistic and class."""
    return {
        (" | ".join(row["key"]), row["statistic"], row["class"]): row
        for row in result.statistics
        if row["by"] == list(by) and row["world"] == world
    }


def groupings(block):
    return {tuple(name.split(" x ")): part for name, part in block.items() if name != "status"}


def assert_agrees_with_fairlearn(source, config, block):
    terms = {}
    for by, part in groupings(block).items():
        for theirs, ours in RATES.items():
            # Fairlearn passes over an undefined rate, or takes it for 0.
            is_known = all(group[theirs] is not None for group in part["groups"].values())
            for kind, name in [("gap", "fairlearn_difference"), ("ratio", "fairlearn_ratio")]:
                terms[f"{kind}({ours} by ({', '.join(by)}))"] = (
                    part[name][theirs] if is_known else None
                )
    result = audited(source, config | {"groups": list(map(list, groupings(block)))}, terms)

    for by, part in groupings(block).items():
        found = table(result) | table(result, by)
        assert {key for key, _, _ in found} == {"", *part["groups"]}
        for key, group in {"": part["overall"], **part["groups"]}.items():
            for theirs, ours in RATES.items():
                assert found[key, ours, None]["value"] == near(group[theirs]), (key, ours)
            for rate, cell, other in [("tpr", "tp", "fn"), ("fpr", "fp", "tn")]:
                row = found[key, RATES[rate], None]
                assert row["numerator"] == group[cell]
                assert row["denominator"] == group[cell] + group[other]
                assert row["rows"] == group.get("rows", group["n"] if key else result.rows)


@pytest.mark.parametrize("threshold", [5, 8])
def test_compas_reproduces_propublicas_tables(shared_data, threshold):
    tables = answers(shared_data, "compas")[f"published_threshold_{threshold}"]["tables"]
    rows = {race: "true" if race == "all" else f"race == '{race}'" for race in tables}
    terms = {
        f"count({cell} and {rows[race]})": published[cell]
        for race, published in tables.items()
        for cell in ("tp", "fp", "fn", "tn")
    }
    config = COMPAS | {"threshold": threshold, "groups": ["race"]}
    result = audited(shared_data / "compas" / "compas.csv", config, terms)
    found = table(result) | table(result, ["race"])
    for race, published in tables.items():
        for name, statistic, scale in [
            ("fpr_percent", "false_positive_rate", 100),
            ("fnr_percent", "false_negative_rate", 100),
            ("ppv", "positive_predictive_value", 1),
            ("npv", "negative_predictive_value", 1),
            ("prevalence", "base_rate", 1),
        ]:
            value = found["" if race == "all" else race, statistic, None]["value"]
            assert round(value * scale, 2) == published[name]


def test_compas_filter_keeps_propublicas_rows(shared_data):
    published = answers(shared_data, "compas")["published_filter"]
    terms = {"count(actual)": published["two_year_recid_1"]} | {
        f"count({column} == '{value}')": count
        for column in ("race", "sex", "age_cat", "score_text")
        for value, count in published[column].items()
    }
    config = COMPAS | {"prepare": [{"filter": SCREENED}]}
    assert audited(shared_data / "compas" / "compas.csv", config, terms).rows == published["rows"]


@pytest.mark.parametrize(
    ("block", "prepare"), [("all_rows", []), ("filtered_rows", [{"filter": SCREENED}])]
)
def test_compas_rates_agree_with_fairlearn(shared_data, block, prepare):
    source, config = shared_data / "compas" / "compas.csv", COMPAS | {"prepare": prepare}
    assert_agrees_with_fairlearn(source, config, answers(shared_data, "compas")[block])


def test_compas_comparisons_auc_and_calibration(shared_data):
    expected = answers(shared_data, "compas")
    pair = "given race in ('{}', 'Caucasian'):"
    terms = {
        f"{pair.format('African-American')} ratio(positive_rate(0) by race)": expected[
            "not_flagged_ratio"
        ]["value"]
    }
    for (race,), rates in groupings(expected["against_caucasian"]).items():
        for name, rate in rates.items():
            compared = f"({RATES[name]} by race against 'Caucasian')"
            terms[f"{pair.format(race)} gap{compared}"] = abs(rate["difference"])
            terms[f"{pair.format(race)} ratio{compared}"] = min(rate["ratio"], 1 / rate["ratio"])
    for (name,), area in groupings(expected["auc"]).items():
        terms[f"given {member_of(name)}: auc"] = area
    for (race,), deciles in groupings(expected["calibration"]).items():
        for decile, (positives, size) in deciles.items():
            terms[f"P(actual | race == '{race}' and decile_score == {decile})"] = positives / size
    audited(shared_data / "compas" / "compas.csv", COMPAS, terms)


def member_of(name):
    return "true" if name == "overall" else f"sex == '{name}' or race == '{name}'"


@pytest.mark.parametrize(("model", "suffix"), [("champion", "csv"), ("challenger", "parquet")])
@pytest.mark.parametrize("weighing", ["unweighted", "weighted"])
class TestAdult:
    @pytest.fixture
    def source(self, shared_data, suffix):
        return shared_data / "adult" / f"adult_scored.{suffix}"

    @pytest.fixture
    def config(self, model, weighing):
        weight = {"weight": "fnlwgt"} if weighing == "weighted" else {}
        return {"columns": {"label": "label", "score": f"{model}_score"} | weight, "threshold": 0.5}

    def test_rates_agree_with_fairlearn(self, shared_data, source, config, model, weighing):
        block = answers(shared_data, "adult")[model][weighing]
        if "age_band" in block:
            labels = sorted(block["age_band"]["groups"], key=lambda name: name[0].isdigit())
            bands = {"column": "age", "edges": [25, 40, 60], "labels": labels, "into": "age_band"}
            config["prepare"] = [{"bin": bands}]
        assert_agrees_with_fairlearn(source, config, block)

    def test_scores_agree_with_scikit_learn(self, shared_data, source, config, model, weighing):
        measures = {"auc": "auc", "base_rate": "base_rate", "mean_score": f"mean({model}_score)"}
        terms = {
            f"given {member_of(name)}: {term}": values[measure]
            for (name,), values in groupings(answers(shared_data, "adult")[model]["scores"]).items()
            for measure, term in (
                {"auc_fnlwgt": "auc"} if weighing == "weighted" else measures
            ).items()
        }
        audited(source, config, terms)


def test_adult_changes_from_champion_to_challenger(shared_data):
    comparison, terms = answers(shared_data, "adult")["comparison"], {}
    for name, rate in comparison.pop("female_minus_male").items():
        change = abs(rate["challenger_gap"]) - abs(rate["champion_gap"])
        terms[f"change(gap({RATES[name]} by sex) from champion)"] = change
    for (name,), counts in groupings(comparison).items():
        flips = counts["gained_selection"] + counts["lost_selection"]
        gain = counts["only_challenger_right"] - counts["only_champion_right"]
        terms[f"given {member_of(name)}: flip_rate(champion)"] = flips / counts["n"]
        terms[f"given {member_of(name)}: change(count(correct) from champion)"] = gain
    config = {
        "columns": {"label": "label", "score": "challenger_score"},
        "threshold": 0.5,
        "transforms": {"champion": [{"use": {"score": "champion_score"}}]},
    }
    audited(shared_data / "adult" / "adult_scored.parquet", config, terms)


def test_berkeley_shows_simpsons_paradox(shared_data):
    expected = answers(shared_data, "berkeley")
    compared = expected["female_against_male"]
    adjusted = expected["adjusted_for_department"]["rate_standardised_to_all_applicants"]
    terms = {
        "count(true)": expected["published"]["applicants"],
        "ratio(positive_rate by Gender)": compared["pooled"]["ratio"],
        "ratio(positive_rate by Gender control Dept)": adjusted["Male"] / adjusted["Female"],
    } | {
        f"given Dept == '{name}': gap(positive_rate by Gender)": abs(part["difference"])
        for name, part in compared["by_department"].items()
    }
    config = {
        "columns": {"prediction": "Admit", "weight": "Freq"},
        "positive": "Admitted",
        "weights": "counts",
        "groups": ["Gender", ["Dept", "Gender"]],
    }
    result = audited(shared_data / "berkeley" / "admissions.csv", config, terms)
    found = table(result, ["Gender"]) | table(result, ["Dept", "Gender"])
    for (key,), rate in groupings(expected["selection_rate_by_department"]).items():
        assert found[key, "positive_rate", None]["value"] == near(rate)
    for sex, side in [("Female", "group"), ("Male", "reference")]:
        row = found[sex, "positive_rate", None]
        assert [row["numerator"], row["denominator"]] == compared["pooled"][side]
        assert [row["ci_low"], row["ci_high"]] == near(compared["pooled"][f"{side}_wilson95"])


def each_group(source, config, metrics, terms):
    """Yields each group's key, its expected metrics, and the table that holds ours."""
    parts = groupings(metrics)
    overall = parts.pop(("overall",))
    result = audited(source, config | {"groups": list(map(list, parts))}, terms)
    for by, groups in {(): {"": overall}, **parts}.items():
        yield from ((key, group, table(result, by)) for key, group in groups.items())


def test_multiclass_rates_agree_with_scikit_learn(shared_data):
    expected = answers(shared_data, "multiclass")
    classes, overall = expected["classes"], expected["metrics"]["overall"]
    terms = {
        "accuracy": overall["accuracy"],
        "tv(predicted, sex == 'F', sex == 'M')": expected["predicted_band_by_sex"][
            "total_variation"
        ],
    } | {
        f"count(actual('{actual}') and predicted('{predicted}'))": count
        for actual, row in zip(classes, overall["confusion"], strict=True)
        for predicted, count in zip(classes, row, strict=True)
    }
    config = {
        "task": "multiclass",
        "columns": {"label": "grade_band", "prediction": "predicted_band"},
    }
    source = shared_data / "multiclass" / "student_bands.csv"
    for key, group, found in each_group(source, config, expected["metrics"], terms):
        assert found[key, "accuracy", None]["value"] == near(group["accuracy"])
        for theirs, ours in [
            ("predicted_share", "positive_rate"),
            ("recall", "true_positive_rate"),
            ("precision", "positive_predictive_value"),
            ("f1", "f_score"),
        ]:
            values = [found[key, ours, name]["value"] for name in classes]
            assert values == list(map(near, group[theirs]))


def test_three_predicted_classes_need_no_label(shared_data):
    expected = answers(shared_data, "multiclass")["compas_score_text"]
    distance = "tv(predicted, race == 'African-American', race == 'Caucasian')"
    result = audited(
        shared_data / "compas" / "compas.csv",
        {"task": "multiclass", "columns": {"prediction": "score_text"}, "groups": ["race"]},
        {distance: expected["total_variation_african_american_caucasian"]},
    )
    found = table(result, ["race"])
    for race, counts in expected["counts"].items():
        assert [found[race, "positive_rate", c]["numerator"] for c in expected["classes"]] == counts


def test_regression_errors_agree_with_scikit_learn(shared_data):
    expected = answers(shared_data, "regression")
    terms = {"mean(final_grade)": expected["metrics"]["overall"]["mean_true"]} | {
        f"gap(mean_{name} by sex)": abs(expected["f_against_m"][f"{name}_welch"]["difference"])
        for name in ("error", "absolute_error", "prediction")
    }
    config = {
        "task": "regression",
        "columns": {"label": "final_grade", "prediction": "predicted_grade"},
    }
    source = shared_data / "regression" / "student_grades.csv"
    for key, group, found in each_group(source, config, expected["metrics"], terms):
        value = {name: row["value"] for (own, name, _), row in found.items() if own == key}
        assert value["mean_prediction"] == near(group["mean_prediction"])
        assert value["mean_error"] == near(group["mean_error"])
        assert value["mean_absolute_error"] == near(group["mae"])
        assert math.sqrt(value["mean_squared_error"]) == near(group["rmse"])
