"""Runs a config's flow once for each stage, killed as that stage ends. Prints the exit codes."""

import json
import os
import pkgutil
import signal
import sys

TASKS = "load", "transform", "read", "estimate", "check"
STAGES = *TASKS, "writing"


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def die_while_writing(event, arguments):
    """Some of the run's files are on disk, and the rest are not."""
    if event == "open" and str(arguments[0]).endswith("evidence.arrow"):
        die()


def run_until(stage, config):
    from fairpipe import audit_flow
    from fairpipe.orchestration import tasks

    if stage in TASKS:
        getattr(tasks, stage).on_completion(die)
    else:
        sys.addaudithook(die_while_writing)
    audit_flow(config)


def main(config):
    # Forking after the imports pays for them once.
    libraries = "torch", "great_expectations", "prefect.flow_engine", "prefect.task_engine"
    for module in ("fairpipe:audit_flow", "fairpipe:publish", *libraries):
        pkgutil.resolve_name(module)
    codes = {}
    for stage in STAGES:
        if (child := os.fork()) == 0:
            try:
                run_until(stage, config)
            finally:
                os._exit(0)
        codes[stage] = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(json.dumps(codes))


if __name__ == "__main__":
    main(sys.argv[1])
