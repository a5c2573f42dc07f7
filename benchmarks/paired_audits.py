"""The calibration of paired changes, through whole audits.

Samples are drawn from one large synthetic population, whose own value is the truth. They are read
together, as the groups of a `for each`.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

import fairpipe
from benchmarks.study import ALPHA, Results, Study
from fairpipe.audit.plan import make_plan
from fairpipe.audit.stages import aggregate, load
from fairpipe.checks.structure import CubeStructure
from fairpipe.metrics.limits import limits_of
from fairpipe.statel.parser import parse
from fairpipe.statel.scope import Member
from fairpipe.statel.terms import measure_term
from fairpipe.statistics import FScore

f2 = FScore(beta=2.0)
PEOPLE, SAMPLES_AT_ONCE = 50_000, 100
# The share of rows on which the champion differs, and the size of its noise there.
CHAMPIONS = {
    "near everywhere": (1.0, 0.15),
    "far on 2% of rows": (0.02, 2.0),
    "far everywhere": (1.0, 1.0),
}
DECISIONS = {"columns": {"label": "outcome", "score": "score"}, "threshold": 0.5}
REGRESSION = {"task": "regression", "columns": {"label": "amount", "prediction": "score"}}
CHAMPION = [{"use": {"score": "champion"}}]


def population(rng, changed: float, noise: float) -> pl.DataFrame:
    group, stratum = rng.integers(0, 3, PEOPLE), rng.integers(0, 3, PEOPLE)
    stratum = np.where(rng.random(PEOPLE) < 0.3, group, stratum)
    merit = rng.standard_normal(PEOPLE) + 0.8 * (stratum - 1) + 0.2 * (group == 0)
    logit = merit + rng.standard_normal(PEOPLE) * (0.5 + 0.2 * group)
    shift = (rng.random(PEOPLE) < changed) * noise * (rng.standard_normal(PEOPLE) + group / 2)
    return pl.DataFrame(
        {
            "group": group,
            "stratum": stratum,
            "moved": np.where(rng.random(PEOPLE) < 0.2, stratum, group),
            "outcome": merit + rng.standard_normal(PEOPLE) > 0,
            "amount": 1 / (1 + np.exp(-merit)),
            "score": 1 / (1 + np.exp(-logit)),
            "champion": 1 / (1 + np.exp(-logit - shift)),
            "weight": rng.choice([1.0, 3.0, 10.0], PEOPLE, p=[0.6, 0.3, 0.1]),
        }
    )


def config(terms, settings, prefix: str = "") -> dict:
    formulas = [f"{prefix}change({term} from champion) <= 1" for term in terms]
    checks = [{"name": formula, "formula": formula} for formula in formulas]
    return {"name": "study", "profiles": False, "checks": checks, **settings}


def misses(samples, terms, truths, settings) -> Iterator[int]:
    """For each term, the samples whose bounds miss the truth."""
    together = config(terms, settings | {"confidence": 1 - ALPHA}, "for each sample: ")
    plan = make_plan(together, data=samples)
    cubes = aggregate(load(plan)).cubes
    model = CubeStructure(plan.config, cubes, plan.as_of)
    scopes = [(Member(("sample",), key),) for key in model.groups((), ("sample",)).keys]
    for check, truth in zip(config(terms, settings)["checks"], truths, strict=True):
        measures = (measure_term(model, scope, parse(check["formula"]).term) for scope in scopes)
        spans = [limits_of(cubes, each)(ALPHA, 1) for each in measures if each.value is not None]
        yield sum(not low <= truth <= high for low, high in spans)


def family(*terms: str, steps=CHAMPION, **settings) -> Callable[[Study, object], Results]:
    def results(study: Study, rng) -> Results:
        for rows, is_weighted, champion in study.paired_samples:
            people = population(rng, *CHAMPIONS[champion])
            columns = settings["columns"] | ({"weight": "weight"} if is_weighted else {})
            given = settings | {"columns": columns, "transforms": {"champion": steps}}
            truths = [each.value for each in fairpipe.check(config(terms, given), people).verdicts]
            wrong = np.zeros(len(terms))
            for done in range(0, study.populations, SAMPLES_AT_ONCE):
                count = min(SAMPLES_AT_ONCE, study.populations - done)
                drawn = people[rng.integers(0, PEOPLE, count * rows)]
                samples = drawn.with_columns(sample=pl.int_range(pl.len()) // rows)
                wrong += [*misses(samples, terms, truths, given)]
            setting = f"{rows} rows{', weighted' * is_weighted}, champion {champion}"
            for term, count in zip(terms, wrong, strict=True):
                yield f"{term}, {setting}", count / study.populations

    return results


FAMILIES = {
    "paired `change` of a mean, or its disparity": family(
        "mean_error", "mean_squared_error", "ratio(mean_absolute_error by group)", **REGRESSION
    ),
    "paired `change` under soft scores": family(
        "precision", "gap(recall by group)", **DECISIONS | {"threshold": "soft"}
    ),
    "paired `change` of `auc`, or its `gap`": family("auc", "gap(auc by group)", **DECISIONS),
    "paired `change` with `control`": family(
        "gap(precision by group control stratum)", **DECISIONS
    ),
    "paired `change` where rows change group": family(
        "gap(positive_rate by group)",
        steps=[*CHAMPION, {"derive": {"group": "moved"}}],
        **DECISIONS,
    ),
    "paired `change` of `tv`": family("tv(predicted, group == 0, group == 2)", **DECISIONS),
    "paired `change` of another ratio": family(
        "f2",
        "false_negative_false_positive_fraction",
        statistics={"f2": "benchmarks.paired_audits:f2"},
        **DECISIONS,
    ),
}
