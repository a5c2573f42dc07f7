"""Working out a run's statistics, verdicts, evidence and tables again from its cubes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import polars as pl
import polars.selectors as cs

from fairpipe.audit.causes.explaining import explained
from fairpipe.audit.planning import planned
from fairpipe.audit.profiles import profile_tables
from fairpipe.audit.profiles.bins import ScoreBin
from fairpipe.audit.withheld_cubes import publishable, small_worlds
from fairpipe.audit.withholding import WITHHELD, Screen, as_if_stated
from fairpipe.base.errors import MissingCubeError
from fairpipe.base.version import __version__
from fairpipe.base.wording import some
from fairpipe.checks import verdict as verdicts
from fairpipe.checks.accounting import Accounts, measures_in
from fairpipe.checks.base import Check
from fairpipe.checks.evidence_table import evidence_table
from fairpipe.checks.ledger import ledger_spec
from fairpipe.checks.monitor import MonitorCheck
from fairpipe.checks.planner import Planner
from fairpipe.checks.previous import judged
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.vanishing import ON_DAY
from fairpipe.config.validation import validate
from fairpipe.cubes.features import FEATURE
from fairpipe.cubes.specs import TOTALS, Spec
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.rates import RowSums
from fairpipe.metrics.table import statistics_table
from fairpipe.publishing.gx.suite import TABLE, values_of
from fairpipe.publishing.verification.findings import Verification, WithheldError, difference
from fairpipe.publishing.verification.margins import contradictions
from fairpipe.statel.evidence import Finding
from fairpipe.statel.scope import scope_id, scope_text
from fairpipe.statel.terms import is_tie_but_for_rounding
from fairpipe.store.cubes import read_cubes, whole_cubes
from fairpipe.store.manifest import METHODS_VERSION
from fairpipe.store.run import Run

_WORDING = ("message", "witness", "reason", "why", "waiver")
_INFERRED = cs.matches(r"(^|_)(low|high|z|p|p_corrected)$")
"""The columns of intervals and tests."""
_STATISTIC = pl.struct("world", "by", "key", "statistic", "class").struct.json_encode()
"""What tells a row of the statistics from the others."""


def compare(run: Run, found: Verification) -> None:
    replay = None
    with found.about("the cubes and each other") as problems:
        replay = _Replay(run)
        problems += replay.cubes()
    if replay is None:
        return
    why = ": the run's private file is not here" if replay.private_fault == "absent" else ""
    with found.about("the statistics") as problems:
        problems += replay.statistics()
    for check in replay.config.checks:
        part = "the values of " if replay.is_unsettled(check) else ""
        with found.about(f"{part}check {check.name!r}") as problems:
            problems += replay.check(check)
    with found.about("the list of checks") as problems:
        problems += replay.names()
    for name in dict.fromkeys(guard.name for guard in replay.guards):
        found.not_recomputed.append(f"guard {name!r}: it rests on the source's history")
    if any(table.check is None for table in run.manifest.tables):
        with found.about("the tables about the whole audit") as problems:
            problems += replay.profiles()
    if others := [table.file for table in run.manifest.tables if table.file not in replay.compared]:
        found.not_recomputed.append(f"the tables {some(others)}{why}")
    if replay.has_other_methods:
        subject = "the intervals and p-values"
        if names := [repr(c.name) for c in replay.config.checks if replay.is_unsettled(c)]:
            subject += f", and with them the status of {some(names)}"
        found.not_recomputed.append(
            f"{subject}: they were made with version {run.manifest.methods_version} of the "
            f"methods, and this fairpipe has version {METHODS_VERSION}"
        )
    if replay.passed_over:
        found.not_recomputed.append(f"the wording of messages: {replay.passed_over}")


class _Cubes(dict[str, pl.DataFrame]):
    """Asking for a withheld cube raises, where the audit might quietly do without it."""

    def __init__(self, cubes: Mapping[str, pl.DataFrame], planned: Iterable[Spec]) -> None:
        super().__init__(cubes)
        self._withheld = {spec.id for spec in planned if not spec.is_private} - cubes.keys()

    def __contains__(self, spec: object) -> bool:
        if spec in self._withheld:
            raise WithheldError
        return super().__contains__(spec)

    def __missing__(self, spec: str) -> pl.DataFrame:
        raise WithheldError if spec in self._withheld else KeyError(spec)


def _noticing_gaps(cubes: Cubes, planner: Planner) -> Cubes:
    asked: dict[str, Iterable[Spec]] = {scope_id(w): specs for w, specs in planner.specs.items()}
    asked |= {scope_id(world): specs for world, specs in planner.recalled.items()}
    return cubes.with_worlds(
        {
            name: replace(world, cubes=_Cubes(world.cubes, asked.get(name, ())))
            for name, world in cubes.worlds.items()
        }
    )


def _refuse_if_measured_otherwise(finding: Finding) -> None:
    """By the older methods."""
    for measure in (each for part in finding.walk() for each in measures_in(part.measure)):
        if measure.gone:
            raise MissingCubeError("it was compared with groups that were gone")
        if is_tie_but_for_rounding(measure):
            raise MissingCubeError("it took rounding for a difference")


class _Replay:
    """The cubes under the stored config, none of whose code is run."""

    def __init__(self, run: Run) -> None:
        stored = whole_cubes(run)
        config = validate(run.manifest.config, f"the config stored in {run.address}")
        if run.manifest.methods_version != METHODS_VERSION:
            config = config.model_copy(update={"selective_labels": "accept"})
            hiring = config.hiring and config.hiring.model_copy(update={"applies_to_checks": False})
            config = config.model_copy(update={"hiring": hiring})
        self.private_fault = stored.private_fault
        if stored.private_fault:
            stored, config = read_cubes(run), config.model_copy(update={"profiles": False})
            unjudged = ScoreBin().name, FEATURE, repr(ON_DAY)
            if not all(any(name in spec for name in unjudged) for spec in stored.withheld):
                config = as_if_stated(config)
        elif not (config.withhold_under or run.manifest.withheld_under):
            config = config.model_copy(update={"withhold_under": 0})
        self.config, self._withheld = config, stored.withheld
        numbers = {name: stored.statistics.get(name) for name in config.statistics}
        custom = {name: RowSums(**dict(sums)) if sums else None for name, sums in numbers.items()}
        cubes = Cubes(config, stored.worlds, stored.files, custom)
        self.run, self.least, self.guards = run, config.withhold_under or None, stored.guards
        """With a `least`, the cubes lack their small groups."""
        # Without its totals a world has no groups to plan for.
        has_totals = TOTALS.id in cubes.worlds[""].cubes
        self.planner = planned(config, cubes.files, cubes if has_totals else None)
        self._cubes = cubes if self.least is None else _noticing_gaps(cubes, self.planner)
        self._accounts = Accounts(self._cubes, self.planner, self.guards)
        self._screen = Screen(config, self._cubes, run.manifest.as_of)
        self.compared: set[str] = set()
        self.has_other_methods = run.manifest.methods_version != METHODS_VERSION
        self.passed_over = ""
        """Why words are not compared."""
        if (version := run.manifest.versions.get("fairpipe")) != __version__:
            self.passed_over = f"fairpipe {version} wrote them, and this is {__version__}"
        elif self.has_other_methods:
            self.passed_over = "they may quote intervals and p-values"
        elif self.least is not None:
            self.passed_over = "they may count groups that are withheld"
        self._stored = {name: run.table(name) for name in ("verdicts", "evidence", TABLE)}

    def is_unsettled(self, check: Check) -> bool:
        """Its status rests on intervals that today's methods may draw otherwise."""
        if not self.has_other_methods or isinstance(check, MonitorCheck):
            return False
        return check.confidence_in(self.config) is not None

    def cubes(self) -> Iterator[str]:
        if self.private_fault == "changed":
            yield "the run's private file has changed since it was published"
        if self.config.withhold_under is None:
            yield from self._published_cubes()
        ledgers = {ledger_spec(monitor.by).id for monitor in self.config.monitors}
        for name, world in self._cubes.worlds.items():
            is_whole = self.least is None and world.run is None
            for problem in contradictions(world, ledgers, is_whole=is_whole):
                yield f"{problem} in the world {name}" if name else problem
        if (rows := self._cubes.rows) != self.run.manifest.rows:
            yield f"they hold {rows:,} rows, but the manifest says {self.run.manifest.rows:,}"

    def _published_cubes(self) -> Iterator[str]:
        small = small_worlds(self._cubes, self.planner, self.config.least_published)
        expected = publishable(self._cubes.worlds, self.config, [*map(scope_id, small)])
        for name, world in read_cubes(self.run).worlds.items():
            for spec, cube in world.cubes.items():
                if not cube.equals(expected[name].cubes[spec]):
                    yield f"the published cube {spec} is not that of the private file"

    def statistics(self) -> Iterator[str | None]:
        table = statistics_table(self._cubes, self.planner.reported)
        stored = self._repeatable(self.run.table("statistics"))
        expected = self._screen.statistics(table)
        # The older methods withheld less, and all that a run shows must be right.
        if self.has_other_methods:
            due = pl.concat([each.select(_STATISTIC) for each in (stored, expected)]).to_series()
            expected = table.filter(_STATISTIC.is_in(due.implode()))
        yield difference(stored, expected)

    def names(self) -> Iterator[str]:
        stored = self._stored["verdicts"]["check"].to_list()
        expected = [check.name for check in self.config.checks]
        guards = [guard for guard in self.guards if guard.check is None]
        expected += [guard.name for guard in guards]
        if stored != expected:
            yield f"there are verdicts on {some(stored)}, but should be on {some(expected)}"
        for guard in guards:
            row = self._stored["verdicts"].filter(check=guard.name)
            if row.select("status", "severity", "value").rows() != [("fail", "error", guard.value)]:
                yield f"the guard {guard.name!r} objected, and its verdict does not say so"

    def check(self, check: Check) -> Iterator[str | None]:
        stored = {name: table.filter(check=check.name) for name, table in self._stored.items()}
        words = pl.concat([stored["evidence"]["reason"], stored["verdicts"]["message"]])
        lacks_days = isinstance(check, MonitorCheck) and ledger_spec(check.by).id in self._withheld
        if self.least is not None and (lacks_days or words.str.starts_with(WITHHELD).any()):
            raise WithheldError
        structure = CubeStructure(self.config, self._cubes, self.run.manifest.as_of)
        worlds = {scope_text(check.start(self.config)), *stored["evidence"]["world"].head(1)}
        if self.has_other_methods and len(worlds) > 1:
            raise MissingCubeError("it was judged without waiting for a late column")
        verdict = judged(check, structure, self.planner.recalled)
        if not self.has_other_methods:
            verdict = self._accounts.settled(check, verdict)
        elif verdict.finding:
            _refuse_if_measured_otherwise(verdict.finding)
        verdict = self._accounts.waived(check, verdict, self.run.manifest.as_of)
        if self.config.withhold_under is None:
            verdict = self._screen.verdict(check, verdict, self.planner, self.guards)
            verdict = explained(self._cubes, self.run.manifest.as_of, check, verdict)
            verdict = self._screen.with_tables(verdict)
        elif self.private_fault and stored["verdicts"]["value"].is_null().all():
            # Whether the waiver tolerates the value rests on the groups that are withheld.
            is_waived = verdict.waived and any(stored["verdicts"].get_column("waived"))
            verdict = replace(verdict, value=None, waived=is_waived)
        # The older methods passed a monitor that could not have failed.
        is_idle = self.has_other_methods and verdict.status == "inconclusive"
        if is_unsettled := self.is_unsettled(check) or is_idle:
            stored = {name: table.drop("status", strict=False) for name, table in stored.items()}
        row = pl.DataFrame([verdict.to_dict()], verdicts.SCHEMA)
        yield difference(*map(self._comparable, (stored["verdicts"], row)))
        evidence = map(self._comparable, (stored["evidence"], evidence_table([verdict])))
        if problem := difference(*evidence):
            yield f"in its evidence, {problem}"
        values = stored[TABLE].drop("expectation")
        if not is_unsettled and (problem := difference(values, values_of(verdict))):
            yield f"in {TABLE}, {problem}"
        tables = dict(verdict.tables)
        if self.has_other_methods and "adjusted" in tables:
            # The older methods tested the pooled values.
            del tables["significance"]
        if self.has_other_methods and self.config.threshold == "soft":
            # They took sums of scores that happened to be whole for numbers of rows.
            tables.pop("unknown_groups", None)
        yield from self._tables(check.name, tables)

    def profiles(self) -> Iterator[str]:
        if self.least is not None:
            raise WithheldError
        whole = profile_tables(self.config, self._cubes, self.run.manifest.as_of)
        tables = self._screen.profiles(whole)
        if self.has_other_methods:
            # Where the clocks change, a window's start is a matter of method too.
            tables.pop("windows", None)
            # So are the people whom a swap's changed decisions are counted among.
            if any(step.writes for steps in self.config.transforms.values() for step in steps):
                tables.pop("decision_changes", None)
        else:
            with suppress(MissingCubeError):
                tables["coverage"] = self._accounts.table(self.config.checks)
        if self.has_other_methods and "hiring" in tables:
            # They listed no category in which nobody has a decision.
            is_unknown = pl.col("key").list.first().is_null()
            tables["hiring"] = tables["hiring"].filter(is_unknown | (pl.col("rows") > 0))
        yield from self._tables(None, tables)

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
        if self.private_fault:
            table = table.drop("why", strict=False)
        if self.least is not None and "kind" in table.columns:
            table = table.filter(pl.col("kind") != "left_out")
        if self.least is not None or self.has_other_methods:
            table = table.drop("coverage", strict=False)
        return self._repeatable(table.drop(_WORDING, strict=False) if self.passed_over else table)

    def _repeatable(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.drop(_INFERRED) if self.has_other_methods else table
