"""How often the limits of the measures for lending and health miss the population's value.

Many samples go through one audit, told apart by a column. The population's value is that of a far
larger sample. `python -m benchmarks.measures [SAMPLES]` prints a row for each measure and setting.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.study import ALPHA, Study
from fairpipe.audit.plan import make_plan
from fairpipe.audit.stages import aggregate, load
from fairpipe.checks.structure import CubeStructure
from fairpipe.metrics.limits import limits_of
from fairpipe.statel.parser import parse
from fairpipe.statel.scope import Member
from fairpipe.statel.terms import measure_term

TERMS = {
    **{name: name for name in ("mean_score", "brier_score", "oe_ratio", "net_benefit")},
    **{name: name for name in ("calibration_slope", "calibration_intercept")},
    "smd": "smd(mean_score by g below 'b')",
    "adjust, share": "gap(base_rate by g below 'b' adjust (x, region))",
    "adjust, ratio": "ratio(base_rate by g below 'b' adjust (x, region))",
    "adjust, mean": "gap(mean_score by g below 'b' adjust x)",
    "weighted": "gap(base_rate by race below 'b')",
    "linear": "gap(base_rate by race below 'b')",
}


@dataclass(frozen=True)
class Setting:
    rows: int
    centre: float = -1.0
    """Of the log odds: about 30% of the outcomes are positive, and at -4 about 3%."""
    weights: bool = False
    clusters: int = 0


SETTINGS = (
    Setting(200),
    Setting(2000),
    Setting(500, centre=-4),
    Setting(1000, weights=True),
    Setting(1000, clusters=10),
    Setting(1000, clusters=50),
)


def draw(random, setting, samples):
    """A fifth are of group a. The scores are too extreme, and no regression here is the truth."""
    size = setting.rows * samples
    place = np.arange(size)
    cluster = place * setting.clusters // setting.rows if setting.clusters else place

    def shared(spread):
        return random.normal(0, spread, size)[cluster] if setting.clusters else 0

    chance = random.beta(0.3, 1.2, size)
    is_a, region = random.random(size) < chance, random.integers(0, 2, size)
    x = random.normal(0, 1, size) - 0.4 * is_a + shared(0.3)
    weight = random.choice([1, 3, 10], size, p=[0.6, 0.3, 0.1]) if setting.weights else 1
    line = setting.centre + x + 0.3 * region
    true = setting.centre + 0.8 * (line - setting.centre) + 0.1 * x**2 + 0.04 * weight
    columns = {
        "sample": place // setting.rows,
        "cluster": cluster,
        "g": pl.Series(["b", "a"]).gather(is_a.astype(int)),
        "p_a": chance,
        "p_b": 1 - chance,
        "x": x,
        "region": region,
        "weight": weight,
        "risk": expit(line + shared(0.2)),
        "y": random.random(size) < expit(true + shared(0.5) + (shared(0.5) - 0.3) * is_a),
    }
    return pl.DataFrame(columns)


def settings(setting, terms):
    roles = {"weight": "weight"} if setting.weights else {}
    roles |= {"cluster": "cluster"} if setting.clusters else {}
    return {
        "name": "study",
        "columns": {"label": "y", "score": "risk", **roles},
        "threshold": float(expit(setting.centre + 0.5)),
        "probabilities": {"race": {"a": "p_a", "b": "p_b"}},
        "confidence": 1 - ALPHA,
        "checks": [{"name": n, "formula": f"for each sample: {TERMS[n]} >= 0"} for n in terms],
    }


def measured(rows, setting, terms):
    """For each term, the cubes, and its measure in each sample."""
    plan = make_plan(settings(setting, terms), data=rows)
    cubes = aggregate(load(plan)).cubes
    structure = CubeStructure(plan.config, cubes, plan.as_of)
    scopes = [(Member(("sample",), key),) for key in structure.groups((), ("sample",)).keys]
    for name in terms:
        own = replace(structure, estimator="linear") if name == "linear" else structure
        term = parse(f"{TERMS[name]} >= 0").term
        yield name, cubes, [measure_term(own, scope, term) for scope in scopes]


def misses(setting, samples, terms=tuple(TERMS), seed=0):
    """For each term: the share of samples whose limits miss, and the share that has limits."""
    random, times = np.random.default_rng(seed), max(300, 300_000 // setting.rows)
    everybody = draw(random, setting, times).with_columns(sample=0)
    alone = replace(setting, clusters=0)
    truth = {name: each[0].value for name, _, each in measured(everybody, alone, terms)}
    spans = {name: [] for name in terms}
    for start in range(0, samples, 50):
        rows = draw(random, setting, min(50, samples - start))
        for name, cubes, measures in measured(rows, setting, terms):
            spans[name] += [limits_of(cubes, m)(ALPHA, 1) for m in measures if m.value is not None]
    for name in terms:
        low, high = np.array(spans[name], float).reshape(-1, 2).T
        missed = (low > truth[name]) | (high < truth[name])
        yield name, missed.sum() / samples, np.isfinite(high - low).sum() / samples


if __name__ == "__main__":
    study = Study(populations=int(sys.argv[1]) if sys.argv[1:] else 1000)
    print("| Setting | Measure | Missed | With limits |\n|---|---|---|---|")
    worst = 0.0
    for setting in SETTINGS:
        for name, missed, bounded in misses(setting, study.populations):
            print(f"| {setting} | {name} | {missed:.1%} | {bounded:.0%} |", flush=True)
            worst = max(worst, missed)
    sys.exit(worst > study.allowed)
