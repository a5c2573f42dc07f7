"""Whether there is a baseline to compare with."""

from datetime import datetime, time

from fairpipe.base.time import earlier
from fairpipe.cubes.specs import TOTALS
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.scope import Scope, Transform
from fairpipe.statel.syntax import BASELINE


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
