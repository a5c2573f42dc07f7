import polars as pl
import pytest

import fairpipe
from tests.support.commands import command_on
from tests.support.publishing import (
    PARITY,
    audit,
    cubes_of,
    manifest_of,
    people,
    plus_one,
    rewrite,
    settings,
    table_of,
    verified,
)

RARE = "Zyzzyva"
ROWS = people({"a": 150, "b": 120, "middling": 25, RARE: 7, RARE.lower(): 2})
KEYS = {
    "rows": ROWS,
    "min_group_size": 30,
    "groups": ["g", ["g", "h"]],
    "transforms": {"young": [{"filter": "age < 60"}], "strict": [{"threshold": 0.7}]},
    "hiring": {"sex": "h", "race": "g"},
}
CHECKS = [
    PARITY,
    PARITY | {"name": "crossed", "by": ["g", "h"]},
    "after young: for each g: recall >= 0.5",
    'given g != "Zyzzyvo": accuracy >= 0.5',
    "given age != 33: accuracy >= 0.5",
    "given age == 30: accuracy >= 0.5",
    "P(predicted | age == 31) >= 0.2",
    "count(age == 32) >= 30",
    {"name": "gate", "no_worse": "accuracy", "than": "strict", "by": "g", "margin": 0.5},
    {"name": "paired", "formula": "change(gap(recall by g) from strict) < 1", "confidence": 0.9},
]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    result = audit(*CHECKS, **KEYS, withhold_under=20)
    fairpipe.publish(result, tmp_path_factory.mktemp("out"))
    return result


@pytest.fixture(scope="module")
def whole():
    return audit(*CHECKS, **KEYS)


@pytest.mark.slow
def test_no_output_names_a_small_group(shared, whole, tmp_path):
    config = settings(*CHECKS, **KEYS, withhold_under=20)
    rows = config.pop("rows")
    texts = [shared.to_json(), repr(shared)]
    for kind in ("markdown", "junit"):
        texts.append(command_on(tmp_path, "check", config, rows, "--format", kind).out)
    assert all("parity" in text for text in texts)
    files = [path for path in shared.run_dir.parents[1].rglob("*") if path.is_file()]
    assert RARE in whole.to_json()
    assert not [path for path in files if RARE.lower().encode() in path.read_bytes().lower()]
    assert not [text for text in texts if RARE.lower() in text.lower()]
    assert any("middling" in warning for warning in shared.warnings)
    assert "fewer than 20 people are withheld" in shared.warnings[0]


def test_no_table_or_cube_counts_a_small_group(shared):
    run = shared.run_dir
    for name in manifest_of(run)["files"]:
        table = table_of(run, name) if name.endswith(".arrow") else pl.DataFrame()
        if "rows" in table.columns:
            assert table.filter(pl.col("rows") < 20).is_empty(), name
        if axes := [column for column in table.columns if "key:" in column or "row:" in column]:
            assert (table.group_by("world", *axes).agg(pl.sum("n"))["n"] >= 20).all(), name


def test_statuses_and_the_figures_of_large_groups_stay_as_they_are(shared, whole):
    assert [each.status for each in shared.verdicts] == [each.status for each in whole.verdicts]
    assert shared.statistics == [each for each in whole.statistics if each.rows >= 20]
    hidden = [each.check for each in shared.verdicts if "figures are withheld" in each.message]
    assert hidden == ["check 4", "check 5", "check 6", "check 7"]
    for mine, theirs in zip(shared.verdicts, whole.verdicts, strict=True):
        assert mine.value == (None if mine.check in hidden else theirs.value)


@pytest.mark.slow
def test_verify_recomputes_what_is_left_and_names_the_rest(tmp_path):
    run = fairpipe.publish(audit(*CHECKS, **KEYS, withhold_under=20), tmp_path)
    found = verified(run)
    assert found["differences"] == []
    assert {"the statistics", "check 'parity'", "check 'crossed'"} < set(found["confirmed"])
    assert "check 'check 4': it rests on counts that are withheld" in found["not_recomputed"]
    rewrite(run, "statistics.arrow", plus_one(table_of(run, "statistics.arrow"), "numerator", 20))
    assert verified(run)["differences"]


def test_an_expected_group_that_is_withheld_does_not_show_its_size():
    result = audit(
        rows=ROWS, min_group_size=20, withhold_under=20, expect_groups={"g": ["a", RARE]}
    )
    assert result.status != "pass"
    assert "absent, or has fewer than 20 people" in result.verdicts[0].message
    assert "7 of" not in result.verdicts[0].message + "".join(result.warnings)


def test_in_a_table_of_counts_people_are_counted_and_not_rows(tmp_path):
    rows = pl.DataFrame({"g": [*"abc", None], "n": [100, 100, 9, 7], "yes": [50, 40, 9, 1]})
    counts = {"count_table": {"applicants": "n", "selected": "yes"}}
    keys = {"columns": None, "threshold": None, "prepare": [counts]}
    result = audit(rows=rows, min_group_size=10, withhold_under=10, **keys)
    assert [each.key for each in result.statistics] == [[], ["a"], ["b"]]
    assert result.verdicts[0].value == 0.8
    assert any("is missing in fewer than 10 cases" in warning for warning in result.warnings)
    cubes = [cube for axes, cube in cubes_of(fairpipe.publish(result, tmp_path)) if "key:g" in axes]
    assert {key for cube in cubes for key in cube["key:g"]} == {"a", "b"}


def test_groups_that_are_withheld_cannot_be_compared():
    with pytest.raises(fairpipe.ConfigError, match="set min_group_size to 20 or more"):
        audit(withhold_under=20)


def test_a_monitor_cannot_withhold():
    monitor = {"name": "m", "monitor": "positive_rate", "by": "g", "max_gap": 0.1}
    with pytest.raises(fairpipe.ConfigError, match="an audit of its own"):
        audit(monitor, time="day", min_group_size=20, withhold_under=20)


@pytest.mark.slow
def test_the_previous_run_gives_the_same_answers_without_its_small_groups(tmp_path):
    check = "change(gap(recall by (g, h)) from previous) <= 0.01"
    tonight, values = people({"a": 150, "b": 120, RARE: 7}, seed=1), []
    for name, keys in {"whole": {}, "shared": {"withhold_under": 20}}.items():
        keys |= {"min_group_size": 20, "output": str(tmp_path / name)}
        fairpipe.publish(audit(check, rows=ROWS, as_of="2026-01-01", **keys))
        result = audit(check, rows=tonight, as_of="2026-01-02", **keys)
        values.append(result.verdicts[0].value)
        assert not verified(fairpipe.publish(result))["differences"]
    assert values[0] == values[1] != 0
    assert None not in values


def test_a_comparison_whose_counts_are_withheld_from_every_run_does_not_pass(tmp_path):
    check = "change(P(predicted | age == 31) from previous) <= 0.5"
    keys = {"min_group_size": 20, "withhold_under": 20, "output": str(tmp_path), "rows": ROWS}
    fairpipe.publish(audit(check, as_of="2026-01-01", **keys))
    result = audit(check, as_of="2026-01-02", **keys)
    assert (result.status, result.passed) == ("no_data", False)
