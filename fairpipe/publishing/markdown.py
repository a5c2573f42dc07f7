"""A result as Markdown, for a pull request or a job's summary."""

import re

from fairpipe.audit.result import Result
from fairpipe.base.wording import counted, identity
from fairpipe.checks.certificates import kind_of_verdict
from fairpipe.checks.verdict import Verdict
from fairpipe.publishing.formats import NO_PASS_MARK, has_no_pass_mark, status_text, visible
from fairpipe.publishing.report.sentences import sentence

_MOST_WARNINGS = 20
# Words and punctuation of which nothing is markup, or becomes a link.
_PROSE = re.compile(r"(?:(?!www\.)[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ .,;%()+=−–’“”'∞-]|: )*", re.I)


def markdown(result: Result) -> str:
    """A table of the verdicts, violations first."""
    if has_no_pass_mark(result):
        lines = [f"## {_code(result.name)} {NO_PASS_MARK}"]
    else:
        lines = _verdicts(result)
    if result.warnings:
        lines += ["", "### Warnings", ""]
        lines += [f"- {_code(warning)}" for warning in result.warnings[:_MOST_WARNINGS]]
        if (more := len(result.warnings) - _MOST_WARNINGS) > 0:
            lines.append(f"- and {more:,} more")
    return "\n".join(lines)


def _verdicts(result: Result) -> list[str]:
    violations = {each.check for each in result.violations}
    passing = sum(each.status == "pass" for each in result.verdicts)
    label = identity(result.plan.hashes, result.plan.tags)
    lines = [
        f"## {_code(result.name)} {'passed' if result.passed else 'did not pass'}",
        "",
        f"{passing:,} of {counted(len(result.verdicts), 'check')} passing, "
        f"{counted(result.rows, 'row')}.",
        "",
        *([f"Model: {_code(label)}", ""] if label else []),
        "| Status | Check | Finding |",
        "|---|---|---|",
    ]
    for each in sorted(
        result.verdicts, key=lambda v: (v.check not in violations, v.status == "pass")
    ):
        status = status_text(each.status)
        if each.check in violations:
            status = f"**{status}**"
        elif each.status != "pass":
            status += " (waived)" if each.waived else " (warning)"
        finding = " ".join(
            [_finding(each, result), *map(_code, filter(None, [each.why, each.waiver]))]
        )
        cells = (text.replace("|", "\\|") for text in (_code(each.check), finding))
        lines.append(f"| {' | '.join([status, *cells])} |")
    return lines


def _finding(verdict: Verdict, result: Result) -> str:
    """The report's sentence, where there is one."""
    if verdict.finding is None or (said := sentence(verdict, result)) is None:
        return _code(verdict.message)
    attack = kind_of_verdict(verdict.finding, result.cubes)
    text = said.striptags() + (f" {attack}." if attack else "")
    return text if _PROSE.fullmatch(text) else _code(text)


def _code(text: str) -> str:
    """A code span: escapes alone would leave addresses, @names and $formulas$ live on GitHub."""
    text = visible(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"
