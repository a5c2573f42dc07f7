"""Whether there is a baseline to compare with."""

from datetime import datetime, time

from fairpipe.base.time import earlier
from fairpipe.base.wording import counted
from fairpipe.checks.base import Check
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.waiting import must_wait
from fairpipe.cubes.cube import FALSE, TRUE
from fairpipe.cubes.specs import TOTALS, AggregateSpec
from fairpipe.data.clock import DAY
from fairpipe.data.settings import DataSettings
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.scope import Scope, Transform
from fairpipe.statel.syntax import BASELINE, Outcome

BEYOND_CHANCE = 14
"""Where so many cases are expected, none comes less than once in a million."""


def in_baseline(scope: Scope = ()) -> Scope:
    """The same moves, made on the baseline's rows."""
    return (*scope, Transform(BASELINE))


def baseline_fault(cubes: Cubes, as_of: datetime, start: Scope = ()) -> str | None:
    """Why the window `start` has nothing fixed to be compared with, if so."""
    settings, scope = cubes.settings, in_baseline(start)
    if (baseline := settings.baseline) is None:
        return "the config has no `baseline`"
    if baseline.run is not None and not cubes.has(scope, TOTALS):
        return cubes.world(scope).lost
    if baseline.to is not None:
        # Until then it moves with the window, and might be compared with itself.
        lag = settings.period_of(start).lag
        if earlier(as_of, lag, settings.zone) < datetime.combine(
            baseline.to, time(), settings.zone
        ):
            what = "its labels are not all mature" if lag else "it is not over at the as-of time"
            return f"the baseline runs up to {baseline.to}, so {what}; choose an earlier period"
    if not cubes.size(scope):
        remedy = "name a period that the source holds" if baseline.to else "name another"
        return f"the baseline has no rows; {remedy}"
    return None


def needs_labels(check: Check, settings: CheckSettings) -> bool:
    return must_wait(check.outline(settings), settings, settings.lineage)


def listed_by(settings: DataSettings) -> tuple[str, ...]:
    """What `unlisted` counts the baseline's labels by. Only a period has days."""
    return (DAY,) if settings.baseline and settings.baseline.to else ()


def unlisted(cubes: Cubes) -> str | None:
    """A table of positives makes every row negative that it does not reach."""
    settings = cubes.settings
    scope, by = in_baseline(settings.label_start), listed_by(settings)
    if not (settings.lists_only_positives and cubes.has(scope, AggregateSpec.by(by))):
        return None
    view = cubes.view(scope, by=by)
    labels = view.cube.truth(Outcome("actual"))
    positives, negatives = (view.total("size", labels == each) for each in (TRUE, FALSE))
    remedy = "a table with `absent: negative` must reach all of its rows, so choose another"
    if not len(days := positives.nonzero()[0]):
        return f"the baseline has no positive label; {remedy}" if negatives.any() else None
    first, end = days[0], days[-1] + 1
    rate = positives.sum() / (positives + negatives)[first:end].sum()
    for which, cases in (("first", negatives[:first].sum()), ("last", negatives[end:].sum())):
        if cases * rate >= BEYOND_CHANCE:
            among = counted(float(cases), "case")
            return f"the baseline's {which} days have no positive label in {among}; {remedy}"
    return None
