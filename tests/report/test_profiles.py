import numpy as np
import polars as pl
import pytest
from sklearn.calibration import calibration_curve

import fairpipe
from fairpipe.audit.profiles import bins
from fairpipe.data.cube import Need, add_cubes, read_cubes
from fairpipe.data.world import Roles, World
from tests.support.pages import audit, scored

ROWS = scored(["a", "b", "c"], 900).with_columns(w=pl.col("old") + 0.5)
CHECK = {"parity": "equalized_odds", "by": "g", "max_gap": 0.1}


def naive(rows, statistic, threshold):
    """The statistic in each group, None where it is undefined."""
    values = {}
    for (name,), part in rows.group_by("g"):
        said = (part["score"] >= pl.Series([threshold]).cast(part["score"].dtype)).to_numpy()
        true, weight = part["y"].to_numpy(), part["w"].to_numpy()
        hits, among = {"recall": (said, true), "precision": (true, said)}[statistic]
        values[name] = weight[hits & among].sum() / weight[among].sum() if among.any() else None
    return values


@pytest.mark.parametrize(
    ("score", "threshold"),
    [
        (pl.col("score"), 0.5),
        (pl.col("score").cast(pl.Float32), 0.35),
        ((pl.col("score") * 10).ceil().cast(pl.Int8), 5),
        ((pl.col("score") * 550 + 300).round(), 650),
        ((pl.col("score") * 20 - 10).round(1), 0),
    ],
)
def test_curves_equal_the_rows_recounted_at_each_threshold(score, threshold):
    rows = ROWS.with_columns(score=score)
    formula = 'gap(recall by g) <= 0.1 and ratio(precision by g against "b") >= 0.8'
    columns = {"label": "y", "score": "score", "weight": "w"}
    result = fairpipe.check(audit({"formula": formula}, columns=columns, threshold=threshold), rows)
    curves = result.tables["thresholds"]
    assert curves.height >= 20
    for term, at, value in curves["term", "threshold", "value"].iter_rows():
        is_gap = term.startswith("gap")
        found = naive(rows, "recall" if is_gap else "precision", at)
        if None in found.values():
            assert value is None
        elif is_gap:
            assert value == pytest.approx(max(found.values()) - min(found.values()))
        else:
            pairs = [sorted([each, found["b"]]) for each in found.values()]
            assert value == pytest.approx(min(a / b if a != b else 1 for a, b in pairs))


def test_missing_scores_are_in_no_bin_and_infinite_ones_beyond_the_last():
    scores = pl.LazyFrame({"score": [np.nan, None, -np.inf, 0.0, 0.58, 1.0, np.inf]})
    world = World(scores, Roles(score="score", threshold=0.5))
    found = scores.select(bins.ScoreBin().of(world)).collect().to_series()
    assert found.to_list() == [None, None, 0, 1, 30, 51, 52]


def test_calibration_agrees_with_scikit_learn():
    rows = ROWS.with_columns(score=pl.col("old"))
    table = fairpipe.check(audit(CHECK, groups=["g"]), rows).tables["calibration"]
    for (name,), part in rows.group_by("g"):
        observed, mean = calibration_curve(part["y"], part["score"], n_bins=10)
        own = table.filter(pl.col("key").list.first() == name)
        np.testing.assert_allclose(own["base_rate"], observed)
        np.testing.assert_allclose(own["score"], mean, atol=0.01)


def test_files_with_different_ranges_of_scores_add_up(tmp_path):
    config, ordered = audit(CHECK, groups=["g"]), ROWS.sort("score")
    for number, part in enumerate(ordered.iter_slices(300)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    whole = fairpipe.check(config, ROWS).tables
    assert (
        fairpipe.check({**config, "source": str(tmp_path)})
        .tables["thresholds"]
        .equals(whole["thresholds"])
    )
    need, roles = bins.need(("g",)), Roles(label="y", score="score", threshold=0.5)
    parts = [read_cubes(World(part.lazy(), roles), [need]) for part in ordered.iter_slices(300)]
    added, direct = (
        add_cubes(parts)[need.id],
        read_cubes(World(ROWS.lazy(), roles), [need])[need.id],
    )
    assert added.sort(need.keys).equals(direct.sort(need.keys))


@pytest.mark.parametrize("early_rows", [0, 40_000], ids=["at once", "late"])
def test_many_groups_cost_the_profile_and_never_the_audit(early_rows):
    rows = scored([str(n) for n in range(1000)], 50_000)
    rows = pl.concat([scored(["0"], early_rows), rows])
    result = fairpipe.check(audit(CHECK, groups=["g"], limits={"max_cells": 5000}), rows)
    assert result.verdicts[0].status == "fail"
    assert result.tables == {}
    assert result.model.reading(()).cubes[bins.need(("g",)).id].is_empty()


@pytest.mark.parametrize(
    "keys", [{"profiles": False}, {"columns": {"label": "y", "prediction": "p"}, "threshold": None}]
)
def test_no_bins_are_counted_without_scores_or_when_switched_off(keys):
    result = fairpipe.check(audit(CHECK, **keys), ROWS.with_columns(p=pl.col("score") > 0.5))
    assert Need().id in result.model.reading(()).cubes
    assert not [name for name in result.model.reading(()).cubes if bins.ScoreBin().name in name]


def test_share_labelled_is_by_group_and_decision_and_selective_labels_get_no_curve():
    is_known = (pl.col("score") >= 0.5) & (pl.col("old") < 0.8)
    rows = ROWS.with_columns(y=pl.when(is_known).then("y"))
    result = fairpipe.check(audit(CHECK, groups=["g"], missing="skip"), rows)
    decision = (
        pl.when(pl.col("score") >= 0.5).then(pl.lit("positive")).otherwise(pl.lit("negative"))
    )
    expected = rows.group_by("g", decision=decision).agg(pl.len(), pl.col("y").count())
    table = result.tables["labelled"].select(
        pl.col("key").list.first(), "decision", "rows", "labelled"
    )
    assert sorted(table.drop_nulls().rows()) == sorted(expected.rows())
    assert "thresholds" not in result.tables
