"""A result as Markdown for people, and as JUnit XML for CI servers."""

import re
from collections import Counter
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from fairpipe.base.wording import counted

if TYPE_CHECKING:
    from fairpipe.audit.result import Result

SIGNS = {"pass": "✓", "fail": "✗", "no_data": "∅", "inconclusive": "?"}
_MOST_WARNINGS = 20
# What XML forbids, what would break a line, and what would reorder the text around it.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """The text with its control characters spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def status_text(status: str) -> str:
    return f"{SIGNS[status]} {status.replace('_', ' ')}"


def markdown(result: "Result") -> str:
    """A table of the verdicts, violations first, for a pull request or a job's summary."""
    violations = {each.check for each in result.violations}
    passing = sum(each.status == "pass" for each in result.verdicts)
    lines = [
        f"## {_code(result.name)} {'passed' if result.passed else 'did not pass'}",
        "",
        f"{passing:,} of {counted(len(result.verdicts), 'check')} passing, "
        f"{counted(result.rows, 'row')}.",
        "",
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
            status += " (warning)"
        cells = (_code(text).replace("|", "\\|") for text in (each.check, each.message))
        lines.append(f"| {' | '.join([status, *cells])} |")
    if result.warnings:
        lines += ["", "### Warnings", ""]
        lines += [f"- {_code(warning)}" for warning in result.warnings[:_MOST_WARNINGS]]
        if (more := len(result.warnings) - _MOST_WARNINGS) > 0:
            lines.append(f"- and {more:,} more")
    return "\n".join(lines)


def junit(result: "Result") -> str:
    """A test case a check. It fails exactly where the check makes the audit fail."""
    violations = {each.check for each in result.violations}
    name = visible(result.name)
    root = ElementTree.Element("testsuites", name="fairpipe")
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    tags = Counter[str]()
    for each in result.verdicts:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=visible(each.check))
        if each.status != "pass":
            tag = "failure" if each.check in violations else "skipped"
            message = visible(f"{each.status}: {each.message}")
            outcome = ElementTree.SubElement(case, tag, message=message)
            outcome.text = visible(each.formula)
            if tag == "failure":
                outcome.set("type", each.status)
            tags[tag] += 1
        ElementTree.SubElement(case, "system-out").text = visible(each.message)
    if result.warnings:
        ElementTree.SubElement(suite, "system-err").text = "\n".join(map(visible, result.warnings))
    for element in (root, suite):
        element.set("tests", str(len(result.verdicts)))
        element.set("failures", str(tags["failure"]))
        element.set("errors", "0")
        element.set("time", f"{sum(result.seconds.values()):.3f}")
    suite.set("skipped", str(tags["skipped"]))
    ElementTree.indent(root)
    # ASCII with character references reads the same whatever the terminal's encoding.
    body = ElementTree.tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}'


def _code(text: str) -> str:
    """A code span: escapes alone would leave addresses, @names and $formulas$ live on GitHub."""
    text = visible(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"
