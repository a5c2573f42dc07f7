"""The published runs that came before this one."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from fairpipe.audit.config.model import Config
from fairpipe.audit.config.validation import validate
from fairpipe.audit.planning.plan import Plan
from fairpipe.errors import InputError

if TYPE_CHECKING:
    from fairpipe.audit.archive import RunSummary, Store
    from fairpipe.audit.reading.aggregation import Reading

log = logging.getLogger("fairpipe")


class Past:
    """Nothing is read until it is asked for. A damaged run is as good as one without cubes."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._readings: dict[str, dict[str, Reading]] = {}

    @cached_property
    def runs(self) -> Sequence["RunSummary"]:
        """Those with an earlier as-of time, newest first. Candidates are no part of history."""
        runs = reversed(self._store.runs(self._plan.config.name))
        return [run for run in runs if not run.is_candidate and run.as_of < self._plan.as_of]

    @property
    def previous(self) -> "RunSummary | None":
        return next((run for run in self.runs if run.passed), None)

    def readings(self, run: "RunSummary") -> dict[str, "Reading"]:
        if run.run_id not in self._readings:
            try:
                found = self._store.open(self._plan.config.name, run.run_id).readings()
            except InputError as error:
                log.warning("%s", error)
                found = {}
            self._readings[run.run_id] = found
        return self._readings[run.run_id]

    def agrees(self, run: "RunSummary", *keys: str) -> bool:
        """Whether that run's config and this one's are alike in these keys."""
        config = self._config_of(run)
        return config is not None and all(
            getattr(config, key) == getattr(self._plan.config, key) for key in keys
        )

    def _config_of(self, run: "RunSummary") -> Config | None:
        try:
            manifest = self._store.open(self._plan.config.name, run.run_id).manifest
            return validate(manifest.config, f"the config of run {run.run_id}")
        except InputError as error:
            log.warning("%s", error)
            return None

    @cached_property
    def _store(self) -> "Store":
        from fairpipe.audit.archive import Store

        return Store(self._plan.output())
