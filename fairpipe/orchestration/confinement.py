"""What an event may name: data under the root that the config allows, and nothing else."""

import os
from pathlib import Path, PurePath

from fairpipe.audit.plan import Plan
from fairpipe.base.errors import ConfigError, InputError, shareable_error
from fairpipe.data.sources import Source
from fairpipe.data.sources.files import fixed_start, is_pattern, list_local
from fairpipe.data.sources.lakes import ICEBERG_METADATA

MAX_LENGTH = 1_000


def allowed_source(plan: Plan, named: object) -> str | None:
    """Where the data that an event names is; None if the config's own source is meant."""
    root = _root(plan)
    if root is None:
        if named:
            raise shareable_error("the event names a source, but the config has no `trigger.root`")
        return None
    if not isinstance(named, str) or not named.strip():
        raise shareable_error(f"the event must name data under {root}, as `source` in its payload")
    if len(named) > MAX_LENGTH or "\0" in named or ".." in named.replace("\\", "/").split("/"):
        raise _outside(named, root)
    if ICEBERG_METADATA.fullmatch(named):
        raise _table(named)
    if "://" in root:
        address = named if "://" in named else f"{root}/{named}"
        if not address.startswith(f"{root}/") or "%" in named:
            raise _outside(named, root)
        return address
    path = Path(root, named)
    # Listing comes second, since its errors tell what a folder holds.
    start = fixed_start(PurePath(path)) if is_pattern(named) else path
    if "://" in named or not _is_under(start, root):
        raise _outside(named, root)
    listing = list_local(str(path), plan.folder)
    if listing.is_delta:
        raise _table(named)
    if not all(_is_under(file.name, root) for file, _ in listing.files):
        raise _outside(named, root)
    return str(path)


def confirm_confined(plan: Plan, source: Source) -> None:
    """The same rule for the files that were opened, which may have changed since."""
    root = _root(plan)
    if root is None:
        return
    if any(part.format in ("delta", "iceberg") for part in source.parts):
        raise _table(source.description)
    if "://" not in root and not all(_is_under(part.name, root) for part in source.parts):
        raise _outside(source.description, root)


def _root(plan: Plan) -> str | None:
    if plan.config.trigger is None:
        raise ConfigError(f"audit {plan.config.name!r} has no `trigger`, so no event may start it")
    root = plan.config.trigger.root
    if root is None:
        return None
    return root.rstrip("/") if "://" in root else str(plan.folder / Path(root).expanduser())


def _is_under(path: str | PurePath, root: str) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def _outside(named: str, root: str) -> InputError:
    return shareable_error(f"the event names {named[:200]!r}, which reaches outside {root}")


def _table(named: str) -> InputError:
    return shareable_error(
        f"the event names {named!r}, an Iceberg or a Delta table, whose log may point at files "
        "anywhere; name Parquet files"
    )
