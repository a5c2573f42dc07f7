"""A result's tables as Arrow files, and as CSV that is safe to open in a spreadsheet."""

import io
import json
import re
from datetime import UTC, datetime

import polars as pl
import polars.selectors as cs

from fairpipe.audit.result import Result
from fairpipe.store.cubes import arrow_bytes
from fairpipe.store.manifest import TableEntry

# A spreadsheet may skip blanks before it looks for the sign that starts a formula.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"


def table_files(result: Result, run_id: str) -> tuple[list[TableEntry], dict[str, bytes]]:
    """All the files, and which holds each table beyond the three that every run has."""
    frames = {
        "statistics": result.statistics_frame,
        "verdicts": result.verdicts_frame,
        "evidence": result.evidence_frame,
    }
    about = about_run(result.name, run_id, result.as_of)
    frames = {stem: frame.with_columns(**about) for stem, frame in frames.items()}
    further: list[tuple[str | None, str, pl.DataFrame]] = [
        *((None, name, table) for name, table in result.tables.items()),
        *((v.check, name, table) for v in result.verdicts for name, table in v.tables.items()),
    ]
    entries = []
    for check, name, table in further:
        stem = plain = "tables/" + "--".join(_slug(part) for part in (check, name) if part)
        copies = 1
        while stem in frames:
            stem = f"{plain}-{(copies := copies + 1)}"
        frames[stem] = table
        entries.append(TableEntry(check=check, name=name, file=f"{stem}.arrow"))
    files = {}
    for stem, frame in frames.items():
        files[f"{stem}.arrow"] = arrow_bytes(frame)
        files[f"csv/{stem}.csv"] = csv_bytes(frame)
    return entries, files


def about_run(audit: str, run_id: str, as_of: datetime) -> dict[str, pl.Expr]:
    """The columns by which the tables of many runs can be stacked."""
    moment = pl.lit(as_of.astimezone(UTC), pl.Datetime("us", "UTC"))
    return {"audit": pl.lit(audit), "run_id": pl.lit(run_id), "as_of": moment}


def csv_bytes(frame: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run gets an apostrophe. A list is joined with ` | `."""
    flat = pl.DataFrame([_flat(column) for column in frame])
    safe = flat.with_columns(_inert(cs.string()).name.keep())
    headers = pl.DataFrame({"name": frame.columns}, {"name": pl.String}).select(_inert(pl.first()))
    safe.columns = headers.to_series().to_list()
    buffer = io.BytesIO()
    # Without the mark Excel takes UTF-8 for the local code page.
    safe.write_csv(buffer, include_bom=True, quote_style="non_numeric")
    return buffer.getvalue()


def _flat(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List(pl.String):
        return column.list.eval(pl.element().fill_null("(missing)")).list.join(" | ")
    if column.dtype.is_nested():
        texts = [json.dumps(cell, ensure_ascii=False, default=str) for cell in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    return column.cast(pl.String) if isinstance(column.dtype, pl.Categorical | pl.Enum) else column


def _inert(text: pl.Expr) -> pl.Expr:
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    quoted = pl.when(runs).then("'" + text).otherwise(text)
    # Where the list separator is a semicolon, a spreadsheet starts a cell after each one.
    return quoted.str.replace_all(r'([;\t\r\n])([\s"]*[=+\-@])', "${1}'${2}")


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:60] or "table"
