"""What a verdict on an attacked world proves about the whole ball."""

from typing import TYPE_CHECKING

from fairpipe.statel.evidence import Finding

if TYPE_CHECKING:
    from fairpipe.audit.model import Model


def kind_of_verdict(finding: Finding, model: "Model") -> str | None:
    """A sentence for the verdict's message; None if no attacked world is involved."""
    return None
