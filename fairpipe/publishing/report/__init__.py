"""`report.html`: one page that needs nothing else."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from fairpipe.audit.result import Result


def render_report(result: Result, manifest: Mapping[str, Any], earlier_runs: Sequence[Any]) -> str:
    return f'<!doctype html><meta charset="utf-8"><pre>{escape(repr(result))}</pre>'
