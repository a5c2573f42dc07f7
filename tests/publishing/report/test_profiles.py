import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

import fairpipe
from tests.support.pages import Page, audit, report_of, scored
from tests.support.prefect_server import prefect_server  # noqa: F401
from tests.support.publishing import cubes_of

ROWS = scored(["a", "b", "c"], 900).with_columns(w=pl.col("old") + 0.5)
CHECK = {"parity": "equalized_odds", "by": "g", "max_gap": 0.1}


def bins_of(run):
    """The cubes that count scores in bins."""
    return [(axes, cube) for axes, cube in cubes_of(run) if "bin:score" in axes]


def bins_by_g(run):
    [cube] = [
        cube
        for axes, cube in bins_of(run)
        if "key:g" in axes and "wx:binned score" not in cube.columns
    ]
    return cube.sort(pl.all())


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


def test_missing_scores_are_in_no_bin_and_infinite_ones_beyond_the_last(tmp_path):
    scores = [np.nan, None, -np.inf, 0.0, 0.58, 1.0, np.inf]
    rows = pl.DataFrame({"score": scores, "g": list("abcdefg"), "y": True})
    result = fairpipe.check(audit(CHECK, groups=["g"], missing="skip", withhold_under=0), rows)
    found = bins_by_g(fairpipe.publish(result, tmp_path)).sort("key:g")["bin:score"]
    assert found.to_list() == [None, None, 0, 1, 30, 51, 52]


def test_calibration_agrees_with_scikit_learn():
    rows = ROWS.with_columns(score=pl.col("old"))
    table = fairpipe.check(audit(CHECK, groups=["g"]), rows).tables["calibration"]
    for (name,), part in rows.group_by("g"):
        observed, mean = calibration_curve(part["y"], part["score"], n_bins=10)
        own = table.filter(pl.col("key").list.first() == name)
        np.testing.assert_allclose(own["base_rate"], observed)
        np.testing.assert_allclose(own["score"], mean)


def rare_outcome(rows=20_000):
    random = np.random.default_rng(0)
    risk = 1 / (1 + np.exp(-random.normal(-4.5, 1.2, rows)))
    columns = {"g": random.choice(["a", "b"], rows), "score": risk, "y": random.random(rows) < risk}
    return pl.DataFrame(columns)


def test_a_rare_outcome_has_several_bands_each_at_its_mean_score_with_wilson_s_interval():
    rows = rare_outcome()
    table = fairpipe.check(audit(CHECK, threshold=0.05), rows).tables["calibration"]
    assert table.height >= 6
    for band, end in zip(table.to_dicts(), [*table["score_from"][1:], 2], strict=True):
        own = rows.filter(pl.col("score").is_between(band["score_from"], end, "left"))
        ends = binomtest(own["y"].sum(), own.height).proportion_ci(method="wilson")
        found = [band[name] for name in ("score", "rows", "low", "high")]
        assert found == pytest.approx([own["score"].mean(), own.height, *ends])


@pytest.mark.parametrize("weight", [{}, {"weight": "w"}])
def test_the_decision_curve_is_net_benefit_recounted_at_each_threshold(weight):
    rows = rare_outcome().with_columns(w=1.0 + pl.int_range(pl.len()) % 3 * len(weight))
    check = {"performance": "net_benefit", "by": "g", "at_least": 0}
    columns = {"label": "y", "score": "score", **weight}
    result = fairpipe.check(audit(check, threshold=0.06, groups=["g"], columns=columns), rows)
    curve = result.tables["decision_curve"].with_columns(pl.col("key").list.first())
    for group, at, value, of_all in curve["key", "threshold", "net_benefit", "treat_all"].rows():
        own = rows.filter(g=group)
        gain = np.where(own["y"], 1, -at / (1 - at))
        expected = np.average([gain * (own["score"] >= at).to_numpy(), gain], 1, own["w"])
        assert [value, of_all] == pytest.approx(expected)
    text = Page(report_of(result)).text
    assert all(words in text for words in ("Net benefit, where g is b", "Treat all", "Treat none"))
    for _, _, low, high in curve.filter(threshold=0.06)["key", "threshold", "low", "high"].rows():
        # Once in the check's own chart, and once in the curve's figures.
        assert text.count(f"{low:.3f} to {high:.3f}") >= 2


