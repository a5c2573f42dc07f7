"""Removing old runs."""

from datetime import UTC, datetime

from fairpipe.audit.archive import RunSummary, Store
from fairpipe.audit.config.timing import TimeSettings
from fairpipe.audit.planning.plan import Plan
from fairpipe.data.periods import earlier


def prune(plan: Plan, store: Store) -> list[str]:
    """Remove the runs that `retention` does not keep, and give their ids.

    These always stay: the run just published, the latest (which holds every monitor's ledger),
    the newest passing one, and those that a rerun of the latest would take these two from.
    """
    config = plan.config
    if config.retention is None:
        return []
    with store.lock(config.name):
        runs = store.runs(config.name)
        history = [run for run in runs if not run.is_candidate]
        # Candidates are counted apart, so that a day of retraining cannot push out the history.
        kept = [*_recent(history, config), *_recent([r for r in runs if r.is_candidate], config)]
        before = [run for run in history if run.as_of < history[-1].as_of]
        for some in (history, before):
            kept += some[-1:] + [run for run in some if run.passed][-1:]
        kept += [run for run in runs if run.as_of == plan.as_of][-1:]
        ids = {run.run_id for run in kept}
        removed = [run.run_id for run in runs if run.run_id not in ids]
        for run_id in removed:
            store.remove(config.name, run_id)
    return removed


def _recent(runs: list[RunSummary], config: TimeSettings) -> list[RunSummary]:
    if not isinstance(config.retention, str):
        return runs[-(config.retention or 0) :]
    if not runs:
        return []
    # Neither a long outage nor a mistyped as-of time in the future may empty the history.
    newest = min(runs[-1].as_of, datetime.now(UTC))
    oldest = earlier(newest, config.retention, config.zone)
    return [run for run in runs if run.as_of >= oldest]
