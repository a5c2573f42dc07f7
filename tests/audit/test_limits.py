"""An audit that would swell is refused before the work, and names are never patterns."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairpipe
from tests.support import inner
from tests.support.audits import audit, settings
from tests.support.watching import decoding

ROWS = {"p": [1, 0, 1, 1], "y": [1, 0, 0, 1], "g": [*"aabb"]}


def nested_change(depth):
    term = "change(" * depth + "positive_rate" + " from same)" * depth
    return audit(ROWS, f"{term} <= 0", transforms={"same": [{"filter": "p >= 0"}]})


@pytest.mark.slow
def test_change_nests_six_deep_and_no_more():
    assert nested_change(6).verdicts[0].value == 0
    for depth in (7, 22):
        with pytest.raises(fairpipe.ConfigError, match=r"'c0'.*`change` more than 6 deep"):
            nested_change(depth)


def test_too_many_tests_are_refused_before_the_first(monkeypatch):
    formula = "for each g: " + " and ".join(["positive_rate <= 1"] * 4)
    # The whole, and in each of two groups an `and` with its four tests.
    assert audit(ROWS, formula, limits={"max_tests": 11}).passed
    inner.forbid_tests(monkeypatch)
    with pytest.raises(fairpipe.ConfigError, match=r"'c0'.*more than 10 tests.*max_tests"):
        audit(ROWS, formula, limits={"max_tests": 10})


@pytest.mark.slow
def test_too_many_cells_are_refused_before_all_files_are_read(tmp_path, monkeypatch):
    inner.set_size(monkeypatch, "chunk", 100)
    for number in range(64):
        spread = (pl.int_range(100) + 100 * number) * 1000
        rows = pl.select(a=spread, b=-spread, p=1, y=1)
        rows.write_parquet(tmp_path / f"{number}.parquet")
    config, read = settings("true", groups=[["a", "b"]], limits={"max_cells": 50}), set()
    with decoding("a", read.add), pytest.raises(fairpipe.InputError, match=r"a, b.*max_cells"):
        fairpipe.check(config, source=tmp_path)
    assert 0 < len(read) < 32


@pytest.mark.slow
def test_as_many_classes_as_the_limit_allows():
    row = pl.int_range(4000)
    rows = pl.select(y=row % 1000, p=(row + (row >= 3000)) % 1000)
    result = audit(rows, "accuracy >= 0.5", task="multiclass")
    assert result.verdicts[0].value == 0.75
    recalls = result.statistics_frame.filter(statistic="true_positive_rate")["value"]
    assert recalls.to_list() == [0.75] * 1000


@pytest.mark.parametrize("copies", [1, 100], ids=["singly", "as distinct rows"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("role", "gpy")
@pytest.mark.parametrize("pattern", ["^g$", "*"])
def test_the_sources_own_text_may_be_named_like_a_pattern(tmp_path, role, pattern, suffix, copies):
    name = {each: each for each in "gpy"} | {role: pattern}
    values = {"g": ["a", "a", "b", None], "p": ["yes", "no", "yes", "no"], "y": [1, None, 0, 1]}
    rows = pl.DataFrame({name[each]: values[each] * copies for each in name})
    getattr(rows, f"write_{suffix}")(path := tmp_path / f"rows.{suffix}")
    columns = {"label": name["y"], "prediction": name["p"]}
    config = settings(f"gap(positive_rate by `{name['g']}`) <= 1", columns=columns, missing="skip")
    assert fairpipe.check(config, source=path).verdicts[0].value == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("role", ["g", "p", "y", "s", "w", "at", "id", "x"])
@pytest.mark.parametrize("pattern", ["^g$", "*"])
def test_a_column_may_be_named_like_a_pattern(tmp_path, role, pattern):
    name = {each: each for each in ("g", "p", "y", "s", "w", "at", "id", "x")} | {role: pattern}
    more = {
        "s": [0.9, 0.1, 0.6, 0.5],
        "w": [1, 2, 1, 1],
        "at": [f"2026-01-01 0{hour}:00" for hour in range(4)],
    }
    rows = pl.DataFrame(ROWS | more | {"id": range(4), "x": [1, 2, 3, 4]})
    for file, columns in {"rows": "p y s w at id x", "people": "id g"}.items():
        table = pl.DataFrame({name[each]: rows[each] for each in columns.split()})
        table.write_parquet(tmp_path / f"{file}.parquet")
    g, x = f"`{name['g']}`", f"`{name['x']}`"
    config = settings(
        f"ratio(positive_rate by {g}) >= 0.1",
        f"gap(auc by {g}) <= 1",
        f"given {x} > 1: mean({x}) > 0",
        f"gap(positive_rate by {g} control {x}) <= 1",
        source=str(tmp_path / "rows.parquet"),
        join={"source": str(tmp_path / "people.parquet"), "key": name["id"]},
        window="2d",
        time=name["at"],
        groups=[name["g"]],
    )
    roles = {"prediction": "p", "label": "y", "score": "s", "weight": "w"}
    config["columns"] = {key: name[column] for key, column in roles.items()}
    values = [verdict.value for verdict in fairpipe.check(config, as_of="2026-01-02").verdicts]
    assert values == pytest.approx([1 / 3, 1, 11 / 4, None])


@pytest.mark.parametrize("weighted", [False, True])
def test_each_of_many_classes_has_the_rates_that_it_has_alone(weighted):
    random = np.random.default_rng(0)
    drawn = {name: random.integers(0, 4, 90) for name in "ypg"}
    rows = pl.DataFrame(drawn | {"w": random.choice([0, 0.1, 0.7, 1.3], 90)})
    g, y, p = map(pl.col, "gyp")
    # One group has only one true class, and one has no label for one decision.
    rows = rows.with_columns(y=pl.when(g == 0).then(2).when((g != 1) | (p != 3)).then(y))
    roles = {"label": "y", "prediction": "p"} | ({"weight": "w"} if weighted else {})
    keys = {"groups": ["g"], "missing": "skip", "columns": roles}
    table = audit(rows, "true", task="multiclass", **keys).statistics_frame
    for name in (2, 3):
        alone = audit(rows.with_columns(y == name, p == name), "true", **keys).statistics_frame
        own = table.filter(pl.col("class") == str(name))
        columns = "by", "key", "statistic", "numerator", "denominator"
        assert_frame_equal(own.select(columns), alone.select(columns))
        assert own["value"].filter(alone["value"].is_null()).is_null().all()
        is_fully_labelled = pl.col("key") != ["1"]
        assert_frame_equal(*(t.filter(is_fully_labelled)[:, "value":] for t in (own, alone)))


def test_counts_beyond_64_bits_in_all_are_judged():
    rows = pl.DataFrame({"g": ["a", "b"] * 20, "p": [0, 1, 1, 0, 1] * 8, "w": 2**62})
    config = settings(columns={"prediction": "p", "weight": "w"}, weights="counts")
    config["checks"] = [{"name": "c", "parity": "positive_rate", "by": "g", "min_ratio": 0.8}]
    assert fairpipe.check(config, rows).verdicts[0].value == 1
