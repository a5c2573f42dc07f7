"""Publishes each pickled result in a process of its own, all at once. Prints the exit codes."""

import json
import os
import pickle
import pkgutil
import sys
from pathlib import Path


def publish_at_once(output, *pickles):
    # Forking after the imports pays for them once. Polars cannot fork after it has worked.
    publish = pkgutil.resolve_name("fairpipe:publish")
    for library in ("torch", "great_expectations"):
        pkgutil.resolve_name(library)
    children = []
    for path in pickles:
        if (child := os.fork()) == 0:
            try:
                publish(pickle.loads(Path(path).read_bytes()), output)  # noqa: S301
                os._exit(0)
            finally:
                os._exit(1)
        children.append(child)
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(each, 0)[1]) for each in children]))


if __name__ == "__main__":
    publish_at_once(*sys.argv[1:])
