"""Removing old runs."""

from datetime import UTC, datetime, tzinfo

from fairpipe.base.errors import InputError
from fairpipe.base.notices import notice
from fairpipe.base.time import earlier
from fairpipe.store.manifest import RunSummary
from fairpipe.store.store import Store


def prune(
    store: Store,
    audit: str,
    retention: int | str,
    as_of: datetime,
    zone: tzinfo,
    pinned: str | None,
) -> None:
    """Remove the runs that `retention` does not keep.

    These always stay: the run just published, the latest (which holds every monitor's ledger),
    the newest passing one, those that a rerun of the latest would take these two from, and the
    one that is pinned as the baseline.
    """
    with store.lock(audit):
        runs = store.runs(audit)
        history = [run for run in runs if run.is_history]
        # The others are counted apart, so that a day of retraining cannot push out the history.
        others = [run for run in runs if not run.is_history]
        kept = [*_recent(history, retention, zone), *_recent(others, retention, zone)]
        before = [run for run in history if run.as_of < history[-1].as_of]
        for some in (history, before):
            kept += some[-1:] + [run for run in some if run.passed][-1:]
        kept += [run for run in runs if run.as_of == as_of][-1:]
        ids = {pinned, *(run.run_id for run in kept)}
        removed = [run.run_id for run in runs if run.run_id not in ids]
        for run_id in removed:
            try:
                store.remove(audit, run_id)
            except InputError as error:
                # Without its manifest, our files cannot be told from a person's.
                notice("run_passed_over", run=store.address(audit, run_id), cause=error).log()
        store.remove_unowned_counts(audit)


def _recent(runs: list[RunSummary], retention: int | str, zone: tzinfo) -> list[RunSummary]:
    if not isinstance(retention, str):
        return runs[-retention:]
    if not runs:
        return []
    # Neither a long outage nor a mistyped as-of time in the future may empty the history.
    newest = min(runs[-1].as_of, datetime.now(UTC))
    oldest = earlier(newest, retention, zone)
    return [run for run in runs if run.as_of >= oldest]
