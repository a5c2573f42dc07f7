"""A first config, from a look at the data."""

from fairpipe.drafting.draft import draft, name_for
from fairpipe.drafting.guesses import Hints

__all__ = ["Hints", "draft", "name_for"]
