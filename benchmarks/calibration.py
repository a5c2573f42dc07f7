"""How often verdicts are wrong on simulated populations whose true value lies on the bound.

There `t <= b` is true and `t < b` is false, so a verdict is wrong exactly when the interval
misses b: a wrong fail on one side, a wrong pass on the other. Both are counted together.
The intervals come from the functions that verdicts use. Words on the command line choose the rows
of the table.
"""

import sys
from collections.abc import Callable
from itertools import product
from statistics import NormalDist

import numpy as np
import polars as pl
import torch

from benchmarks import clustered_audits, sampled_audits
from benchmarks.study import ALPHA, Results, Study
from fairpipe.statistics.bootstrap import ratio_of_sums
from fairpipe.statistics.conjunctions import Feature, Outcomes
from fairpipe.statistics.estimates import FEWEST_ROWS_FOR_A_MEAN, Limits, Means, Rates
from fairpipe.statistics.paired import Noise, Paired
from fairpipe.statistics.pairwise import disparity_limits
from fairpipe.statistics.subgroups import search_subgroups
from fairpipe.statistics.variation import variation_limits

NEARLY_PERFECT = "`auc` of small or nearly perfect samples"
WEIGHTINGS = ("none", "unrelated", "related")
_WEIGHTS, _SHARES = np.array([1.0, 3.0, 10.0]), np.array([0.6, 0.3, 0.1])


def draw_cells(rng, populations, rows, chances, weighting="none"):
    """Σw and Σw² of each cell, as (populations, groups, cells), given (groups, cells) chances.

    Related weights make the first cell half as likely again among the heaviest rows. The chances
    that the weighted rows stand for stay as given.
    """
    rows = np.broadcast_to(rows, (populations, len(chances)))
    if weighting == "none":
        counts = torch.from_numpy(rng.multinomial(rows, chances)).double()
        return counts, counts
    mass = _WEIGHTS * _SHARES
    tilt = np.array([-0.5 * mass[2] / mass[0], 0, 0.5]) * (weighting == "related")
    first = chances[:, :1] + tilt * np.minimum(chances[:, :1], 1 - chances[:, :1])
    rest = chances[:, None, 1:] * ((1 - first) / (1 - chances[:, :1]))[..., None]
    joint = np.concatenate([first[..., None], rest], -1) * _SHARES[:, None]
    counts = rng.multinomial(rows, joint.reshape(len(chances), -1)).reshape(-1, *joint.shape)
    return tuple(torch.from_numpy((counts * _WEIGHTS[:, None] ** k).sum(-2)) for k in (1, 2))


def draw_rates(rng, populations, rows, rates, weighting="none") -> Rates:
    chances = np.stack([rates, 1 - np.asarray(rates)], -1)
    weights, squares = draw_cells(rng, populations, rows, chances, weighting)
    return Rates(*weights.unbind(-1), *squares.unbind(-1))


def missed(limits: Limits, truth: float) -> float:
    return float(((limits.low > truth + 1e-12) | (limits.high < truth - 1e-12)).double().mean())


def disparity(kind: str, rates: np.ndarray, reference: int | None = None) -> float:
    one, other = (rates[:, None], rates) if reference is None else (rates, rates[reference])
    low, high = np.minimum(one, other), np.maximum(one, other)
    return float((high - low).max() if kind == "gap" else (low / high).min())


def single_rates(study: Study, rng) -> Results:
    for rows, rate, weighting in product(study.rows, study.rates, WEIGHTINGS):
        limits = draw_rates(rng, study.populations, rows, [rate], weighting).limits(ALPHA / 2)
        yield f"{rows} rows, rate {rate}, weights {weighting}", missed(limits, rate)


