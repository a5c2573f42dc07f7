import numpy as np
import pytest
import torch
from scipy import stats

from fairpipe.statistics.bootstrap import Resampled, ratio_of_sums
from fairpipe.statistics.estimates import Means, Rates

COUNTS = [(0, 1), (1, 1), (0, 10), (3, 10), (10, 10), (349, 1488), (2, 10**7)]


def floats(*values):
    return torch.tensor(values, dtype=torch.float64)


def counted(pairs):
    hits, totals = floats(*pairs).T
    return Rates.counted(hits, totals - hits)


def means_of(x, w=None):
    x = floats(*x)
    w = torch.ones_like(x) if w is None else floats(*w)
    return Means.from_sums(*((w**a * x**b).sum()[None] for a in (1, 2) for b in range(3)))


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
def test_rates_show_wilson_and_are_judged_by_clopper_pearson(level):
    rates = counted(COUNTS)
    for method, ours in (
        ("wilson", rates.shown(1 - level)),
        ("exact", rates.limits(0.5 - level / 2)),
    ):
        expected = [stats.binomtest(*pair).proportion_ci(level, method) for pair in COUNTS]
        np.testing.assert_allclose(torch.stack(ours).T, expected, rtol=1e-6, atol=1e-11)


def test_a_rate_of_no_rows_shows_no_interval():
    assert all(end.isnan().all() for end in counted([(0, 0)]).shown(0.05))


def test_the_scale_of_sampling_weights_changes_no_interval():
    scaled = Rates(floats(3000), floats(7000), floats(3e6), floats(7e6))
    torch.testing.assert_close(scaled.limits(0.025), counted([(3, 10)]).limits(0.025))
    torch.testing.assert_close(scaled.shown(0.05), counted([(3, 10)]).shown(0.05))


def test_heavy_weights_on_the_rare_outcome_shrink_the_size_that_verdicts_use():
    rates = Rates(floats(5 * 10), floats(950), floats(5 * 100), floats(950))
    assert rates.size.item() == pytest.approx(1000**2 / 1450)
    assert rates.cautious_size.item() < rates.size.item() / 5


def test_a_mean_shows_students_interval_and_is_judged_by_a_wider_one():
    x = np.random.default_rng(0).normal(5, 2, 40)
    means = means_of(x)
    low, high = stats.ttest_1samp(x, 0).confidence_interval(0.95)
    assert [end.item() for end in means.shown(0.05)] == pytest.approx([low, high])
    assert means.limits(0.025).low < low < high < means.limits(0.025).high


@pytest.mark.parametrize("x", [[3.0], [0.1] * 50, [0.0] * 50])
def test_a_mean_without_spread_has_no_interval(x):
    assert means_of(x).shown(0.05).low.isnan()
    assert [end.item() for end in means_of(x).limits(0.025)] == [-np.inf, np.inf]


def test_a_mean_of_few_rows_settles_no_verdict():
    assert means_of([1, 2, 3, 4]).limits(0.025).high == np.inf


def test_f_score_and_error_fraction_have_closed_forms():
    cells = floats([30, 10, 5, 55])  # tp, fn, fp, tn
    f_score = ratio_of_sums(cells, cells, floats(2, 0, 0, 0), floats(2, 1, 1, 0))
    jaccard = np.array(stats.binomtest(30, 45).proportion_ci(0.95, "wilson"))
    np.testing.assert_allclose(torch.cat(f_score.shown(0.05)), 2 * jaccard / (1 + jaccard))
    fraction = ratio_of_sums(cells, cells, floats(0, 1, 0, 0), floats(0, 0, 1, 0))
    share = np.array(stats.binomtest(10, 15).proportion_ci(0.95, "exact"))
    np.testing.assert_allclose(torch.cat(fraction.limits(0.025)), share / (1 - share))


def test_the_bootstrap_agrees_with_clopper_pearson_where_both_apply():
    pairs = [(0, 1), (0, 10), (3, 10), (10, 10), (349, 1488)]
    rates = counted(pairs)
    cells = torch.stack([rates.hits, rates.misses], -1)
    resampled = Resampled(cells, cells, floats(1, 0), floats(1, 1))._resample(0.025, 50_000)
    torch.testing.assert_close(resampled, rates.limits(0.025), atol=0.006, rtol=0)


def test_the_bootstrap_repeats_with_its_seed_and_leaves_the_global_generator_alone():
    cells, state = floats([30, 10, 5, 55]), torch.get_rng_state()
    first, again, other = (
        ratio_of_sums(cells, cells, floats(5, 0, 0, 0), floats(5, 4, 1, 0), seed=seed).shown(0.05)
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert first.low < 150 / 195 < first.high
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_the_bootstrap_agrees_on_cuda():
    cells = floats([300, 100, 50, 550])
    on_cpu, on_cuda = (
        ratio_of_sums(cells, cells, floats(5, 0, 0, 0), floats(5, 4, 1, 0), device=on).shown(0.05)
        for on in ("cpu", "cuda")
    )
    torch.testing.assert_close(on_cpu, on_cuda, atol=0.01, rtol=0)
