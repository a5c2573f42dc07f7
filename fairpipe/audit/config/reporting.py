"""What the reports say and share."""

from fairpipe.schema import Section


class ReportSettings(Section):
    """What the reports say and share."""
