"""`report.html`: one page that needs no script and no network."""

from collections.abc import Sequence

from fairpipe.audit.result import Result
from fairpipe.publishing.formats import has_no_pass_mark
from fairpipe.publishing.report import (
    causes,
    comparison,
    coverage,
    groups,
    hiring,
    provenance,
    risks,
    words,
)
from fairpipe.publishing.report.cards import cards
from fairpipe.publishing.report.pages import render
from fairpipe.publishing.report.selection import Statistics
from fairpipe.store.manifest import Manifest, RunSummary

MOST_WARNINGS = 30


def render_report(result: Result, manifest: Manifest, earlier_runs: Sequence[RunSummary]) -> str:
    """`earlier_runs` come oldest first."""
    statistics = Statistics(result)
    sections = [
        *hiring.sections(result),
        *comparison.sections(result, statistics),
        *comparison.changes(result),
        *causes.sections(result),
        *groups.intersections(statistics),
        *risks.sections(result),
        *coverage.sections(result),
        *groups.figures(statistics),
    ]
    return render(
        "report.html",
        result=result,
        manifest=manifest,
        about={
            words.heading(key): words.prose(text) for key, text in result.plan.config.about.items()
        },
        size=provenance.size(result),
        setting=[*provenance.setting(result), provenance.error_rates(result)],
        cards=[] if has_no_pass_mark(result) else cards(result, [*earlier_runs, manifest]),
        warnings=[words.shortened(text, 1_000) for text in result.warnings[:MOST_WARNINGS]],
        sections=[section for section in sections if section.panels],
        provenance=provenance.panels(manifest),
        config=provenance.config_lines(manifest),
    )
