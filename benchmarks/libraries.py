"""Against other fairness libraries. They get the rows in memory; fairpipe reads its file."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pyarrow.parquet as pq
from aequitas.bias import Bias
from aequitas.group import Group
from fairlearn import metrics
from sklearn.metrics import accuracy_score, precision_score

from benchmarks import workload
from benchmarks.harness import race, report, seconds
from benchmarks.workload import GROUPINGS, VALUES, agree, audit, false_positive_rates


def against_aequitas() -> None:
    path = workload.parquet_file("predictions", 10_000_000)
    settings = workload.config(path)
    table = pd.read_parquet(path).rename(columns={"label": "label_value", "prediction": "score"})
    table["race_sex"] = table["race"] + " " + table["sex"]

    def theirs() -> pd.DataFrame:
        crosstab, _ = Group().get_crosstabs(table, attr_cols=[*VALUES, "race_sex"])
        return Bias().get_disparity_major_group(crosstab, original_df=table)

    found = theirs().query("attribute_name == 'race'")
    rates = dict(zip(found["attribute_value"], found["fpr"], strict=True))
    agree(false_positive_rates(audit(settings), "race"), rates)
    ours, peer = race(lambda: audit(settings), theirs, rounds=3)
    detail = f"{ours:.2f} s against {peer:.1f} s"
    report("10M rows, speed-up over Aequitas", peer / ours, at_least=50, detail=detail)
    where_the_time_goes(path, ours)


def where_the_time_goes(path, whole: float) -> None:
    footer, threads = pq.read_metadata(path), pl.thread_pool_size()

    def decode(first: int) -> None:
        file = pq.ParquetFile(path, metadata=footer, read_dictionary=VALUES, pre_buffer=False)
        for group in range(first, footer.num_row_groups, threads):
            file.read_row_group(group, use_threads=False)

    few = workload.config(workload.parquet_file("predictions", 20_000))
    with ThreadPoolExecutor(threads) as pool:
        floor, fixed = race(lambda: [*pool.map(decode, range(threads))], lambda: audit(few))
    for part, time in ("decoding alone", floor), ("the same audit of 20,000 rows", fixed):
        report(f"of that audit's time, {part}", time / whole, detail=f"{time:.2f} s")


def against_fairlearn() -> None:
    path = workload.parquet_file("predictions", 1_000_000)
    settings, table = workload.config(path), pd.read_parquet(path)
    rates = {
        "positive_rate": metrics.selection_rate,
        "recall": metrics.true_positive_rate,
        "false_positive_rate": metrics.false_positive_rate,
        "precision": precision_score,
        "accuracy": accuracy_score,
    }
    frames = []

    def theirs() -> None:
        """One frame a grouping, which gives all five statistics and their gaps."""
        for by in GROUPINGS:
            frame = metrics.MetricFrame(
                metrics=rates,
                y_true=table["label"],
                y_pred=table["prediction"],
                sensitive_features=table[by],
            )
            frames.append((frame, frame.difference()))

    peer = seconds(theirs)
    found = frames[0][0].by_group["false_positive_rate"].to_dict()
    agree(false_positive_rates(audit(settings), "race"), found)
    (ours,) = race(lambda: audit(settings))
    detail = f"{ours:.3f} s against {peer:.1f} s"
    report("1M rows, speed-up over Fairlearn", peer / ours, at_least=300, detail=detail)


def main() -> None:
    against_aequitas()
    against_fairlearn()


if __name__ == "__main__":
    main()