def test_a_published_decision_curve_parts_no_few_people_from_the_rest():
    rows = rare_outcome()
    config = audit({"performance": "net_benefit", "at_least": 0}, threshold=0.06)
    edges = fairpipe.check(config, rows).shared().tables["decision_curve"]["threshold"]
    between = np.histogram(rows["score"], [0, *edges, 1])[0]
    assert len(edges) > 8
    assert all(count == 0 or count >= 5 for count in between)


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


@pytest.mark.usefixtures("prefect_server")
def test_bins_that_were_counted_file_by_file_are_those_of_the_whole(tmp_path):
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(ROWS.sort("score").iter_slices(300)):
        part.write_parquet(tmp_path / "parts" / f"{number}.parquet")
    config = audit(CHECK, groups=["g"], output=str(tmp_path / "out"), withhold_under=0)
    added = fairpipe.audit_flow(config | {"source": str(tmp_path / "parts")})
    direct = fairpipe.publish(fairpipe.check(config, ROWS))
    assert bins_by_g(added.run_dir).equals(bins_by_g(direct))


@pytest.mark.parametrize("early_rows", [0, 40_000], ids=["at once", "late"])
def test_many_groups_cost_the_profile_and_never_the_audit(early_rows, tmp_path):
    rows = scored([str(n) for n in range(1000)], 50_000)
    rows = pl.concat([scored(["0"], early_rows), rows])
    result = fairpipe.check(audit(CHECK, groups=["g"], limits={"max_cells": 5000}), rows)
    assert result.verdicts[0].status == "fail"
    assert [*result.tables] == ["coverage"]
    assert bins_by_g(fairpipe.publish(result, tmp_path)).is_empty()


@pytest.mark.parametrize(
    "keys", [{"profiles": False}, {"columns": {"label": "y", "prediction": "p"}, "threshold": None}]
)
def test_no_bins_are_counted_without_scores_or_when_switched_off(keys, tmp_path):
    result = fairpipe.check(audit(CHECK, **keys), ROWS.with_columns(p=pl.col("score") > 0.5))
    run = fairpipe.publish(result, tmp_path)
    assert [] in [axes for axes, _ in cubes_of(run)]
    assert not bins_of(run)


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


def test_clustered_rows_get_no_interval_that_takes_them_for_independent():
    rows = rare_outcome().with_columns(ward=pl.int_range(pl.len()) % 200)
    columns = {"label": "y", "score": "score", "cluster": "ward"}
    check = {"performance": "net_benefit", "at_least": 0}
    result = fairpipe.check(audit(check, threshold=0.06, columns=columns), rows)
    assert [result.tables[name]["low"].count() for name in ("calibration", "decision_curve")] == [
        0,
        0,
    ]
    assert "no intervals, as the rows come in clusters" in report_of(result)


@pytest.mark.parametrize(("selective_labels", "has_curves"), [({}, False), ("accept", True)])
def test_labels_that_follow_the_decision_give_no_curve(selective_labels, has_curves):
    is_seen = (pl.col("score") >= 0.5) | (pl.int_range(pl.len()) % 7 == 0)
    keys = {"selective_labels": selective_labels} if selective_labels else {}
    config = audit(CHECK, {"formula": "net_benefit >= 0"}, missing="skip", **keys)
    tables = fairpipe.check(config, ROWS.with_columns(y=pl.when(is_seen).then("y"))).tables
    assert ["decision_curve" in tables, "thresholds" in tables] == [has_curves] * 2
