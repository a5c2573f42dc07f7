"""The index pages: one over all audits, and one for each audit over its runs."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from fairpipe.base.notices import notice
from fairpipe.base.wording import counted, some
from fairpipe.publishing.report import words
from fairpipe.publishing.report.pages import badge, moment, render
from fairpipe.publishing.report.parts import Cell, Panel, Table, number
from fairpipe.publishing.report.trend import strip
from fairpipe.store import Store
from fairpipe.store.manifest import RunSummary

INDEX = "index.html"
RUNS_IN_A_STRIP = 14
RUNS_UNFOLDED = 60
_OUR_HEAD = re.compile(
    rb"<!doctype html>.{,400}<title>[^<]* \xc2\xb7 fairpipe</title>\s<style>", re.DOTALL
)


def write_index(store: Store) -> None:
    """Links are relative and name their files, so any static host or a disk can serve them."""
    audits = {name: store.runs(name) for name in store.audits()}
    pages = {f"{name}/{INDEX}": _audit_page(name, runs) for name, runs in audits.items()}
    for path, page in {**pages, INDEX: _front_page(audits)}.items():
        present, content = store.read(path), page.encode()
        if present is not None and not _OUR_HEAD.match(present):
            notice("not_ours", file=store.address(path)).log()
        elif present != content:
            store.write(path, content)


def _front_page(audits: dict[str, list[RunSummary]]) -> str:
    rows, passing, unjudged = [], 0, 0
    own = {name: [run for run in runs if run.is_history] for name, runs in audits.items()}
    for name in sorted(audits, key=lambda name: bool(own[name]) and own[name][-1].passed):
        folder, runs = f"./{quote(name, safe='')}/", own[name]
        latest = [Cell("Only candidates or future runs"), Cell("–"), Cell("–")]
        if runs:
            latest = [_outcome(runs[-1]), _as_of(runs[-1], folder), _unmet(runs[-1])]
            passing += runs[-1].passed and not runs[-1].has_no_pass_mark
            unjudged += runs[-1].has_no_pass_mark
        count = Cell(counted(len(audits[name]), "run"), "whole", folder + INDEX)
        rows.append([Cell(name), *latest, _strip(runs, folder), count])
    columns = ["Audit", "Latest", "Report", "Checks not met", "Recent runs, newest last", "All"]
    lead = f"{passing:,} of {counted(len(audits), 'audit')} passed in the latest run."
    if unjudged:
        lead += f" {counted(unjudged, 'audit')} had no pass mark."
    panels = [Panel("", table=Table(columns, rows))]
    return render(INDEX, title="Audits", lead=lead, up="", panels=panels)


def _audit_page(name: str, runs: Sequence[RunSummary]) -> str:
    newest_first = runs[::-1]
    panels = [Panel("", table=_runs(newest_first[:RUNS_UNFOLDED]))]
    years: dict[int, list[RunSummary]] = {}
    for run in newest_first[RUNS_UNFOLDED:]:
        years.setdefault(run.as_of.year, []).append(run)
    panels += [
        Panel(f"{counted(len(older), 'earlier run')} in {year}", table=_runs(older), is_folded=True)
        for year, older in years.items()
    ]
    lead = f"{counted(len(runs), 'run')}, newest first."
    if any(run.is_candidate for run in runs):
        lead += " A candidate is a trial of other rows or another model."
    return render(INDEX, title=name, lead=lead, up=f"../{INDEX}", panels=panels)


def _runs(runs: Sequence[RunSummary]) -> Table:
    has_labels = any(run.label for run in runs)
    rows = [
        [
            _as_of(run, "./"),
            _outcome(run),
            _unmet(run),
            number(f"{run.rows:,}"),
            Cell("audit" if run.is_history else "candidate" if run.is_candidate else "future"),
            *[Cell(run.label or "–")] * has_labels,
        ]
        for run in runs
    ]
    return Table(
        ["As of", "Outcome", "Checks not met", "Rows", "Kind", *["Model"] * has_labels], rows
    )


def _outcome(run: RunSummary) -> Cell:
    if run.has_no_pass_mark:
        return Cell("No pass mark")
    return Cell(badge("pass", "Passed") if run.passed else badge("fail", "Not passed"))


def _as_of(run: RunSummary, folder: str) -> Cell:
    return Cell(moment(run.as_of), "whole", _report(run, folder))


def _unmet(run: RunSummary) -> Cell:
    unmet = (each for each in run.verdicts if each.status != "pass")
    names = [words.shortened(each.check, 60) + " (waived)" * each.waived for each in unmet]
    return Cell(some(names, most=3) or "–")


def _strip(runs: Sequence[RunSummary], folder: str) -> Cell:
    recent = runs[-RUNS_IN_A_STRIP:]
    signs = strip((run, "pass" if run.passed else "fail", _report(run, folder)) for run in recent)
    return Cell(signs, "strip")


def _report(run: RunSummary, folder: str) -> str:
    return f"{folder}{run.run_id}/report.html"
