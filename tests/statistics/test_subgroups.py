import numpy as np
import pytest
import torch

from fairpipe.statistics.conjunctions import Conjunctions, Feature, Outcomes, count_conjunctions
from fairpipe.statistics.subgroups import search_subgroups


def categories(codes, width):
    return Feature(
        torch.as_tensor(codes).int(), torch.arange(width), torch.arange(width) + 1, width
    )


def planted(rows, rates, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 4, (6, rows))
    hits = torch.from_numpy(rng.random(rows) < rates(codes))
    return [categories(column, 4) for column in codes], hits


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_sums_equal_those_from_filtering_the_rows(depth):
    rng = np.random.default_rng(depth)
    features = [categories(rng.integers(0, width, 300), width) for width in (2, 30, 3)]
    ranges = torch.tensor([[0, 2], [1, 3], [2, 5]]).T
    features.append(Feature(torch.from_numpy(rng.integers(0, 6, 300)).int(), *ranges, 6))
    kinds, weights = torch.from_numpy(rng.integers(0, 2, 300)), torch.from_numpy(rng.random(300))
    conjunctions = Conjunctions(features, depth)
    counts, sums = conjunctions.sums(kinds, 2, [None, weights], None)
    assert counts.shape[-1] == count_conjunctions([2, 30, 3, 3], depth)
    for index in range(counts.shape[-1]):
        hits = conjunctions.members(index) & (kinds == 1)
        assert counts[1, index] == hits.sum()
        assert float(sums[1, index]) == pytest.approx(float(weights[hits].sum()))


def test_two_planted_subgroups_are_found_and_their_near_copies_are_not():
    features, hits = planted(
        100_000, lambda c: 0.3 + 0.3 * (c[:2] == 0).all(0) - 0.2 * (c[3:] == 1).all(0)
    )
    search = search_subgroups(features, Outcomes(hits), depth=3, max_gap=0.02, alpha=0.05)
    assert search.shown > 20
    found = [finding.conjunction for finding in search.findings]
    assert found == [((0, 0), (1, 0)), ((3, 1), (4, 1), (5, 1))]


def test_equal_sampling_weights_change_no_finding():
    features, hits = planted(20_000, lambda c: 0.3 + 0.3 * (c[:2] == 0).all(0))
    plain, weighted = (
        search_subgroups(features, Outcomes(hits, weights), depth=2, max_gap=0.05, alpha=0.05)
        for weights in (None, torch.full((20_000,), 70.3, dtype=torch.float64))
    )
    assert weighted.findings[0].shown_gap == pytest.approx(plain.findings[0].shown_gap)


def test_a_gap_of_the_detectable_size_is_found_about_four_times_in_five():
    def search(gap, seed):
        features, hits = planted(4000, lambda c: 0.3 + gap * ((c[0] == 0) - 0.25), seed)
        return search_subgroups(features[:3], Outcomes(hits), depth=1, max_gap=0.05, alpha=0.05)

    gap = search(0, 0).detectable_gap(1000)
    assert 0.7 < np.mean([search(gap, seed).shown > 0 for seed in range(150)]) < 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_the_search_agrees_on_cuda():
    features, hits = planted(20_000, lambda c: 0.3 + 0.3 * (c[:2] == 0).all(0))
    on_cpu, on_cuda = (
        search_subgroups(
            [feature.to(on) for feature in features],
            Outcomes(hits.to(on)),
            depth=3,
            max_gap=0.05,
            alpha=0.05,
        )
        for on in map(torch.device, ("cpu", "cuda"))
    )
    assert on_cpu.findings == on_cuda.findings
