"""The calibration of bounds where rows come in clusters, which are drawn whole."""

from collections.abc import Callable
from datetime import date, timedelta

import numpy as np
import polars as pl

import fairpipe
from benchmarks import sampled_audits
from benchmarks.sampled_audits import CHAMPION, DECISIONS, F2, REGRESSION, SOFT
from benchmarks.study import Results, Study

CLUSTERS, ROWS_EACH = 4000, 15
TRANSFORMS = {"champion": CHAMPION, "typical": [{"filter": "amount < 0.9"}]}


def population(rng, is_uneven: bool, is_nested: bool, clusters: int = CLUSTERS) -> pl.DataFrame:
    """Half of the variance is the cluster's. Where it has both groups, it favours one of them."""
    sizes = np.ceil(ROWS_EACH * rng.lognormal(-0.5 * is_uneven, 1.0 * is_uneven, clusters))
    cluster = np.repeat(np.arange(clusters), sizes.astype(int))

    def shared() -> np.ndarray:
        return rng.standard_normal(clusters)[cluster]

    def own() -> np.ndarray:
        return rng.standard_normal(len(cluster))

    group, stratum = ((shared if is_nested else own)() > 0).astype(int), (own() > 0).astype(int)
    merit = 0.7 * (shared() + own()) + 0.5 * stratum
    logit = merit + 0.7 * own() + shared() * (2 * group - 1) + 0.5 * group - 0.5
    differs = (shared() > 1.6) * 2 + 0.2 * own()
    return pl.DataFrame(
        {
            "cluster": cluster,
            "group": group,
            "stratum": stratum,
            "outcome": merit + 0.7 * (shared() + own()) > 0,
            "rare": shared() + 0.3 * own() > 2.2,
            "amount": 1 / (1 + np.exp(-merit)),
            "loss": np.exp(shared() + own()),
            "score": 1 / (1 + np.exp(-logit)),
            "champion": 1 / (1 + np.exp(-logit - differs)),
        }
    )


def clusters_of(rng, people: pl.DataFrame, clusters: int) -> Callable[[int], pl.DataFrame]:
    def draw(count: int) -> pl.DataFrame:
        drawn = pl.DataFrame({"cluster": rng.integers(0, CLUSTERS, count * clusters)})
        rows = drawn.with_row_index("id").join(people, "cluster", maintain_order="left_right")
        return rows.with_columns(sample=pl.col("id") // clusters)

    return draw


def family(*terms: str, **settings) -> Callable[[Study, object], Results]:
    def results(study: Study, rng) -> Results:
        for clusters, is_uneven, is_nested in study.clustered_samples:
            people, plain = population(rng, is_uneven, is_nested), {"transforms": TRANSFORMS}
            plain |= settings
            given = plain | {"columns": settings["columns"] | {"cluster": "id"}}
            draw = clusters_of(rng, people, clusters)
            found = sampled_audits.bounds(draw, study.populations, terms, given)
            wrong = sampled_audits.missed(found, sampled_audits.truths(people, terms, plain))
            setting = f"{clusters} clusters{', uneven' * is_uneven}{', nested' * is_nested}"
            yield from ((f"{t}, {setting}", each) for t, each in zip(terms, wrong, strict=True))

    return results


def false_findings(check: dict, days: int) -> Callable[[Study, object], Results]:
    """Whole audits of groups that are alike, a tenth as many as there are populations."""

    def results(study: Study, rng) -> Results:
        first, audits = date(2026, 1, 1), study.populations // 10
        config = {"name": "study", "profiles": False, "time": "day", "output": "unused"}
        config |= {"columns": {"prediction": "said", "cluster": "cluster"}, "checks": [check]}
        for clusters, *_ in study.clustered_samples[::3]:
            wrong = 0
            for _ in range(audits):
                cluster = rng.integers(0, clusters, 100 * days)
                traits = {name: rng.integers(0, 2, clusters)[cluster] for name in "abc"}
                said = rng.random(len(cluster)) < rng.beta(1, 1, clusters)[cluster]
                day = pl.lit(first) + pl.duration(days=pl.int_range(pl.len()) // 100)
                rows = pl.DataFrame({"cluster": cluster, "said": said, **traits})
                as_of = str(first + timedelta(days))
                result = fairpipe.check(config, rows.with_columns(day=day), as_of=as_of)
                wrong += result.verdicts[0].status == "fail"
            yield f"{clusters} clusters, {100 * days:,} rows", wrong / audits

    return results


FAMILIES = {
    "clusters: a rate, its `gap` or `ratio`": family(
        "recall", "P(rare)", "gap(positive_rate by group)", "ratio(recall by group)", **DECISIONS
    ),
    "clusters: a mean, heavy tails too": family(
        "mean_absolute_error", "mean(loss)", "gap(mean_error by group)", **REGRESSION
    ),
    "clusters: soft scores": family("precision", "gap(positive_rate by group)", **SOFT),
    "clusters: `auc`, `calibration_error`, `tv`": family(
        "auc",
        "gap(auc by group)",
        "calibration_error",
        "tv(predicted, group == 0, group == 1)",
        **DECISIONS,
    ),
    "clusters: `control`, a custom statistic": family(
        "gap(positive_rate by group control stratum)", "f2", statistics=F2, **DECISIONS
    ),
    "clusters: paired `change`": family(
        "change(positive_rate from champion)",
        "change(gap(positive_rate by group) from champion)",
        "change(accuracy from typical)",
        **DECISIONS,
    ),
    "clusters: `scan`": false_findings(
        {"name": "scan", "scan": "positive_rate", "over": [*"abc"], "max_gap": 0}, 30
    ),
    "clusters: a monitor's year": false_findings(
        {"name": "watch", "monitor": "positive_rate", "by": "a", "max_gap": 0}, 365
    ),
}
