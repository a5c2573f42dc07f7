"""What a repair keeps, whether it holds on new rows, and how long it takes.

The UCI Adult figures need `../shared/data/adult`. The nightly rows are SYNTHETIC.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import fairpipe
from benchmarks import nightly
from benchmarks.harness import data_folder, report

ADULT = Path(__file__).resolve().parents[2] / "shared/data/adult/adult_scored.parquet"
BOUND = 0.05
CONFIG = {
    "name": "adult",
    "columns": {"label": "label", "score": "challenger_score"},
    "threshold": 0.5,
    "checks": [{"name": "parity", "parity": "demographic_parity", "by": "sex", "max_gap": BOUND}],
}
WAYS = {"one cut": None, "cuts by sex": "sex"}


def outcome(rows: pl.DataFrame, said: np.ndarray) -> tuple[float, float]:
    """The accuracy and the gap, from the rows."""
    rates = rows.with_columns(said=said).group_by("sex").agg(pl.col("said").mean())["said"]
    return float(np.mean(said == rows["label"].to_numpy())), rates.max() - rates.min()


def decided(rows: pl.DataFrame, step: dict) -> np.ndarray:
    cut = step["threshold"]
    cut = rows["sex"].replace_strict(cut["at"]) if isinstance(cut, dict) else cut
    return (rows["challenger_score"] >= cut).to_numpy()


def by_fairlearn(rows: pl.DataFrame) -> list[np.ndarray]:
    """Its decisions, in 20 draws of its random rule."""
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.linear_model import LinearRegression

    scores, sex = rows.select("challenger_score").to_numpy(), rows["sex"].to_numpy()
    same = LinearRegression().fit(scores, scores[:, 0])
    rule = ThresholdOptimizer(estimator=same, prefit=True, predict_method="predict", tol=BOUND)
    rule.fit(scores, rows["label"].to_numpy(), sensitive_features=sex)
    return [rule.predict(scores, sensitive_features=sex, random_state=seed) for seed in range(20)]


def on_adult(rows: pl.DataFrame) -> None:
    def show(name: str, accuracy: float, gap: float, least: float | None = None) -> None:
        detail = f"gap {gap:.4f}"
        report(f"Adult's accuracy, {name}", 100 * accuracy, at_least=least, unit="%", detail=detail)

    show("unrepaired", *outcome(rows, decided(rows, CONFIG)))
    for (name, by), least in zip(WAYS.items(), (82.4, 86.2), strict=True):
        show(name, *outcome(rows, decided(rows, fairpipe.repair(CONFIG, rows, by=by).step)), least)
    draws = [outcome(rows, said) for said in by_fairlearn(rows)]
    show("Fairlearn's ThresholdOptimizer", *np.mean(draws, axis=0))


def on_halves(rows: pl.DataFrame, halves: int) -> None:
    """Repair on one half, and judge the other."""
    for name, by in WAYS.items():
        for config in (CONFIG, CONFIG | {"confidence": 0.95}):
            found = []
            for seed in range(halves):
                is_seen = np.random.default_rng(seed).permutation(len(rows)) % 2 == 0
                step, new = (
                    fairpipe.repair(config, rows.filter(is_seen), by=by).step,
                    rows.filter(~is_seen),
                )
                accuracy, gap = outcome(new, decided(new, step)) if step else (np.nan, 1)
                is_sure = "confidence" in config
                passes = (
                    step and is_sure and fairpipe.check(config | {"prepare": [step]}, new).passed
                )
                found.append((gap <= BOUND, bool(passes), accuracy))
            holds, passes, accuracy = np.nanmean(found, axis=0)
            detail = f"{halves} halves; accuracy {accuracy:.4f}"
            detail += f"; the audit with `confidence` passes on {passes:.0%}" * is_sure
            measure = (
                f"Held-out gaps in bounds, {name}, with{'' if is_sure else 'out'} `confidence`"
            )
            report(measure, 100 * holds, at_least=85 if is_sure else None, unit="%", detail=detail)


def cost(name: str, config: dict, by: str | None, rounds: int, **options) -> None:
    """In CPU seconds, taking turns."""

    def seconds(work) -> float:
        start = time.process_time()
        work(config, **options)
        return time.process_time() - start

    repair = partial(fairpipe.repair, by=by)
    if not repair(config, **options).found:
        raise SystemExit(f"{name}: no repair was found, so its time means nothing")
    times = [(seconds(repair), seconds(fairpipe.check)) for _ in range(rounds)]
    ours, audit = map(statistics.median, zip(*times, strict=True))
    detail = f"{ours:.2f} against {audit:.2f} CPU seconds"
    report(f"A repair in audits, {name}", ours / audit, at_most=3, detail=detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halves", type=int, default=100)
    parser.add_argument("--rows-a-day", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if ADULT.exists():
        on_adult(rows := pl.read_parquet(ADULT))
        if options.halves:
            on_halves(rows, options.halves)
        for name, by in WAYS.items():
            cost(f"Adult, {name}", CONFIG | {"source": str(ADULT)}, by, options.rounds)
    else:
        print(f"| Adult | skipped | | | there is no {ADULT} |")
    folder = data_folder() / f"nightly-{options.rows_a_day}"
    if not (folder / "people.parquet").exists():
        nightly.write_rows(folder, options.rows_a_day)
    for case in nightly.cases(folder)[:3]:
        # Of its 20 checks, those that some threshold can pass.
        config = case.config | {"checks": [c | {"min_ratio": 0.7} for c in case.config["checks"]]}
        for by in (None, "race"):
            name = f"{case.name.lower()}, {'cuts by race' if by else 'one cut'}"
            cost(name, config, by, options.rounds, as_of=nightly.AS_OF)


if __name__ == "__main__":
    main()
