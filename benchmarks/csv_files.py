"""What checking and decoding a CSV file costs: time on a clean one, memory on one in UTF-16."""

from pathlib import Path

import numpy as np
import polars as pl

import fairpipe
from benchmarks.harness import data_folder, peak_gigabytes, race, report

ROWS = 10_000_000
UTF16_BYTES = 2_000_000_000
GROUPS = {
    "race": ["Asian", "Black", "Hispanic", "Native American", "Other", "White"],
    "sex": ["Female", "Male"],
    "age": ["<25", "25-34", "35-44", "45-54", "55+"],
}
CONFIG = {
    "name": "csv",
    "columns": {"label": "label", "prediction": "prediction"},
    "groups": [*GROUPS, ["race", "sex"]],
    "checks": [
        {"name": name, "parity": "equalized_odds", "by": name, "max_gap": 0.1} for name in GROUPS
    ],
}


def synthetic(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    columns = {"label": [0, 1], "prediction": [0, 1], **GROUPS}
    return pl.DataFrame(
        pl.Series(name, values).gather(random.integers(0, len(values), rows))
        for name, values in columns.items()
    )


def clean_file() -> Path:
    path = data_folder() / f"clean-{ROWS}.csv"
    if not path.exists():
        synthetic(ROWS).write_csv(partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path


def utf16_file() -> tuple[Path, int]:
    """The file and its number of rows."""
    path, frame = data_folder() / f"utf16-{UTF16_BYTES}.csv", synthetic(1_000_000)
    block = frame.write_csv(include_header=False, line_terminator="\r\n").encode("utf-16-le")
    repeats = -(-UTF16_BYTES // len(block))
    if not path.exists():
        with (partial := path.with_suffix(".partial")).open("wb") as file:
            file.write(f"\ufeff{','.join(frame.columns)}\r\n".encode("utf-16-le"))
            file.writelines([block] * repeats)
        partial.rename(path)
    return path, repeats * len(frame)


def plain_counts(path: Path) -> pl.DataFrame:
    return pl.scan_csv(path).group_by(pl.all()).len().collect()


def audit_all(path: Path, rows: int) -> None:
    assert fairpipe.check(CONFIG, source=path).rows == rows


def main() -> None:
    path = clean_file()
    selected = plain_counts(path).filter(prediction=1).group_by("race").agg(pl.col("len").sum())
    assert dict(selected.iter_rows()) == {
        row["key"][0]: row["numerator"]
        for row in fairpipe.check(CONFIG, source=path).statistics
        if row["statistic"] == "positive_rate" and row["by"] == ["race"]
    }
    ours, plain = race(lambda: audit_all(path, ROWS), lambda: plain_counts(path), rounds=7)
    measure = "Audit of a clean 10M-row CSV, against Polars' scan and group_by"
    report(measure, ours / plain, at_most=1.3, detail=f"{ours:.2f} s against {plain:.2f} s")

    path, rows = utf16_file()
    peak = peak_gigabytes(audit_all, path, rows)
    measure = "Peak memory in an audit of a 2 GB UTF-16 CSV"
    report(measure, peak, at_most=1, unit=" GB", detail=f"{rows:,} rows")


if __name__ == "__main__":
    main()
