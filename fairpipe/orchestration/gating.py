"""A training pipeline's side of the gate: send the event, and wait for the verdict."""

import time
from collections.abc import Mapping
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import emit_event
from prefect.exceptions import ObjectNotFound

from fairpipe.audit.handover import checked_tags
from fairpipe.audit.plan import ConfigLike, PathLike, make_plan
from fairpipe.base.errors import ConfigError, FairpipeError, TransientError
from fairpipe.orchestration.artifacts import key_for
from fairpipe.orchestration.flow import gate_flow

SECONDS_BETWEEN_LOOKS = 1.0


@task(name="ask the gate", task_run_name="ask the gate", cache_policy=NO_CACHE)
def ask_gate(
    config: ConfigLike,
    source: PathLike,
    *,
    tags: Mapping[str, object] | None = None,
    timeout: float = 3600,
) -> bool:
    """Have the served config audit `source`, and give whether it passed. No verdict raises."""
    settings = make_plan(config, loads_models=False).config
    if (trigger := settings.trigger) is None:
        raise ConfigError(f"audit {settings.name!r} has no `trigger`")
    # The gate looks for a relative path under its root, where another file may have that name.
    named = str(Path(source).absolute() if source and Path(source).exists() else source)
    with get_client(sync_client=True) as client:
        try:
            gate = client.read_deployment_by_name(f"{gate_flow.name}/{key_for(settings.name)}")
        except ObjectNotFound:
            raise FairpipeError(
                f"this Prefect server has no gate for {settings.name!r}; start `fairpipe serve` "
                "on its config, and set PREFECT_API_URL as that says"
            ) from None

        def runs() -> list[FlowRun]:
            newest = client.read_flow_runs(
                deployment_filter=DeploymentFilter(id=DeploymentFilterId(any_=[gate.id])),
                sort=FlowRunSort.EXPECTED_START_TIME_DESC,
            )
            return [run for run in newest if run.parameters.get("source") == named]

        # An earlier verdict on the same path was about another file.
        earlier = {run.id for run in runs()}
        resource = trigger.resource.replace("*", settings.name)
        payload = {"source": named, "tags": checked_tags(tags or {})}
        emit_event(trigger.event, {"prefect.resource.id": resource}, payload=payload)
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            for state in (run.state for run in runs() if run.id not in earlier):
                if state is not None and state.name in ("Completed", "Violations"):
                    return state.name == "Completed"
                if state is not None and state.is_final():
                    raise FairpipeError(f"the gate ended in {state.name}: {state.message}")
    raise TransientError(f"the gate gave no verdict in {timeout:g} s; is `fairpipe serve` running?")
