"""An audit in process."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from fairpipe.audit.plan import ConfigLike, Device, PathLike, make_plan
from fairpipe.audit.result import Result
from fairpipe.audit.stages import run


def check(
    config: ConfigLike,
    data: object = None,
    *,
    source: PathLike | None = None,
    as_of: datetime | str | None = None,
    device: Device = "auto",
    output: PathLike | None = None,
    models: Mapping[str, Any] | None = None,
    tags: Mapping[str, object] | None = None,
) -> Result:
    """Audit the config's source, another `source`, or a Polars, pandas or Arrow table.

    `config` is a path or a dict. Nothing is written. Findings do not raise: see `Result.passed`.
    `output` is where earlier runs are looked for, in place of the config's.
    `models` are fitted models or their files, by the names that `predict` steps use.
    `tags`, such as a model's version, are published with the run.
    """
    given: dict[str, Any] = {"output": output, "models": models, "tags": tags}
    return run(make_plan(config, source=source, data=data, as_of=as_of, device=device, **given))
