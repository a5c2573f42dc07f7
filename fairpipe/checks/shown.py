"""The intervals that stand beside a test's values. They are kept, as some need the rows."""

import numpy as np

from fairpipe.cubes.grid import Floats
from fairpipe.metrics.catalog import innermost
from fairpipe.metrics.clusters import sample_in
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.fits import Fitted
from fairpipe.metrics.samples import compared_sample, shown_alpha
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure, Shown
from fairpipe.statistics.bootstrap import Resampled
from fairpipe.statistics.clustered import Clustered, Sample

_MOST_GROUPS_RESAMPLED = 1_000


def shown(cubes: Cubes, measure: Measure) -> Shown | None:
    """For a measure that has a value, or a partial one."""
    term, scope = measure.term, measure.scope
    if isinstance(term, s.Change):
        return None
    if isinstance(measure.breakdown, Fitted):
        return measure.breakdown.shown(shown_alpha(cubes.settings.confidence))
    if isinstance(term, s.Disparity):
        ends = cubes.remember(
            ("shown", scope, term), lambda: _ends(cubes, term, compared_sample(cubes, measure))
        )
        return None if ends is None else Shown(*ends.tolist())
    estimate, group = cubes.locate(scope, term)
    ends = cubes.remember(
        ("shown", estimate), lambda: _ends(cubes, term, sample_in(cubes, scope, term))
    )
    return None if ends is None or group is None else Shown(*ends[:, [group]].tolist())


def _ends(cubes: Cubes, term: s.Term, sample: Sample | Clustered | None) -> Floats | None:
    if sample is None:
        return None
    rows = sample.effective if isinstance(sample, Clustered) else sample
    if isinstance(rows, Resampled) and len(sample.value) > _MOST_GROUPS_RESAMPLED:
        return None
    ends = np.array([end.numpy() for end in sample.shown(shown_alpha(cubes.settings.confidence))])
    return np.where(np.isfinite(ends), ends.clip(*innermost(term).range), np.nan)
