"""The calibration of bounds, through whole audits.

Samples are drawn from one large synthetic population, whose own value is the truth. They are read
together, as the groups of a `for each`.
"""

from collections.abc import Callable
from itertools import product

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
PEOPLE, SAMPLES_AT_ONCE = 50_000, 50
# The share of rows on which the champion differs, and the size of its noise there.
CHAMPIONS = {
    "near everywhere": (1.0, 0.15),
    "far on 2% of rows": (0.02, 2.0),
    "far everywhere": (1.0, 1.0),
}
DECISIONS = {"columns": {"label": "outcome", "score": "score"}, "threshold": 0.5}
REGRESSION = {"task": "regression", "columns": {"label": "amount", "prediction": "score"}}
SOFT = DECISIONS | {"threshold": "soft"}
CHAMPION = [{"use": {"score": "champion"}}]
F2 = {"f2": "benchmarks.sampled_audits:f2"}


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
            "calibrated": rng.random(PEOPLE) < 1 / (1 + np.exp(-logit)),
            "weight": rng.choice([1.0, 3.0, 10.0], PEOPLE, p=[0.6, 0.3, 0.1]),
        }
    )


def config(terms, settings, prefix: str = "") -> dict:
    checks = [{"name": term, "formula": f"{prefix}{term} <= 1"} for term in terms]
    return {"name": "study", "profiles": False, "checks": checks, **settings}


def truths(people, terms, settings) -> np.ndarray:
    return np.array(
        [each.value for each in fairpipe.check(config(terms, settings), people).verdicts]
    )


def bounds(draw: Callable[[int], pl.DataFrame], samples: int, terms, settings) -> np.ndarray:
    """(value, low, high; terms; samples), NaN where undefined. `draw` gives so many samples."""
    together = config(terms, settings | {"confidence": 1 - ALPHA}, "for each sample: ")
    found = np.full((3, len(terms), samples), np.nan)
    for done in range(0, samples, SAMPLES_AT_ONCE):
        plan = make_plan(together, data=draw(min(SAMPLES_AT_ONCE, samples - done)))
        cubes = aggregate(load(plan)).cubes
        model = CubeStructure(plan.config, cubes, plan.as_of)
        keys = model.groups((), ("sample",)).keys
        for (place, term), (sample, key) in product(enumerate(terms), enumerate(keys, done)):
            scope = (Member(("sample",), key),)
            measure = measure_term(model, scope, parse(f"{term} <= 1").term)
            if measure.value is not None:
                found[:, place, sample] = measure.value, *limits_of(cubes, measure)(ALPHA, 1)
    return found


def missed(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return ((truth < found[1].T) | (truth > found[2].T)).mean(0)


def rows_of(rng, people: pl.DataFrame, rows: int) -> Callable[[int], pl.DataFrame]:
    def draw(count: int) -> pl.DataFrame:
        drawn = people[rng.integers(0, people.height, count * rows)]
        return drawn.with_columns(sample=pl.int_range(pl.len()) // rows)

    return draw


def family(*terms: str, steps=CHAMPION, **settings) -> Callable[[Study, object], Results]:
    def results(study: Study, rng) -> Results:
        for rows, is_weighted, champion in study.paired_samples:
            people = population(rng, *CHAMPIONS[champion])
            columns = settings["columns"] | ({"weight": "weight"} if is_weighted else {})
            given = settings | {"columns": columns, "transforms": {"champion": steps}}
            found = bounds(rows_of(rng, people, rows), study.populations, terms, given)
            setting = f"{rows} rows{', weighted' * is_weighted}, champion {champion}"
            for term, wrong in zip(terms, missed(found, truths(people, terms, given)), strict=True):
                yield f"{term}, {setting}", wrong

    return results


def changes(*terms: str, **settings) -> Callable[[Study, object], Results]:
    return family(*(f"change({term} from champion)" for term in terms), **settings)


FAMILIES = {
    "paired `change` of a mean, or its disparity": changes(
        "mean_error", "mean_squared_error", "ratio(mean_absolute_error by group)", **REGRESSION
    ),
    "paired `change` under soft scores": changes("precision", "gap(recall by group)", **SOFT),
    "paired `change` of `auc`, or its `gap`": changes("auc", "gap(auc by group)", **DECISIONS),
    "paired `change` with `control`": changes(
        "gap(precision by group control stratum)", **DECISIONS
    ),
    "paired `change` where rows change group": changes(
        "gap(positive_rate by group)",
        steps=[*CHAMPION, {"derive": {"group": "moved"}}],
        **DECISIONS,
    ),
    "paired `change` from a filter": changes(
        "accuracy", "ratio(recall by group)", steps=[{"filter": "amount < 0.93"}], **DECISIONS
    ),
    "paired `change` of `tv`": changes("tv(predicted, group == 0, group == 2)", **DECISIONS),
    "paired `change` of another ratio": changes(
        "f2", "false_negative_false_positive_fraction", statistics=F2, **DECISIONS
    ),
    "soft scores": family("positive_rate", "precision", "ratio(recall by group)", **SOFT),
    "`auc`, or its `gap`": family("auc", "gap(auc by group)", **DECISIONS),
    "`gap` and `ratio` with `control`": family(
        "gap(positive_rate by group control stratum)",
        "ratio(recall by group control stratum)",
        **DECISIONS,
    ),
    "a mean with `control`": family("gap(mean_prediction by group control stratum)", **REGRESSION),
    "`calibration_error`": family("calibration_error", **DECISIONS),
    "`calibration_error` of calibrated scores": family(
        "calibration_error", columns={"label": "calibrated", "score": "score"}, threshold=0.5
    ),
}
