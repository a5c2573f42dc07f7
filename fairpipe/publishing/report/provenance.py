"""What was audited, and how."""

import yaml

from fairpipe.audit.result import Result
from fairpipe.base.wording import counted, figure, round_amount
from fairpipe.publishing.formats import visible
from fairpipe.publishing.report import words
from fairpipe.publishing.report.pages import moment
from fairpipe.publishing.report.parts import Cell, Panel, Table
from fairpipe.store.manifest import Manifest

MOST_INPUTS = 20
LONGEST_CONFIG = 20_000


def size(result: Result) -> str:
    if result.cubes.roles(()).weights != "counts":
        return counted(result.rows, "row")
    return counted(result.cubes.size(()), "case")


def setting(result: Result) -> list[str]:
    """What a reader must know before any figure makes sense."""
    config, roles = result.plan.config, result.cubes.roles(())
    said = []
    if roles.is_soft:
        said.append(f"Each “{roles.score}” counts as the probability of a positive decision.")
    elif roles.prediction is None and isinstance(roles.threshold, int | float):
        said.append(f"A decision is positive where “{roles.score}” ≥ {roles.threshold:.10g}.")
    elif config.columns.prediction is not None:
        said.append(f"The model’s output is “{config.columns.prediction}”.")
    if roles.label is not None:
        said.append(f"The true outcome is “{roles.label}”.")
    if roles.label is not None and roles.task == "binary":
        positive = f"“{roles.positive_label}”" if roles.positive_label else "1, true or yes"
        said[-1] = f"The true outcome is positive where “{roles.label}” is {positive}."
    if config.positive_is is not None and roles.task == "binary":
        said.append(f"A positive decision is {config.positive_is} for the person.")
    if roles.weight is not None and roles.weights == "sampling":
        said.append(f"Figures are weighted by “{roles.weight}”.")
    return said


def error_rates(result: Result) -> str:
    """Many checks at 95% are not one audit at 95%."""
    levels = [each.confidence for each in result.verdicts if each.confidence is not None]
    if not levels:
        return ""
    named = " or ".join(round_amount(level, "percent") for level in sorted(set(levels)))
    total = counted(len(result.verdicts), "check")
    return (
        f"Judged at {named} confidence: {len(levels):,} of {total}. "
        "The error rate is each check’s own, so the more checks there are, the likelier it is that "
        "one of them errs."
    )


def panels(manifest: Manifest) -> list[Panel]:
    facts = {
        "Run": manifest.run_id,
        "As of": moment(manifest.as_of),
        "Published": moment(manifest.published_at),
        "Seed and device": f"{manifest.seed}, {manifest.device}",
        "Seconds": ", ".join(
            f"{name} {figure(round(t, 2))}" for name, t in manifest.seconds.items()
        ),
        "Versions": ", ".join(f"{name} {version}" for name, version in manifest.versions.items()),
    }
    inputs = [
        [Cell(each.name), Cell(words.code(each.sha256) if each.sha256 else "–")]
        for each in manifest.inputs[:MOST_INPUTS]
    ]
    facts |= {f"Model “{visible(name)}”": sha256 for name, sha256 in manifest.models.items()}
    return [
        Panel("The run", table=Table([], [[*map(Cell, fact)] for fact in facts.items()])),
        Panel(
            "Inputs", table=Table(["Name", "SHA-256"], inputs, len(manifest.inputs) - len(inputs))
        ),
    ]


def config_lines(manifest: Manifest) -> list[str]:
    text = yaml.dump(manifest.config, Dumper=_DUMPER, sort_keys=False, allow_unicode=True)
    return [visible(line) for line in words.shortened(text, LONGEST_CONFIG).splitlines()]


_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
