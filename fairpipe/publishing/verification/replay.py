"""Working out a run's statistics, verdicts, evidence and tables again from its cubes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import polars as pl
import polars.selectors as cs

import fairpipe
from fairpipe.audit.archive import Run
from fairpipe.audit.archive.manifest import METHODS_VERSION
from fairpipe.audit.checks.base import Check
from fairpipe.audit.checks.monitor import MonitorCheck
from fairpipe.audit.model import Model
from fairpipe.audit.nightly.context import context_tables
from fairpipe.audit.nightly.judging import judged
from fairpipe.audit.nightly.monitoring import ledger_need
from fairpipe.audit.planning.planner import Planner
from fairpipe.audit.profiles import profile_tables
from fairpipe.audit.results import verdict as verdicts
from fairpipe.audit.results.evidence_table import evidence_table
from fairpipe.audit.results.statistics_table import statistics_table
from fairpipe.audit.results.withholding import WITHHELD, large_groups
from fairpipe.data.cube import Need
from fairpipe.publishing.gx.suite import TABLE, values_of
from fairpipe.publishing.verification.findings import Verification, WithheldError, difference
from fairpipe.publishing.verification.margins import contradictions
from fairpipe.statel.scope import scope_id
from fairpipe.wording import some

_WORDING = ("message", "witness", "reason")
_INFERRED = cs.matches(r"(^|_)(low|high|p|p_corrected)$")
"""The columns of intervals and p-values."""


def compare(run: Run, found: Verification) -> None:
    replay = None
    with found.about("the cubes and each other") as problems:
        replay = _Replay(run, run.model())
        problems += replay.cubes()
    if replay is None:
        return
    with found.about("the statistics") as problems:
        problems += replay.statistics()
    for check in replay.model.config.checks:
        part = "the values of " if replay.is_unsettled(check) else ""
        with found.about(f"{part}check {check.name!r}") as problems:
            problems += replay.check(check)
    with found.about("the list of checks") as problems:
        problems += replay.names()
    for guard in replay.guards:
        found.not_recomputed.append(f"guard {guard.name!r}: it rests on the source's history")
    if any(table.check is None for table in run.manifest.tables):
        with found.about("the tables about the whole audit") as problems:
            problems += replay.profiles()
    if others := [table.file for table in run.manifest.tables if table.file not in replay.compared]:
        found.not_recomputed.append(f"the tables {some(others)}")
    if replay.has_other_methods:
        subject = "the intervals and p-values"
        if names := [repr(c.name) for c in replay.model.config.checks if replay.is_unsettled(c)]:
            subject += f", and with them the status of {some(names)}"
        found.not_recomputed.append(
            f"{subject}: they were made with version {run.manifest.methods_version} of the "
            f"methods, and this fairpipe has version {METHODS_VERSION}"
        )
    if replay.passed_over:
        found.not_recomputed.append(f"the wording of messages: {replay.passed_over}")


class _Cubes(dict[str, pl.DataFrame]):
    """Asking for a withheld cube raises, where the audit might quietly do without it."""

    def __init__(self, cubes: Mapping[str, pl.DataFrame], planned: Iterable[Need]) -> None:
        super().__init__(cubes)
        self._withheld = {need.id for need in planned} - cubes.keys()

    def __contains__(self, need: object) -> bool:
        if need in self._withheld:
            raise WithheldError
        return super().__contains__(need)

    def __missing__(self, need: str) -> pl.DataFrame:
        raise WithheldError if need in self._withheld else KeyError(need)


def _noticing_gaps(model: Model, planner: Planner) -> Model:
    planned = {
        scope_id(world): needs for world, needs in (planner.needs | planner.recalled).items()
    }
    readings = {
        world: replace(reading, cubes=_Cubes(reading.cubes, planned.get(world, ())))
        for world, reading in model.readings.items()
    }
    return Model(model.plan, readings, model.files)


class _Replay:
    def __init__(self, run: Run, model: Model) -> None:
        self.run, self.least = run, model.config.withhold_under
        self.planner = Planner(model.config, model.files, model)
        self.model = model if self.least is None else _noticing_gaps(model, self.planner)
        self.guards = model.reading(()).objections
        self.compared: set[str] = set()
        self.has_other_methods = run.manifest.methods_version != METHODS_VERSION
        self.passed_over = ""
        """Why words are not compared."""
        if (version := run.manifest.versions.get("fairpipe")) != fairpipe.__version__:
            self.passed_over = f"fairpipe {version} wrote them, and this is {fairpipe.__version__}"
        elif self.has_other_methods:
            self.passed_over = "they may quote intervals and p-values"
        elif self.least is not None:
            self.passed_over = "they may count groups that are withheld"
        self._stored = {name: run.table(name) for name in ("verdicts", "evidence", TABLE)}

    def is_unsettled(self, check: Check) -> bool:
        """Its status rests on intervals that today's methods may draw otherwise."""
        if not self.has_other_methods or isinstance(check, MonitorCheck):
            return False
        return check.confidence_in(self.model.config) is not None

    def cubes(self) -> Iterator[str]:
        checks = self.model.config.checks
        ledgers = {ledger_need(check).id for check in checks if isinstance(check, MonitorCheck)}
        for world, reading in self.model.readings.items():
            is_whole = self.least is None and reading.run is None
            for problem in contradictions(reading, ledgers, is_whole=is_whole):
                yield f"{problem} in the world {world}" if world else problem
        rows = int(self.model.view((), Need()).total("n")[0])
        if rows != self.run.manifest.rows:
            yield f"they hold {rows:,} rows, but the manifest says {self.run.manifest.rows:,}"

    def statistics(self) -> Iterator[str | None]:
        model = self.model
        table = statistics_table(model, self.planner.reported)
        if self.least is not None:
            table = large_groups(table, model, self.least)
        yield difference(self._repeatable(self.run.table("statistics")), table)

    def names(self) -> Iterator[str]:
        stored = self._stored["verdicts"]["check"].to_list()
        expected = [check.name for check in self.model.config.checks]
        expected += [guard.name for guard in self.guards]
        if stored != expected:
            yield f"there are verdicts on {some(stored)}, but should be on {some(expected)}"
        for guard in self.guards:
            row = self._stored["verdicts"].filter(check=guard.name)
            if row.select("status", "severity", "value").rows() != [("fail", "error", guard.value)]:
                yield f"the guard {guard.name!r} objected, and its verdict does not say so"

    def check(self, check: Check) -> Iterator[str | None]:
        stored = {name: table.filter(check=check.name) for name, table in self._stored.items()}
        if self.least is not None and stored["evidence"]["reason"].str.starts_with(WITHHELD).any():
            raise WithheldError
        verdict = judged(check, self.model)
        if is_unsettled := self.is_unsettled(check):
            stored = {name: table.drop("status", strict=False) for name, table in stored.items()}
        row = pl.DataFrame([verdict.to_dict()], verdicts.SCHEMA)
        yield difference(*map(self._comparable, (stored["verdicts"], row)))
        evidence = map(self._comparable, (stored["evidence"], evidence_table([verdict])))
        if problem := difference(*evidence):
            yield f"in its evidence, {problem}"
        values = stored[TABLE].drop("expectation")
        if not is_unsettled and (problem := difference(values, values_of(verdict))):
            yield f"in {TABLE}, {problem}"
        yield from self._tables(check.name, verdict.tables)

    def profiles(self) -> Iterator[str]:
        if self.least is not None:
            raise WithheldError
        yield from self._tables(None, profile_tables(self.model) | context_tables(self.model))

    def _tables(self, check: str | None, tables: Mapping[str, pl.DataFrame]) -> Iterator[str]:
        for entry in self.run.manifest.tables:
            if entry.check == check and entry.name in tables:
                stored = self.run.table(entry.file)
                if self.least is not None and "rows" in stored.columns:
                    continue
                self.compared.add(entry.file)
                if problem := difference(self._repeatable(stored), tables[entry.name]):
                    yield f"in {entry.file}, {problem}"

    def _comparable(self, table: pl.DataFrame) -> pl.DataFrame:
        if self.least is not None and "kind" in table.columns:
            table = table.filter(pl.col("kind") != "left_out")
        return self._repeatable(table.drop(_WORDING, strict=False) if self.passed_over else table)

    def _repeatable(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.drop(_INFERRED) if self.has_other_methods else table
