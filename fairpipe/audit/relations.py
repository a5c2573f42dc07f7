"""The worlds that a relation may reach."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fairpipe.audit.config.model import Config
from fairpipe.audit.routes import start_of
from fairpipe.statel.scope import Scope, Start, Transform
from fairpipe.statel.syntax import SELF


def candidates(
    scope: Scope, name: str, config: Config, files: Mapping[str, Sequence[str]]
) -> Iterator[Scope]:
    """The relation's worlds, before `within` sorts any out."""
    relation = config.relations[name]
    for world in dict.fromkeys(relation.worlds or ()):
        if world == SELF:
            yield scope
            continue
        is_random = any(step.is_random for step in config.transforms[world])
        for repeat in range(1, relation.repeats + 1 if is_random else 2):
            yield (*scope, Transform(world, repeat))
    start = scope[0] if scope and isinstance(scope[0], Start) else Start()
    for file in files.get(name, ()):
        # The file takes the source's place, so the moves made so far apply to it too.
        yield (replace(start, relation=name, file=file), *scope[len(start_of(scope)) :])
