"""Runs a config's flow once for each stage, killed as that stage ends. Prints the exit codes."""

import json
import os
import pkgutil
import signal
import sys
from unittest import mock

STAGES = (
    "fairpipe.audit.stages.load",
    "fairpipe.audit.reading.worlds.transform",
    "fairpipe.audit.reading.aggregation.aggregate",
    "fairpipe.audit.stages.compute_statistics",
    "fairpipe.audit.stages.judge",
    # One of the run's files is on disk, and the rest are not.
    "fairpipe.audit.archive.folder._write",
)


def run_until(stage, config):
    from fairpipe import audit_flow

    work = pkgutil.resolve_name(stage)

    def then_die(*arguments):
        work(*arguments)
        if stage != STAGES[-1] or str(arguments[0]).endswith("verdicts.arrow"):
            os.kill(os.getpid(), signal.SIGKILL)

    with mock.patch(stage, then_die):
        audit_flow(config)


def main(config):
    # Forking after the imports pays for them once.
    libraries = "torch", "great_expectations", "prefect.flow_engine", "prefect.task_engine"
    for module in ("fairpipe.orchestration.flow", "fairpipe.publishing.run", *libraries):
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
