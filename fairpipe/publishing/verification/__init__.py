"""Checking a published run without its data."""

from fairpipe.base.wording import counted, some
from fairpipe.publishing.verification import copies, replay
from fairpipe.publishing.verification.findings import Verification
from fairpipe.store import Run
from fairpipe.store.manifest import MANIFEST
from fairpipe.store.run import digest

__all__ = ["Verification", "verify"]


def verify(run: Run) -> Verification:
    """Hashes can be rewritten, so everything that follows from the cubes is worked out again."""
    manifest_hash = digest(run.stored(MANIFEST) or b"")
    found = Verification(str(run.address), run.manifest.status, manifest_hash)
    _check_hashes(run, found)
    if not found.differences:
        copies.compare(run, found)
        replay.compare(run, found)
        found.not_recomputed.append("the warnings and report.html: they are covered by hashes only")
    return found


def _check_hashes(run: Run, found: Verification) -> None:
    for name, expected in run.manifest.files.items():
        content = run.stored(name)
        if content is None:
            found.differences.append(f"{name} is absent")
        elif digest(content) != expected:
            found.differences.append(f"{name} does not have the hash in the manifest")
    if found.differences:
        found.not_recomputed.append("everything else, since files have changed")
    else:
        found.confirmed.append(f"the hashes of {counted(len(run.manifest.files), 'file')}")
    known = {*run.manifest.files, MANIFEST}
    # Browsing a folder leaves files such as .DS_Store.
    extra = [n for n in run.stored_names() if n not in known and "/." not in f"/{n}"]
    if extra:
        found.not_recomputed.append(f"files that are no part of the run: {some(extra)}")
