"""The plan: a valid config, and everything else that one audit of it depends on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from fairpipe.audit.deciders import audited_model, mixed_flips
from fairpipe.audit.handover import checked_tags, with_models
from fairpipe.base.errors import ConfigError, list_problems, naming
from fairpipe.checks.gate import GateCheck
from fairpipe.checks.guards import Guards
from fairpipe.checks.previous import uses_previous
from fairpipe.config.document import read_document
from fairpipe.config.extending import extended
from fairpipe.config.model import Config
from fairpipe.config.places import with_environment
from fairpipe.config.plain import plain
from fairpipe.config.usage import Usage
from fairpipe.data.models.fitted import Fitted
from fairpipe.data.sources import SourceSpec, Wanted
from fairpipe.data.steps.base import Device as Device
from fairpipe.metrics.rates import RowSums
from fairpipe.store.cache import Cache
from fairpipe.store.store import Store

PathLike: TypeAlias = str | os.PathLike[str]
ConfigLike: TypeAlias = PathLike | Mapping[str, Any]
SMALLEST_CONFIG: dict[str, Any] = {
    "columns": {"prediction": "_"},
    "checks": [{"name": "_", "formula": "true"}],
}


@dataclass(frozen=True, eq=False)
class Plan:
    config: Config
    folder: Path
    """What the config's paths are relative to."""
    as_of: datetime
    path: Path | None = None
    """The config's file, if it has one."""
    other_source: SourceSpec | None = None
    """Read in place of the config's source."""
    device: Device = "auto"
    data: object = field(default=None, repr=False)
    """A table, read in place of any source."""
    other_output: str | None = None
    """Where runs are published, and earlier ones found, in place of the config's `output`."""
    incremental: bool = False
    """Keep each input file's counts, and use those that earlier runs kept."""
    is_as_of_now: bool = False
    """No as-of time was given, so nobody has asked for later rows to be left out."""
    is_candidate: bool = False
    """Other rows or models stand in for the config's, so the run is no part of its history."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """The caller's words for what is audited, such as a model's version."""
    is_on_trial: bool = False
    """A gate on new rows or a model's file: only what passes it joins its history."""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The values that `${NAME}` has brought into the config, each with its reference."""
    seconds: dict[str, float] = field(default_factory=dict, init=False, repr=False)
    """How long each stage has taken."""

    @property
    def settings(self) -> Config:
        return self.config

    @property
    def hashes(self) -> dict[str, str]:
        """The SHA-256 of each model from a file, a registry or memory; the audited one's first."""
        own, entries = audited_model(self.config), self.config.models
        names = sorted(entries, key=lambda name: name != own)
        return {n: m.sha256 for n in names if (m := entries[n].fitted) and m.sha256}

    @property
    def audited(self) -> Fitted | None:
        name = audited_model(self.config)
        return None if name is None else self.config.models[name].fitted

    def once_judged(self, *, passed: bool) -> "Plan":
        return replace(self, is_candidate=True) if self.is_on_trial and not passed else self

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.config)

    @property
    def wanted(self) -> Wanted:
        return self.usage.wanted

    @cached_property
    def custom(self) -> dict[str, RowSums]:
        """The config's own statistics. Their code runs here, and nowhere else."""
        own = self.config.statistics.items()
        return {name: RowSums.loaded(name, reference, self.folder) for name, reference in own}

    @cached_property
    def guards(self) -> Guards:
        config, schedule = self.config, self.config.schedule
        due = [] if schedule is None or config.time else schedule.last_due(20, self.as_of)
        periods = {config.period_of(check.window_start(config)) for check in config.checks}
        flags = config.is_nightly, config.limits_age, self.is_candidate
        return Guards(config, self.as_of, *flags, due, periods)

    @property
    def cache(self) -> Cache | None:
        config = self.config
        # Under a stated limit, no file holds the counts of a few people.
        is_wanted = self.incremental and not self.is_candidate and not config.withhold_under
        if not (is_wanted and config.cache_megabytes):
            return None
        return Cache.beside(Store(self.output()).address(), config.name, config.cache_megabytes)

    def confirm_own_history(self) -> None:
        config = self.config
        looks_back = config.pinned_run or any(uses_previous(c, config) for c in config.checks)
        is_named = config.output is not None or self.other_output is not None
        if (looks_back or config.monitors or config.schedule) and not is_named:
            raise ConfigError(
                f"{self.path or 'the config'}: with `previous`, a baseline run, a monitor or a "
                "schedule, name the `output` that holds the runs (such as `output: audits`), or "
                "each working directory would have a history of its own"
            )

    def output(self, chosen: PathLike | None = None) -> str:
        """The folder or URL that runs are published under."""
        if chosen is not None:
            return _located(chosen, Path.cwd())
        if self.other_output is not None:
            return self.other_output
        configured = self.config.output
        return (
            _located("audits", Path.cwd())
            if configured is None
            else _located(configured, self.folder)
        )


