"""What intervals, resampling and the subgroup scan cost."""

from itertools import combinations
from unittest import mock

import numpy as np
import polars as pl
import torch

import fairpipe
from benchmarks.harness import data_folder, race, report, seconds
from fairpipe.statistics import FScore
from fairpipe.statistics.bootstrap import RESAMPLES

f2 = FScore(beta=2.0)
ROLES = {"label": "label", "prediction": "prediction"}


def people(rows: int, columns: dict[str, int]) -> pl.DataFrame:
    """Synthetic rows: a label, a prediction, and text columns with so many values each."""
    rng = np.random.default_rng(0)
    label = rng.random(rows) < 0.4
    frame = pl.DataFrame({"label": label, "prediction": label ^ (rng.random(rows) < 0.25)})
    return frame.cast(pl.Int8).with_columns(
        pl.Series(name, [f"{name}{i}" for i in range(values)]).gather(rng.integers(0, values, rows))
        for name, values in columns.items()
    )


def default_intervals() -> None:
    path = data_folder() / "inference-10m.parquet"
    if not path.exists():
        people(10_000_000, {"race": 6, "sex": 2, "age": 5}).write_parquet(path)
    groups = ["race", "sex", "age", ["race", "sex"]]
    rates = "positive_rate", "recall", "false_positive_rate", "precision", "accuracy"
    checks = [
        {"name": f"{rate} by {by}", "parity": rate, "by": by, "max_gap": 0.05}
        for rate in rates
        for by in groups
    ]
    config = {
        "name": "b",
        "source": str(path),
        "columns": ROLES,
        "groups": groups,
        "checks": checks,
    }

    def without_intervals() -> "fairpipe.Result":
        with mock.patch(
            "fairpipe.metrics.table.shown_intervals",
            lambda cubes, terms: [np.concatenate([cubes.estimate(*t).values for t in terms])] * 2,
        ):
            return fairpipe.check(config)

    assert fairpipe.check(config).verdicts == without_intervals().verdicts
    sure = {**config, "confidence": 0.95}
    bare, default, judged = race(
        without_intervals, lambda: fairpipe.check(config), lambda: fairpipe.check(sure), rounds=15
    )
    for name, time, target in ("default intervals", default, 1.1), ("`confidence`", judged, None):
        detail = f"{time:.3f} s against {bare:.3f} s"
        report(
            f"10M rows with {name}, over no intervals", time / bare, at_most=target, detail=detail
        )


def resampling(rows: int = 100_000, timed: int = 4) -> None:
    from fairlearn.metrics import MetricFrame
    from sklearn.metrics import fbeta_score

    frame = people(rows, {"race": 6})
    config = {
        "name": "b",
        "columns": ROLES,
        "groups": ["race"],
        "statistics": {"f2": "benchmarks.inference:f2"},
        "checks": [{"name": "c", "formula": "f2 > 0"}],
    }

    def fairlearn(**bootstrap: object) -> MetricFrame:
        return MetricFrame(
            metrics=lambda true, said: fbeta_score(true, said, beta=2),
            y_true=frame["label"].to_numpy(),
            y_pred=frame["prediction"].to_numpy(),
            sensitive_features=frame["race"].to_numpy(),
            **bootstrap,
        )

    ours = fairpipe.check(config, frame).statistics_frame.filter(statistic="f2")
    assert ours["ci_low"].is_not_null().all()
    np.testing.assert_allclose(ours["value"][1:], fairlearn().by_group)
    once = seconds(fairlearn)
    few = seconds(lambda: fairlearn(n_boot=timed, ci_quantiles=[0.025, 0.975], random_state=0))
    theirs = once + (few - once) / timed * RESAMPLES
    (whole_audit,) = race(lambda: fairpipe.check(config, frame))
    detail = (
        f"{whole_audit:.3f} s for the whole audit; Fairlearn {theirs:.0f} s, from {timed} timed"
    )
    measure = f"{RESAMPLES:,} resamples of {rows:,} rows, Fairlearn's time over ours"
    report(measure, theirs / whole_audit, at_least=1000, detail=detail)


def scan() -> None:
    names = list("abcdefghijkl")
    text = people(1_000_000, dict.fromkeys(names, 4))
    planted = pl.all_horizontal(pl.col(name) == f"{name}0" for name in "abc")
    text = text.with_columns(prediction=pl.when(planted).then("label").otherwise("prediction"))
    check = {"name": "c", "scan": "accuracy", "over": names, "depth": 3, "max_gap": 0.05}
    config = {"name": "b", "columns": ROLES, "checks": [check]}
    numbers = text.with_columns(pl.col(names).str.slice(1).cast(pl.Int8))
    for kind, frame in ("text", text), ("Int8", numbers):

        def group_bys(frame: pl.DataFrame = frame) -> None:
            for columns in combinations(names, 3):
                frame.group_by(columns).agg(pl.len(), pl.col("prediction").sum())

        def audit(frame: pl.DataFrame = frame, device: str = "cpu") -> "fairpipe.Result":
            return fairpipe.check(config, frame, device=device)

        found = audit().verdicts[0].tables["subgroups"]
        assert found["rows"][0] == text.filter(planted).height
        ours, plain = race(audit, group_bys, rounds=3)
        measure = f"depth-3 scan of 12 {kind} columns and 1M rows, over 220 `group_by`s"
        report(measure, ours / plain, at_most=1, detail=f"{ours:.2f} s against {plain:.2f} s")
    if torch.cuda.is_available():
        (on_gpu,) = race(lambda: audit(device="cuda"))
        report("that scan on CUDA", on_gpu, at_most=1.5, unit=" s")


def main() -> None:
    default_intervals()
    resampling()
    scan()


if __name__ == "__main__":
    main()
