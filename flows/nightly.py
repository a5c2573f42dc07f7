"""Audit every config in a folder, and make one digest: python flows/nightly.py configs"""

import sys
from pathlib import Path
from typing import Any

from fairpipe import audit_flow, tasks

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
    due = flow_run.scheduled_start_time
    # A state is returned, not raised, so that one broken audit does not stop the others.
    states = {
        config.name: audit_flow(config.absolute(), output=output, as_of=due, return_state=True)
        for config in configs
    }
    outcomes = {name: state.result(raise_on_failure=False) for name, state in states.items()}
    tasks.digest(outcomes, key="nightly", notify=notify)

    if broken := [name for name, state in states.items() if not state.is_completed()]:
        return Failed(name="Incomplete", message=f"could not finish: {', '.join(broken)}")
    if failing := [name for name, state in states.items() if state.name == "Violations"]:
        return Completed(name="Violations", message=f"did not pass: {', '.join(failing)}")
    return Completed(message="all passed")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    with tasks.connected():
        ending = nightly(*sys.argv[1:], return_state=True)
    print(ending.message)
    sys.exit({"Completed": 0, "Violations": 1, "BadInput": 2}.get(str(ending.name), 3))