def make_plan(
    config: ConfigLike,
    *,
    source: PathLike | None = None,
    data: object = None,
    as_of: datetime | str | None = None,
    device: Device = "auto",
    output: PathLike | None = None,
    incremental: bool = False,
    models: Mapping[str, Any] | None = None,
    tags: Mapping[str, object] | None = None,
    loads_models: bool = True,
) -> Plan:
    """Read and validate a config, and load its models unless it is only to be looked at."""
    if isinstance(config, str | os.PathLike):
        path = Path(config).expanduser()
        document, origin = extended(read_document(path), path), str(path)
        file, folder = path.absolute(), path.absolute().parent
    else:
        document, origin = extended(plain(config), None), "the config"
        file, folder = None, Path.cwd()
    document, environment = with_environment(document, origin)
    labels = checked_tags({} if tags is None else tags)
    handed = {} if models is None else models
    settings = with_models(document, origin, folder if loads_models else None, handed)
    if problems := mixed_flips(settings):
        raise ConfigError(list_problems(origin, problems))
    if settings.schedule is not None:
        with naming(str(file or "the config")):
            settings.schedule.confirm_unambiguous()
    if device not in ("auto", "cpu", "cuda"):
        raise ConfigError(f"device must be auto, cpu or cuda, not {device!r}")
    other = None if source is None else _other_source(settings, _located(source, Path.cwd()))
    place = None if output is None else _located(output, Path.cwd())
    moment, is_now = as_of_time(as_of, settings.zone), as_of is None
    has_other_rows = other is not None or data is not None
    is_candidate = bool(models) or (has_other_rows and settings.source is not None)
    own = audited_model(settings)
    is_new = has_other_rows or (own is not None and settings.models[own].is_fitted)
    is_on_trial = is_new and _is_a_gate(settings)
    options = other, device, data, place, incremental, is_now, is_candidate, labels, is_on_trial
    return Plan(settings, folder, moment, file, *options, environment=environment)


def runs_of(config: Path, output: PathLike | None) -> tuple[str, str]:
    """The output and the name of a config, whose models need not be at hand."""
    document = extended(read_document(config), config)
    if isinstance(document, Mapping):
        document = SMALLEST_CONFIG | {key: document.get(key) for key in ("name", "output")}
    settings = with_models(with_environment(document, str(config))[0], str(config), None, {})
    return Plan(settings, config.absolute().parent, datetime.now(UTC)).output(output), settings.name


def _is_a_gate(config: Config) -> bool:
    """A night that does not pass is history all the same."""
    compares = any(isinstance(check, GateCheck) for check in config.checks)
    return not config.is_nightly and (compares or bool(config.trigger and config.trigger.root))


def _other_source(config: Config, path: str) -> SourceSpec:
    try:
        return config.source.at(path) if config.source else SourceSpec(path=path)
    except ValueError:
        raise ConfigError("the source must be a path or an address without a password") from None


def _located(place: PathLike, folder: Path) -> str:
    text = os.fspath(place)
    if not text.strip():
        # An unset shell variable must not mean whatever lies in the working directory.
        raise ConfigError("the source or output is empty text; name a path, or leave it out")
    return text if "://" in text else str(folder / Path(text).expanduser())


def as_of_time(as_of: datetime | str | None, zone: tzinfo) -> datetime:
    if as_of is None:
        return datetime.now(UTC)
    try:
        # By way of text, since pendulum's and pandas' subclasses have arithmetic of their own.
        moment = datetime.fromisoformat(str(as_of))
    except ValueError:
        raise ConfigError(f"the as-of time {as_of!r} is not like 2026-03-31T02:00+01:00") from None
    if not 1000 <= moment.year < 9000:
        raise ConfigError(f"the as-of time {as_of!r} is not in the years 1000 to 8999")
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
