"""Models that can score a world again."""

from fairpipe.data.models.config import AnyModel

__all__ = ["AnyModel"]
