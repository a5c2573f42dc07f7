"""`fairpipe schema`"""

import argparse
import json

from fairpipe.cli.options import Commands


def add_parser(commands: Commands) -> None:
    summary = "print the JSON Schema of a config, for editors"
    commands.add_parser("schema", help=summary, description=summary).set_defaults(command=_schema)


def _schema(options: argparse.Namespace) -> int:
    from fairpipe.config.model import Config

    print(json.dumps(Config.model_json_schema(), indent=1, sort_keys=True))
    return 0
