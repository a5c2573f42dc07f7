"""The limits of the measures for lending and health cover, and allow for clusters."""

import numpy as np
import polars as pl
import pytest

import fairpipe
from benchmarks.measures import TERMS, Setting, draw, misses, settings
from benchmarks.study import Study
from tests.support.audits import innermost


@pytest.mark.slow
@pytest.mark.parametrize("setting", [Setting(600, weights=True), Setting(600, clusters=30)])
def test_they_miss_no_more_often_than_promised(setting):
    study = Study(populations=50)
    for name, missed, bounded in misses(setting, study.populations):
        assert missed <= study.allowed, name
        assert bounded > 0.5, name


def widths(rows, **roles):
    config = settings(Setting(rows.height), TERMS)
    config["columns"] |= roles
    found = innermost(fairpipe.check(config, rows))
    return (found["high"] - found["low"]).to_numpy()


def test_copies_of_a_row_in_one_cluster_add_no_confidence():
    rows = draw(np.random.default_rng(0), Setting(1500), 1)
    copies = pl.concat([rows] * 4)
    alone = widths(rows)
    assert (widths(copies) < 0.75 * alone).all()
    np.testing.assert_allclose(widths(copies, cluster="cluster"), alone, rtol=0.2)


def test_two_clusters_settle_nothing():
    rows = draw(np.random.default_rng(0), Setting(1500), 1)
    config = settings(Setting(rows.height), TERMS)
    config["columns"]["cluster"] = "region"
    config["checks"] = [each for each in config["checks"] if "region" not in each["formula"]]
    assert {each.status for each in fairpipe.check(config, rows).verdicts} == {"inconclusive"}
