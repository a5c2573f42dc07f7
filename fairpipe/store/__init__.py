"""Published runs: how they are stored, listed, read and removed."""

from fairpipe.store.manifest import FORMAT_VERSION, Manifest, RunSummary
from fairpipe.store.run import Run, open_run
from fairpipe.store.store import Store

__all__ = ["FORMAT_VERSION", "Manifest", "Run", "RunSummary", "Store", "open_run"]
