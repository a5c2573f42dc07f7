"""Published runs: how they are stored, listed, read and removed."""

from fairpipe.audit.archive.manifest import FORMAT_VERSION, Manifest, RunSummary
from fairpipe.audit.archive.run import Run, open_run
from fairpipe.audit.archive.store import Store

__all__ = ["FORMAT_VERSION", "Manifest", "Run", "RunSummary", "Store", "open_run"]
