"""Audit every config in a folder, and make one digest: python flows/nightly.py configs"""

import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairpipe import ConfigError, audit_flow, tasks

# isort: split
# Imported after fairpipe, Prefect sends no usage data.
from prefect import State, flow
from prefect.runtime import flow_run
from prefect.states import Completed, Failed


@flow(name="fairpipe-nightly")
def nightly(
    folder: str = "configs", output: str | None = None, notify: dict[str, str] | None = None
) -> State[Any]:
    """`notify` is a channel for the digest, such as {"block": "slack-webhook/audits"}."""
    configs = sorted(Path(folder).glob("[!.]*.y*ml"))
    if not configs:
        return Failed(name="BadInput", message=f"{folder} holds no .yaml config")
    due, twins = flow_run.scheduled_start_time, sharing_a_name(configs)
    # A state is returned, not raised, so that one broken audit does not stop the others.
    states = {
        config.name: twins.get(config)
        or audit_flow(config.absolute(), output=output, as_of=due, return_state=True)
        for config in configs
    }
    outcomes = {name: state.result(raise_on_failure=False) for name, state in states.items()}
    tasks.digest(outcomes, key="nightly", notify=notify)

    if broken := [name for name, state in states.items() if not state.is_completed()]:
        return Failed(name="Incomplete", message=f"could not finish: {', '.join(broken)}")
    if failing := [name for name, state in states.items() if state.name == "Violations"]:
        return Completed(name="Violations", message=f"did not pass: {', '.join(failing)}")
    return Completed(message="all passed")


def sharing_a_name(configs: list[Path]) -> dict[Path, State[Any]]:
    """Each would take the other's runs for its own history, so neither is audited."""
    files = defaultdict(list)
    for config in configs:
        # A broken config is reported by its own run.
        with suppress(ConfigError):
            files[tasks.plan.fn(config).config.name].append(config)
    refused: dict[Path, State[Any]] = {}
    for name, twins in files.items():
        if len(twins) > 1:
            listed = " and ".join(each.name for each in twins)
            error = ConfigError(f"{listed} have the name {name!r}; give each a name of its own")
            refused |= dict.fromkeys(twins, Failed(name="BadInput", data=error))
    return refused


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    with tasks.connected():
        ending = nightly(*sys.argv[1:], return_state=True)
    print(ending.message)
    sys.exit({"Completed": 0, "Violations": 1, "BadInput": 2}.get(str(ending.name), 3))
