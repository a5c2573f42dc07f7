"""The worlds that a relation may reach."""

from collections.abc import Iterator, Mapping, Sequence

from fairpipe.data.settings import DataSettings
from fairpipe.statel.scope import Scope, Transform, starting_with
from fairpipe.statel.syntax import SELF


def candidates(
    scope: Scope, name: str, settings: DataSettings, files: Mapping[str, Sequence[str]]
) -> Iterator[Scope]:
    """The relation's worlds, before `within` sorts any out."""
    relation = settings.relations[name]
    for world in dict.fromkeys(relation.worlds or ()):
        if world == SELF:
            yield scope
            continue
        is_random = any(step.is_random for step in settings.transforms.get(world, ()))
        for repeat in range(1, relation.repeats + 1 if is_random else 2):
            yield (*scope, Transform(world, repeat))
    for file in files.get(name, ()):
        # The file takes the source's place, so the moves made so far apply to it too.
        yield starting_with(scope, relation=name, file=file)
