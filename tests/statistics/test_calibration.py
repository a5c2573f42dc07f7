import numpy as np
import pytest

from benchmarks import clustered_audits, sampled_audits
from benchmarks.calibration import FAMILIES, Study, gap_power

SMALL = Study(populations=400, groups=(2, 6), rows=(10, 300), rates=(0.01, 0.5))
SLOW = {"`scan`", "a custom statistic"}


@pytest.mark.parametrize("term", FAMILIES)
@pytest.mark.slow
def test_verdicts_on_the_bound_are_wrong_at_most_as_often_as_promised(term):
    study = Study(400, rows=SMALL.rows, rates=SMALL.rates) if term in SLOW else SMALL
    if term in sampled_audits.FAMILIES:
        study = Study(400, paired_samples=((300, True, "far everywhere"),))
    if term in clustered_audits.FAMILIES:
        study = Study(400, clustered_samples=((60, True, False),))
    wrong = dict(FAMILIES[term](study, np.random.default_rng(0)))
    assert wrong
    assert {setting: rate for setting, rate in wrong.items() if rate > study.allowed} == {}


def test_three_groups_of_400_are_enough_to_show_a_wide_gap():
    passes, fails = gap_power(Study(), [0.3, 0.5, 0.55], 400, 0.1)
    assert passes == 0
    assert fails >= 0.85
