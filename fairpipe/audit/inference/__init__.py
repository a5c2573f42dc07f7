"""From the rows at hand to the population that they were drawn from."""

from fairpipe.audit.inference.samples import shown_intervals
from fairpipe.audit.inference.settling import bounds
from fairpipe.audit.inference.standardising import standardised

__all__ = ["bounds", "shown_intervals", "standardised"]
