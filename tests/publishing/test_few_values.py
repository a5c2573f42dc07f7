"""A group may be large enough to publish, and still have few people behind a figure."""

import re
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import fairpipe
from tests.support.commands import command
from tests.support.patients import audit, patients

OF_SCORES = ["auc", "calibration_slope", "calibration_intercept", "calibration_error"]
OF_SCORES += ["oe_ratio", "brier_score", "net_benefit"]


def with_few(labels=(1, 0, 1), weight=1):
    rest = 14 - len(labels)
    risks = [0.12 + 0.07 * place for place in range(len(labels))] + [0.4] * rest
    few = pl.DataFrame({"g": "few", "risk": risks, "y": [*labels] + [None] * rest, "w": weight})
    return pl.concat([patients(600), few], how="vertical_relaxed")


def are_withheld(rows, *checks, **keys):
    result = audit(rows, *checks, missing="skip", selective_labels="accept", **keys)
    assert all(each.status in ("pass", "fail") for each in result.verdicts)
    return [v.value is None and "withheld" in v.message for v in result.shared().verdicts]


@pytest.mark.parametrize("keys", [{}, {"withhold_under": 11, "min_group_size": 11}])
def test_no_statistic_of_three_labelled_peoples_scores_is_published(keys):
    forms = "given g == 'few': {} >= 0.01", "gap({} by g) <= 0.5"
    checks = [form.format(name) for form in forms for name in OF_SCORES]
    assert all(are_withheld(with_few(), *checks, **keys))
    assert not any(are_withheld(with_few((1, 0) * 6), *checks, **keys))


@pytest.mark.parametrize(("weight", "is_few"), [(1, True), (5, False)])
def test_counts_are_people(weight, is_few):
    checks = "given g == 'few': auc >= 0", "gap(oe_ratio by g) <= 99"
    keys = {"columns": {"weight": "w"}, "weights": "counts"}
    assert are_withheld(with_few(weight=weight), *checks, **keys) == [is_few] * 2


def test_a_distance_from_three_values_is_withheld():
    check = "tv(actual, g == 'few', g == 'a') <= 1"
    assert are_withheld(with_few(), check) == [True]
    assert are_withheld(with_few((1, 0) * 6), check) == [False]


def test_a_soft_recall_does_not_tell_the_score_of_the_one_positive():
    rows, keys = with_few((1, *[0] * 11)), {"threshold": "soft", "groups": ["g"]}
    checks = "gap(recall by g) <= 1", "gap(positive_rate by g) <= 1"
    assert are_withheld(rows, *checks, **keys) == [True, False]
    table = audit(rows, *checks, missing="skip", **keys).shared().statistics_frame
    assert table.filter(key=["few"])["statistic"].to_list() == ["positive_rate"]
    assert "true_positive_rate" in table.filter(key=["a"])["statistic"]


@pytest.mark.parametrize("others", [0.0, None, 1e-9])
@pytest.mark.parametrize("threshold", [0.3, "soft"])
def test_a_group_whose_weight_one_person_carries_does_not_tell_their_score(
    others, threshold, tmp_path
):
    few = {
        "g": "few",
        "risk": [0.91357] + [0.95] * 29,
        "y": [1, 0] * 15,
        "w": [1.5] + [others] * 29,
    }
    rows = pl.concat([patients(600), pl.DataFrame(few)], how="vertical_relaxed")
    checks = ["gap(mean_score by g) <= 0.1", "for each g: oe_ratio <= 1.05"]
    checks += ["for each g: net_benefit <= 0.9"] * (threshold != "soft")
    keys = {"columns": {"weight": "w"}, "groups": ["g"], "threshold": threshold}
    result = audit(rows, *checks, missing="skip", **keys)
    assert result.verdicts[0].value > 0.1
    for path in filter(Path.is_file, Path(fairpipe.publish(result, tmp_path)).rglob("*")):
        text = pl.read_ipc(path).write_json() if path.suffix == ".arrow" else path.read_text()
        assert not re.search(r"0\.91357|0\.9136\b|1\.37035|91\.4%", text), path


def test_a_weighted_mean_is_withheld_by_its_own_window_and_the_run_verifies(tmp_path):
    """Group b has two rows in the mature window, and many in the latest."""
    days = [1] * 22 + [3] * 40
    rows = pl.DataFrame({"id": range(62), "g": [*"a" * 20, *"bb", *"ab" * 20], "p": 0.5, "w": 1.5})
    rows.select("id", y=0.25).write_parquet(labels := tmp_path / "labels.parquet")
    config = {
        "name": "late",
        "task": "regression",
        "columns": {"label": "y", "prediction": "p", "weight": "w"},
        "join": {"source": str(labels), "key": "id", "maturity": "2d"},
        "checks": [{"name": "c", "formula": "mean_absolute_error <= 1"}],
        "time": "at",
        "window": "1d",
        "groups": ["g"],
        "missing": "skip",
        "withhold_under": 11,
        "min_group_size": 11,
    }
    rows = rows.with_columns(at=pl.Series([date(2026, 3, day) for day in days]))
    result = fairpipe.check(config, rows, as_of="2026-03-04")
    assert result.statistics_frame.filter(key=["b"])["statistic"].to_list() == ["mean_prediction"]
    assert command("verify", fairpipe.publish(result, tmp_path / "audits")).status == 0
