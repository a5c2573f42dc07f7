"""The sentences of verdicts and warnings."""
