"""What Prefect's UI shows of an audit. It renders Markdown, in a table's cells too."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from fairpipe.audit.result import Result
from fairpipe.orchestration.outcomes import Outcome, describe, report_address, state_name
from fairpipe.publishing import formats

_MARKUP = re.compile(r"[\\`*\[~|]|<(?=[^\s=])|&(?=#?\w+;)|(?<![^\W_])_|:(?=//)|(?<=www)\.|^#")


def show_result(result: Result) -> None:
    from fairpipe.publishing.markdown import markdown

    # A key gathers an audit's history in the UI, and a candidate is no part of that.
    key = key_for(result.name) + ("-candidate" if result.plan.is_candidate else "")
    table = [
        {name: as_text(value) if isinstance(value, str) else value for name, value in row.items()}
        for row in _verdict_rows(result)
    ]
    create_table_artifact(table, key=f"{key}-verdicts")
    summary = markdown(result)
    if (report := report_address(result)) is not None:
        summary += f"\n\nReport: {as_text(report)}"
    create_markdown_artifact(summary, key=f"{key}-summary")


def show_digest(heading: str, outcomes: Mapping[str, Outcome], key: str) -> None:
    lines = [f"## {heading}", "", "| Audit | State | Finding | Report |", "|---|---|---|---|"]
    for name, outcome in outcomes.items():
        report = report_address(outcome) if isinstance(outcome, Result) else None
        cells = (name, state_name(outcome), describe(outcome), report or "")
        lines.append(f"| {' | '.join(map(as_text, cells))} |")
    create_markdown_artifact("\n".join(lines), key=key_for(key))


def as_text(text: str) -> str:
    """Escapes only what would be markup, so that ordinary names are stored as they are."""
    return _MARKUP.sub(r"\\\g<0>", formats.visible(text))


def key_for(name: str) -> str:
    """Keys hold only lower-case letters, digits and dashes. Two names never share one."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    if slug == name:
        return slug
    return f"{slug or 'audit'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _verdict_rows(result: Result) -> list[dict[str, Any]]:
    import polars as pl

    value = pl.col("value")
    finite = pl.when(value.is_finite()).then(value)
    return result.verdicts_frame.select(
        "check", "status", finite, "formula", "message", "severity", "waiver"
    ).to_dicts()
