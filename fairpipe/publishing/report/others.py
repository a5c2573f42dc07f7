"""After a verdict's leading figures: who else is out of bounds, and whose rows cannot tell."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from markupsafe import Markup

from fairpipe.audit.result import Result
from fairpipe.base.notices import WITHHELD
from fairpipe.base.wording import amount, counted, figure
from fairpipe.checks.breaches import Pair, Standing, weight
from fairpipe.checks.messages import doubt
from fairpipe.cubes.grid import Indices
from fairpipe.publishing.report import tree, words
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.scope import Member

MOST_NAMED = 12


def counts(measure: Measure, result: Result) -> str:
    """`805 of 1,795`; nothing where the sums are not numbers of cases."""
    part, whole = measure.numerator, measure.denominator
    if part is None or whole is None or words.unit_of(measure.term) != "percent":
        return ""
    roles = result.cubes.roles(measure.scope)
    is_weighted = roles.weight is not None and roles.weights == "sampling"
    return "" if is_weighted or roles.is_soft else f"{figure(part)} of {figure(whole)}"


def group_of(measure: Measure) -> str:
    member = measure.scope[-1]
    assert isinstance(member, Member)
    return words.group(member.key or ())


def named(measure: Measure) -> Markup:
    """Quotes keep a band such as 45 to 61 apart from the figures around it."""
    group = group_of(measure)
    return words.name(group if group[:1].isalpha() else f"“{group}”")


def standing_of(test: Finding, result: Result) -> Standing | None:
    """It names the side that is worse off."""
    term = test.measure and test.measure.term
    if not isinstance(term, s.Disparity):
        return None
    side = words.better_side(term.term, result.plan.config.positive_is)
    return Standing.of(test, names_higher=side < 0)


def groups(test: Finding, standing: Standing, result: Result) -> Iterator[Markup]:
    def with_value(pair: Pair) -> Markup:
        value = amount(pair.group.value, words.unit_of(pair.group.term))
        return named(pair.group) + f" ({value})"

    def with_size(pair: Pair) -> Markup:
        sides = [pair.group, pair.other] if pair.is_other_less_sure else [pair.group]
        names = Markup(" against ").join(map(named, sides))
        less_sure = sides[-1]
        if less_sure.rows is None:
            return names
        size = counts(less_sure, result) or counted(less_sure.rows - less_sure.undecided, "row")
        return names + f" ({size})"

    def listed(heading: str, places: Indices, entry: Callable[[Pair], Markup]) -> Markup:
        return _listed(heading, (entry(standing.pair(each)) for each in places), len(places))

    yield listed("Also out of bounds", standing.rest(is_beyond_chance=True), with_value)
    unsure = standing.rest(is_beyond_chance=False)
    yield listed("Out of bounds, but too few cases to tell from chance", unsure, with_size)
    if test.status != "pass" or test.bounds is None:
        yield listed(
            "In bounds, but too few cases to rule out a breach", standing.unsure_inside, with_size
        )


def not_compared(test: Finding, result: Result) -> Markup:
    breakdown = test.measure.breakdown if test.measure else None
    if breakdown is None:
        return Markup()
    found = breakdown.groups
    keys = [breakdown.groups.keys[place] for place in breakdown.without_value]
    keys += [key for key in (*found.lacking, *found.left_out) if None not in key]
    config, withheld, more = result.plan.config, (WITHHELD,) * len(found.grouping), Markup()
    if withheld in keys and config.min_group_size < config.least_published:
        keys.remove(withheld)
        judged = (
            f"those of {config.min_group_size:,} or more" if config.min_group_size > 1 else "they"
        )
        more = Markup(
            "The figures omit groups of fewer than {:,} people, but {} count for the verdict."
        ).format(config.least_published, judged)
    names = _listed("Not compared", (words.name(words.group(key)) for key in keys), len(keys))
    return Markup(" ").join(filter(None, [names, more]))


def tests(finding: Finding, leading: Finding, result: Result) -> Iterator[Markup | str]:
    """What the check's other tests found."""
    leaves = [part for part in finding.walk() if not part.parts]
    alike = [part for part in leaves if part.status == finding.status]
    if len(leaves) < 2:
        return
    is_by_group = isinstance(finding.formula, s.ForEach) and len(finding.parts) == len(leaves)
    total = f"{len(leaves):,} {'groups' if is_by_group else 'tests'}"
    if finding.status == "pass" and len(alike) == len(leaves):
        yield f"That is the closest of {total}, which all {'pass' if is_by_group else 'hold'}."
        return
    verbs = {"pass": ("holds", "hold"), "fail": ("fails", "fail")}
    verb = verbs.get(finding.status, ("is unsettled", "are unsettled"))[len(alike) > 1]
    yield f"Of {'the' if is_by_group else 'the check’s'} {total}, {len(alike):,} {verb}."
    if finding.status == "pass" or tree.has_alternatives(finding):
        return
    rest = sorted((part for part in alike if part is not leading), key=doubt)
    is_sure = [part.status != "fail" or weight(part).is_beyond_chance for part in rest]
    heading = "Also failing" if finding.status == "fail" else "Also unsettled"
    for wanted, said in (
        (True, heading),
        (False, "Failing, but too few cases to tell from chance"),
    ):
        parts = [part for part, sure in zip(rest, is_sure, strict=True) if sure == wanted]
        yield _listed(said, (_test(part, leading, result) for part in parts), len(parts), "; ")
    if finding.status == "fail":
        parts = [part for part in leaves if part.status == "inconclusive"]
        entries = (_test(part, leading, result) for part in parts)
        yield _listed("Too few cases to tell", entries, len(parts), "; ")


def _test(part: Finding, leading: Finding, result: Result) -> Markup:
    """By what sets it apart from the leading one."""
    moves = [move for move in part.scope if move not in leading.scope]
    names = [
        words.group(move.key or ()) if isinstance(move, Member) else words.world((move,))
        for move in moves
    ]
    if isinstance(part.formula, s.Test) and part.formula != leading.formula:
        term, other = part.formula.term, getattr(leading.formula, "term", None)
        if isinstance(term, s.Disparity) and isinstance(other, s.Disparity) and term.by == other.by:
            term = term if term.term == other.term else term.term
        names.insert(0, words.title(term, result.plan.config.positive_is))
    text = words.name(", ".join(names) or "another part")
    if (standing := standing_of(part, result)) is not None and len(standing.outside):
        outside = (named(standing.pair(each).group) for each in standing.outside)
        return text + Markup(" ({})").format(_joined(outside, len(standing.outside), ", "))
    if part.measure is None or part.measure.value is None:
        return text
    return text + f" ({amount(part.measure.value, words.unit_of(part.measure.term))})"


def _listed(heading: str, entries: Iterable[Markup], count: int, joint: str = ", ") -> Markup:
    return Markup("{}: {}.").format(heading, _joined(entries, count, joint)) if count else Markup()


def _joined(entries: Iterable[Markup], count: int, joint: str) -> Markup:
    more = f" and {count - MOST_NAMED:,} more" if count > MOST_NAMED else ""
    return Markup(joint).join(islice(entries, MOST_NAMED)) + more
