"""Verdicts in the light of time: empty windows, the previous run, and the guards."""

from fairpipe.audit.checks.base import Check
from fairpipe.audit.model import Model
from fairpipe.audit.nightly.coherence import looks_back
from fairpipe.audit.nightly.previous import judge_with_previous
from fairpipe.audit.results.verdict import Verdict
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import scope_text


def judged(check: Check, model: Model) -> Verdict:
    config = model.config
    start = check.start(config)
    # A count of nothing would pass `count(…) == 0`. A monitor has its ledger to go on.
    if start and check.keyword != "monitor" and model.emptiness(start) is not None:
        formula = to_text(check.expand(config, model.classes(start)))
        where, confidence = scope_text(start), check.confidence_in(config)
        message = f"{where}: there is no row in it"
        return Verdict(
            check.name, "no_data", None, formula, message, check.severity, where, confidence
        )
    return judge_with_previous(check, model) if looks_back(check, config) else check.judge(model)


def verdicts(model: Model) -> list[Verdict]:
    """Each check's, and then a failure for each objection to the rows."""
    return [judged(check, model) for check in model.config.checks] + [
        # Not no_data, which `fail_on` could let pass.
        Verdict(each.name, "fail", each.value, each.rule, each.message)
        for each in model.reading(()).objections
    ]
