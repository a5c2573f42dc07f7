"""Intervals can be drawn again on any machine, and `verify` knows when they cannot."""

import json
import shutil

import pytest
import torch

import fairpipe
from tests.support.publishing import (
    PARITY,
    ROWS,
    manifest_of,
    plus_one,
    rewrite,
    settings,
    table_of,
    verified,
)

OWN_CODE = """
from fairpipe.statistics import LinearFractionalStatistic

class Cost(LinearFractionalStatistic):
    def num_intercept(self, label): return 0.3 * label
    def num_slope(self, label): return 1 - 1.4 * label
    def denom_intercept(self, label): return 1.0
    def denom_slope(self, label): return 0.0
"""
SURE = {"name": "sure", "formula": "gap(cost by g) <= 0.3", "confidence": 0.9}


def resampled_run(folder, device):
    (folder / "costs.py").write_text(OWN_CODE)
    config = settings(PARITY, SURE, statistics={"cost": "costs:Cost"})
    (folder / "audit.json").write_text(json.dumps(config))
    return fairpipe.publish(fairpipe.check(folder / "audit.json", ROWS, device=device), folder)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return resampled_run(tmp_path_factory.mktemp("out"), "cpu")


@pytest.fixture
def run(published, tmp_path):
    return shutil.copytree(published, tmp_path / "copy")


def without_methods(run):
    manifest = manifest_of(run)
    del manifest["methods_version"]
    (run / "manifest.json").write_text(json.dumps(manifest))


def alter(run, name, column):
    table = table_of(run, name)
    rewrite(run, name, plus_one(table, column, table[column].is_not_null().arg_true()[-1]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_a_bootstrap_made_on_cuda_is_replayed_on_a_cpu(tmp_path, monkeypatch):
    run = resampled_run(tmp_path, "cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert verified(run)["differences"] == []


def test_a_run_names_its_methods_and_its_bootstrap_is_replayed(run):
    assert (manifest_of(run)["format_version"], manifest_of(run)["methods_version"]) == (1, 2)
    found = verified(run)
    assert (found["differences"], "check 'sure'" in found["confirmed"]) == ([], True)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("statistics.arrow", "ci_low"),
        ("evidence.arrow", "high"),
        ("tables/parity--significance.arrow", "fisher_p"),
    ],
)
def test_intervals_of_older_methods_are_listed_as_not_recomputed(run, name, column):
    alter(run, name, column)
    assert column in str(verified(run)["differences"])
    without_methods(run)
    found = verified(run)
    assert found["differences"] == []
    assert {"check 'parity'", "the values of check 'sure'"} < set(found["confirmed"])
    assert "the intervals and p-values, and with them the status of 'sure'" in "".join(
        found["not_recomputed"]
    )


@pytest.mark.parametrize(
    "name", ["statistics.arrow", "evidence.arrow", "tables/parity--significance.arrow"]
)
def test_values_are_recomputed_whatever_the_methods(run, name):
    without_methods(run)
    alter(run, name, "value")
    assert "value is" in str(verified(run)["differences"])
