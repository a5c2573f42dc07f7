"""Audit past days, oldest first: python flows/backfill.py CONFIG 2026-03-01 2026-03-31"""

import sys
from datetime import date, timedelta

from fairpipe import ConfigError, audit_flow, tasks

# isort: split
# Imported after fairpipe, Prefect sends no usage data.
from prefect import flow


@flow(name="fairpipe-backfill")
def backfill(
    config: str, first: date, last: date, at: str = "00:00", output: str | None = None
) -> dict[str, str]:
    """Each day is judged as of the time `at`, in the config's time zone. Gives each one's state."""
    if first > last:
        raise ConfigError(f"the first day, {first}, comes after the last, {last}")
    if tasks.plan(config).config.time is None:
        raise ConfigError(f"{config} has no `time` column, so every day would see today's rows")
    days = [str(first + timedelta(days=n)) for n in range((last - first).days + 1)]
    # In order, because each day's `previous` is the day before. Old news pages nobody.
    states = {
        day: audit_flow(config, output=output, as_of=f"{day}T{at}", notify=False, return_state=True)
        for day in days
    }
    outcomes = {day: state.result(raise_on_failure=False) for day, state in states.items()}
    tasks.digest(outcomes, key="backfill")
    for outcome in outcomes.values():
        if isinstance(outcome, Exception):
            raise outcome
    return {day: str(state.name) for day, state in states.items()}


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    first, last = map(date.fromisoformat, sys.argv[2:])
    with tasks.connected():
        endings = backfill(sys.argv[1], first, last)
    print("\n".join(f"{day} {ending}" for day, ending in endings.items()))
