"""Statuses and names as text, and a result as JUnit XML for CI servers."""

import re
from collections import Counter
from typing import TYPE_CHECKING
from xml.etree import ElementTree

if TYPE_CHECKING:
    from fairpipe.audit.result import Result

SIGNS = {"pass": "✓", "fail": "✗", "no_data": "∅", "inconclusive": "?"}
NO_PASS_MARK = "has no pass mark, so its impact ratios are not judged"
# What XML forbids, what would break a line, and what would reorder the text around it.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """The text with its control characters spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def status_text(status: str) -> str:
    return f"{SIGNS[status]} {status.replace('_', ' ')}"


def has_no_pass_mark(result: "Result") -> bool:
    """It has hiring tables and judged nothing, so “passed” would be taken for a finding."""
    hiring, formulas = result.plan.config.hiring, [each.formula for each in result.verdicts]
    is_default = hiring is not None and formulas == [hiring.default_check["formula"]]
    return is_default and result.status == "pass"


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
            message = visible(f"{each.status}: {each.with_waiver}")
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