def disparities(kind: str, reference: int | None = None) -> Callable[[Study, object], Results]:
    def settings(study: Study, rng) -> Results:
        layouts = ("equal", "half higher", "one higher, one group a tenth the size")
        grid = product(study.groups, study.rows, study.rates, WEIGHTINGS, layouts)
        for groups, rows, rate, weighting, layout in grid:
            rates, sizes = np.full(groups, rate), np.full(groups, rows)
            higher = rate + 0.1 if kind == "gap" else rate / 0.8
            if layout == "half higher":
                rates[groups // 2 :] = higher
            elif layout != "equal":
                rates[-1], sizes[0] = higher, max(rows // 10, 10)
            drawn = draw_rates(rng, study.populations, sizes, rates, weighting)
            limits = disparity_limits(kind, drawn, ALPHA, reference)
            setting = f"{groups} groups of {rows}, rate {rate}, {layout}, weights {weighting}"
            yield setting, missed(limits, disparity(kind, rates, reference))

    return settings


def paired_rates(weights: torch.Tensor, squares: torch.Tensor) -> Paired:
    """From Σw and Σw² as (groups, hit or miss now, hit or miss before)."""
    now, before = (Rates(*weights.sum(a).unbind(-1), *squares.sum(a).unbind(-1)) for a in (-1, -2))
    pulls = (torch.stack([w.misses, -w.hits], -1) / w.total[..., None] ** 2 for w in (now, before))
    together = torch.einsum("...ij,...i,...j->...", squares, *pulls)
    return Paired(now, before, Noise(now.variance, before.variance, together))


def changes(kind: str) -> Callable[[Study, object], Results]:
    def settings(study: Study, rng) -> Results:
        grid = product(study.groups[:2], study.rows, study.rates, (0.02, 0.4), WEIGHTINGS[:2])
        for groups, rows, rate, churn, weighting in grid:
            before = rate * np.linspace(1, 1.5, groups)
            lost = before * churn * np.linspace(0.2, 1, groups)
            gained = np.full(groups, rate * churn * 0.3)
            now = before - lost + gained
            chances = np.stack([before - lost, gained, lost, 1 - before - gained], -1)
            cells = draw_cells(rng, study.populations, rows, chances, weighting)
            paired = paired_rates(*(sums.unflatten(-1, (2, 2)) for sums in cells))
            setting = f"{groups} groups of {rows}, rate {rate}, churn {churn}, weights {weighting}"
            if kind == "rate":
                low, high = paired.change_limits(ALPHA)
                yield setting, missed(Limits(low[:, -1], high[:, -1]), now[-1] - before[-1])
            else:
                truth = disparity(kind, now) - disparity(kind, before)
                yield setting, missed(paired.disparity_change_limits(kind, ALPHA), truth)

    return settings


def variations(study: Study, rng) -> Results:
    for categories, rows, moved in product((2, 4, 30), study.rows, (0, 0.1)):
        chances = np.full((2, categories), 1 / categories)
        chances[1] += np.repeat([2 * moved, -2 * moved], categories // 2) / categories
        limits = variation_limits(*draw_cells(rng, study.populations, rows, chances), ALPHA)
        yield f"{categories} categories, {rows} rows a side, tv {moved}", missed(limits, moved)


def means(study: Study, rng) -> Results:
    laws = {
        "normal": (rng.standard_normal, 0.0),
        "exponential": (rng.standard_exponential, 1.0),
        "squared normal": (lambda shape: rng.standard_normal(shape) ** 2, 1.0),
    }
    return _means(laws, study)


def heavy_tails(study: Study, rng) -> Results:
    laws = {
        "lognormal": (lambda shape: rng.lognormal(0, 1, shape), np.exp(0.5)),
        "squared lognormal": (lambda shape: rng.lognormal(0, 2, shape), np.exp(2)),
        "Pareto, index 1.5": (lambda shape: rng.pareto(1.5, shape), 2.0),
        "Student, 3 degrees": (lambda shape: rng.standard_t(3, shape), 0.0),
        "squared Student, 3 degrees": (lambda shape: rng.standard_t(3, shape) ** 2, 3.0),
    }
    return _means(laws, study)


def _means(laws: dict, study: Study) -> Results:
    for (name, (draw, truth)), rows in product(laws.items(), (FEWEST_ROWS_FOR_A_MEAN, *study.rows)):
        x = torch.from_numpy(draw((study.populations, rows)))
        sums = [(x**power).sum(-1) for power in range(4)]
        limits = Means.from_sums(*sums[:3], *sums).limits(ALPHA / 2)
        yield f"{rows} rows, {name}", missed(limits, truth)


def areas(study: Study, rng) -> Results:
    """Up to a model that is nearly perfect, where DeLong's variance is often seen as 0."""
    settings = sampled_audits.DECISIONS
    for rows, shift, rate in product(study.rows[1:3], (0.0, 1.5, 3.5), (0.1, 0.5)):

        def draw(count: int, rows=rows, shift=shift, rate=rate) -> pl.DataFrame:
            outcome, sample = rng.random(count * rows) < rate, np.repeat(np.arange(count), rows)
            score = rng.normal(shift * outcome)
            return pl.DataFrame({"sample": sample, "outcome": outcome, "score": score})

        found = sampled_audits.bounds(draw, study.populations, ["auc"], settings)
        truth = NormalDist().cdf(shift / 2**0.5)
        yield (
            f"{rows} rows, {rate} positive, AUC {truth:.3f}",
            sampled_audits.missed(found, truth)[0],
        )


def periods(study: Study, rng) -> Results:
    """The change in a gap between two windows, which share some of their rows."""
    for groups, rows, rate, shared in product(study.groups[:2], study.rows, study.rates, (0, 0.5)):
        rates, common = rate * np.linspace(1, 1.5, groups), round(rows * shared)
        both = draw_rates(rng, study.populations, common, rates)
        own = (draw_rates(rng, study.populations, rows - common, rates) for _ in range(2))
        now, before = (Rates.counted(x.hits + both.hits, x.misses + both.misses) for x in own)
        paired = Paired(now, before, Noise(now.noise, before.noise, 0 * now.noise))
        setting = f"{groups} groups of {rows}, rate {rate}, {shared:.0%} shared"
        yield setting, missed(paired.disparity_change_limits("gap", ALPHA), 0)


def resampled(study: Study, rng) -> Results:
    # The F2 score, whose cells are true positives, false negatives and false positives.
    top, bottom = torch.tensor([[5.0, 0, 0], [5, 4, 1]], dtype=torch.float64)
    for rows, rate in product(study.rows, study.rates):
        chances = np.array([[rate, (1 - rate) * 0.3, (1 - rate) * 0.7]])
        cells = draw_cells(rng, study.populations, rows, chances)
        limits = ratio_of_sums(*cells, top, bottom).limits(ALPHA / 2)
        truth = (chances @ top.numpy() / (chances @ bottom.numpy())).item()
        yield f"{rows} rows, {rate} of them true positives", missed(limits, truth)


def scan_once(rng, rows: int, columns: int, rates: Callable, max_gap: float):
    codes = torch.from_numpy(rng.integers(0, 4, (columns, rows))).int()
    features = [Feature(column, torch.arange(4), torch.arange(1, 5), 4) for column in codes]
    hits = torch.from_numpy(rng.random(rows)) < rates(codes)
    return search_subgroups(features, Outcomes(hits), depth=3, max_gap=max_gap, alpha=ALPHA)


def scans(study: Study, rng) -> Results:
    for rows, rate in product((300, 10_000), (study.rates[0], study.rates[-1])):
        found = [
            scan_once(rng, rows, 4, lambda _, rate=rate: rate, 0).shown > 0
            for _ in range(study.populations)
        ]
        yield f"{rows} rows, rate {rate}, no subgroup differs", float(np.mean(found))


FAMILIES = {
    "a rate": single_rates,
    "`gap`": disparities("gap"),
    "`ratio`": disparities("ratio"),
    "`gap` against a reference": disparities("gap", 0),
    "`ratio` against a reference": disparities("ratio", 0),
    "paired `change` of a rate": changes("rate"),
    "paired `change` of a `gap`": changes("gap"),
    "paired `change` of a `ratio`": changes("ratio"),
    **sampled_audits.FAMILIES,
    "`tv`": variations,
    "a mean": means,
    "a mean, with heavy tails": heavy_tails,
    NEARLY_PERFECT: areas,
    "`change` from `previous`": periods,
    "a custom statistic": resampled,
    "`scan`": scans,
    **clustered_audits.FAMILIES,
}


WHOLE_AUDITS = {*sampled_audits.FAMILIES, *clustered_audits.FAMILIES, NEARLY_PERFECT}


def gap_power(study: Study, rates: list[float], rows: int, bound: float) -> tuple[float, float]:
    """How often `gap <= bound` passes, and how often it fails."""
    drawn = draw_rates(np.random.default_rng(study.seed), study.populations, rows, rates)
    low, high = disparity_limits("gap", drawn, ALPHA)
    return float((high <= bound).double().mean()), float((low > bound).double().mean())


def scan_power(populations: int, columns: int) -> float:
    """How often a subgroup of 1/64 of 60,000 rows, at rate 0.45 against 0.30, is named first."""
    rng, planted = np.random.default_rng(0), ((0, 0), (1, 0), (2, 0))
    searches = (
        scan_once(rng, 60_000, columns, lambda codes: 0.3 + 0.15 * (codes[:3] == 0).all(0), 0.05)
        for _ in range(populations)
    )
    return float(np.mean([[f.conjunction for f in s.findings[:1]] == [planted] for s in searches]))


def main() -> None:
    print("| Term | Settings | Wrong, on average | Wrong, at worst | | The worst setting |")
    print("|---|---|---|---|---|---|")
    for name, family in FAMILIES.items():
        if not any(word in name for word in sys.argv[1:] or [""]):
            continue
        study = Study(500) if name in WHOLE_AUDITS else Study()
        wrong = dict(family(study, np.random.default_rng(study.seed)))
        worst = max(wrong, key=wrong.__getitem__)
        met = "met" if wrong[worst] <= study.allowed else "MISSED"
        mean = np.mean(list(wrong.values()))
        print(
            f"| {name} | {len(wrong)} | {mean:.1%} | {wrong[worst]:.1%} | {met} | {worst} |",
            flush=True,
        )
    if sys.argv[1:]:
        return
    print("\n| True rates | Rows a group | `gap <= 0.1` passes | fails |\n|---|---|---|---|")
    study = Study()
    for rates, rows in product(([0.3, 0.5, 0.55], [0.3, 0.45], [0.3, 0.3, 0.3]), (100, 400, 2000)):
        passes, fails = gap_power(study, rates, rows, 0.1)
        print(f"| {', '.join(map(str, rates))} | {rows:,} | {passes:.1%} | {fails:.1%} |")
    for columns in (6, 12):
        print(f"\nplanted subgroup named first, {columns} columns: {scan_power(400, columns):.1%}")


if __name__ == "__main__":
    main()
