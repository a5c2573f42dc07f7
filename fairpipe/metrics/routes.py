"""Where a scope's answers are found: which world is read, and which of its cells."""

from dataclasses import dataclass, replace

from fairpipe.cubes.specs import AggregateSpec, RanksSpec, Spec
from fairpipe.data.settings import DataSettings
from fairpipe.metrics.catalog import innermost
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import (
    Member,
    Move,
    Restrict,
    Scope,
    Start,
    Transform,
    at_present,
    is_previous,
    start_of,
    starting_with,
)


@dataclass(frozen=True)
class Route:
    """A world that is read, and the restrictions that are left to apply to its cells."""

    world: Scope
    rows: tuple[s.Row, ...]
    members: tuple[Member, ...]

    @property
    def member_columns(self) -> s.Grouping:
        return tuple(dict.fromkeys(name for member in self.members for name in member.grouping))

    @property
    def spec(self) -> AggregateSpec:
        return AggregateSpec.deciding(*self.rows) | AggregateSpec.by(self.member_columns)

    def reads_decisions(self, term: s.Term) -> bool:
        """Whether a term that holds no other depends on them, here."""
        return innermost(term).reads_decision or any(map(s.names_decision, (term, *self.rows)))

    def asking(self, spec: Spec) -> Spec:
        """What the world must give, for this of the restricted rows."""
        return (replace(spec, given=self.rows) if isinstance(spec, RanksSpec) else spec) | self.spec


def route(scope: Scope, settings: DataSettings) -> Route:
    scope = settings.resolved(scope)
    if is_previous(scope):
        # That run's rows take the source's place, so the moves made so far apply to them too.
        found = route(at_present(scope), settings)
        run = {"is_previous": True, "is_pinned": start_of(scope).is_pinned}
        return replace(found, world=starting_with(found.world, **run))
    world: list[Move] = []
    rows: list[s.Row] = []
    members: list[Member] = []
    for move in scope:
        match move:
            case Restrict(row):
                rows.append(row)
            case Member():
                members.append(move)
            case Start():
                world.append(move)
            case Transform(name):
                world += map(Restrict, rows)
                rows = []
                if not _treats_groups_alike(name, members, settings):
                    world += members
                    members = []
                world.append(move)
    return Route(tuple(world), tuple(rows), tuple(members))


def _treats_groups_alike(name: str, members: list[Member], settings: DataSettings) -> bool:
    """Whether transforming all groups at once gives each what transforming it alone would."""
    columns = {column for member in members for column in member.grouping}
    is_row_wise = all(step.row_wise for step in settings.transforms[name])
    return is_row_wise and columns.isdisjoint(settings.changed_by[name])
