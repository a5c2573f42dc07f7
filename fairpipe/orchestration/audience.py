"""Who hears of an audit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any

from fairpipe.audit.plan import SMALLEST_CONFIG, ConfigLike, PathLike, Plan, as_of_time, make_plan
from fairpipe.base.errors import FairpipeError
from fairpipe.config.document import read_document
from fairpipe.config.extending import extended
from fairpipe.config.notifications import Channel
from fairpipe.config.places import seen_from_elsewhere

_UNNAMED = "an unnamed audit"


@dataclass(frozen=True)
class Audience:
    audit: str
    output: str | None
    """Where it is recorded what they were told; None if a broken config does not say."""
    channels: Sequence[Channel]
    zone: tzinfo = UTC

    @classmethod
    def of(cls, plan: Plan) -> "Audience":
        return cls(plan.config.name, plan.output(), plan.config.notify, plan.config.zone)

    @classmethod
    def salvaged(cls, config: ConfigLike, output: PathLike | None) -> "Audience | None":
        """From a config that may be wrong elsewhere, which is when they most need to hear."""
        path = None if isinstance(config, Mapping) else Path(str(config)).expanduser()
        try:
            document = config if path is None else read_document(path)
        except FairpipeError:
            return None
        if not isinstance(document, Mapping):
            return None
        with suppress(FairpipeError):
            document = extended(document, path)
        entries, own = document.get("notify"), document.get("output")
        listed = entries if isinstance(entries, list | tuple) else [entries]
        readable = [_alone(notify=each) for each in listed]
        channels = [channel for plan in readable if plan for channel in plan.config.notify]
        if path is not None:
            own = seen_from_elsewhere({"output": own}, str(path.parent))["output"]
        named = _alone(name=document.get("name"))
        placed = _alone(output=own if output is None else str(output))
        timed = _alone(**{key: document.get(key) for key in ("schedule", "timezone")})
        if not (named or channels):
            return None
        return cls(
            named.config.name if named else path.stem if path else _UNNAMED,
            placed.output() if named and placed else None,
            channels,
            timed.config.zone if timed else UTC,
        )

    def moment(self, as_of: datetime | str | None) -> datetime:
        """The as-of time of a run that has no plan."""
        with suppress(FairpipeError):
            return as_of_time(as_of, self.zone)
        return datetime.now(UTC)


def _alone(**keys: Any) -> Plan | None:
    """The plan of a config with little but these keys, if they are right."""
    try:
        plan = make_plan(SMALLEST_CONFIG | {"name": _UNNAMED, "output": "audits"} | keys)
        plan.output()
    except FairpipeError:
        return None
    return plan
