import json

import pytest

import fairpipe
from fairpipe.base.errors import InputError
from tests.support.sources import CLEAN, LATE

CONFIG = {
    "name": "test",
    "columns": {"label": "y", "score": "s"},
    "threshold": 0.5,
    "groups": ["g"],
    "checks": [{"name": "gap", "formula": "gap(positive_rate by g) <= 0.5"}],
}


def positives(result):
    """Each group's positive decisions and rows."""
    return {
        (*row["by"], *row["key"]): (row["numerator"], row["denominator"])
        for row in result.statistics
        if row["statistic"] == "positive_rate"
    }


@pytest.mark.parametrize(
    "name", ["adult.test", "bank.csv", "credit_default.xlsx", "hmda_codes.csv", "hmda_text.csv"]
)
def test_real_untidy_files_give_their_counts(shared_data, name):
    expected = json.loads((shared_data / "untidy/expected.json").read_text())[name]
    config = {
        "name": "untidy",
        "source": {"path": shared_data / "untidy" / name, "names": expected.get("columns")},
        "columns": {"prediction": expected["outcome"]},
        "positive": expected["positive_value"],
        "groups": list(expected["by"]),
        "checks": [{"name": "any", "formula": "positive_rate > 0"}],
    }
    counts = {
        (column, key.removesuffix(".0")): (group["positive"], group["n"])
        for column, groups in expected["by"].items()
        for key, group in groups.items()
    }
    assert (
        positives(fairpipe.check(config))
        == {(): (expected["positives"], expected["rows"])} | counts
    )


@pytest.mark.parametrize("spelling", [("0.0", "1.0"), ("False", "True"), ("No", "Yes")])
def test_classes_in_another_spelling_give_the_clean_result(save, spelling):
    clean = fairpipe.check(CONFIG, source=save(CLEAN)).statistics
    spelt = CLEAN.replace("\n0,", f"\n{spelling[0]},").replace("\n1,", f"\n{spelling[1]},")
    assert fairpipe.check(CONFIG, source=save(spelt)).statistics == clean


@pytest.mark.parametrize(
    ("last", "key"), [("1,0.5,01", "01"), ("1.0,0.5,2", "2"), ("1,0.5,Métis", "Métis")]
)
def test_an_audit_takes_a_late_surprise_in_its_stride(save, last, key):
    path = save(("y,s,g\n" + "1,0,1\n" * LATE + last).encode())
    result = fairpipe.check(CONFIG, source=path)
    assert positives(result) == {(): (1, LATE + 1), ("g", "1"): (0, LATE), ("g", key): (1, 1)}


def test_a_formula_may_name_a_value_that_comes_late(save):
    checks = [{"name": "late", "formula": 'count(g == "Exempt") == 1'}]
    path = save("y,s,g\n" + "1,0,1\n" * LATE + "1,1,Exempt\n")
    assert fairpipe.check(CONFIG | {"checks": checks}, source=path).passed


def test_late_text_among_scores_stops_the_audit_at_its_line(save):
    with pytest.raises(InputError, match=f"line {LATE + 2:,}: .*'high'"):
        fairpipe.check(CONFIG, source=save("y,s,g\n" + "1,0,a\n" * LATE + "1,high,b\n"))
