"""One version's answers to the cases, as plain data: `answers.py TREE JOBS`.

It runs as a script, with that version alone on its path.
"""

import io
import json
import logging
import shutil
import sys
import time
import traceback
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import polars as pl
import replay

import fairpipe
from fairpipe.cli import main as command


class Log(logging.Handler):
    """Publishing survives a failed report with a warning, which is a difference too."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.lines = []

    def emit(self, record):
        self.lines.append(record.getMessage())


def answer(config, night, mode, output=None):
    log = Log()
    logging.getLogger("fairpipe").addHandler(log)
    try:
        if mode == "flow" and "source" in config:
            replay.lay_out(night["files"])
            result = fairpipe.audit_flow(config, as_of=night["as_of"])
            run = result.run_dir
        else:
            result = replay.check(config, night, output)
            run = None if mode == "fast" else fairpipe.publish(result)
        return found(result) | (published(Path(run)) if run else {}) | {"log": log.lines}
    except fairpipe.FairpipeError as error:
        return {"error": f"{type(error).__name__}: {error}"}
    except (Exception, pl.exceptions.PanicException) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return {"error": f"CRASH {error!r} at {Path(place.filename).name}:{place.lineno}"}
    finally:
        logging.getLogger("fairpipe").removeHandler(log)


def found(result):
    frames = {
        "verdicts": result.verdicts_frame,
        "statistics": result.statistics_frame,
        "evidence": result.evidence_frame,
    }
    frames |= {f"table {name}": table for name, table in result.tables.items()}
    for verdict in result.verdicts:
        frames |= {f"table {name} of {verdict.check}": t for name, t in verdict.tables.items()}
    return {
        "result": {"status": str(result.status), "passed": result.passed, "rows": result.rows},
        "warnings": list(result.warnings),
        "frames": {name: plain(frame) for name, frame in frames.items()},
    }


def plain(frame):
    return {"types": {k: str(v) for k, v in frame.schema.items()}, "rows": frame.to_dicts()}


def published(run):
    files = [path.relative_to(run).as_posix() for path in run.rglob("*") if path.is_file()]
    return {
        "run": run.resolve().relative_to(Path.cwd()).as_posix(),
        "files": sorted(name for name in files if not name.startswith(("cube/", "csv/"))),
        "verify": verified(run),
    }


def verified(run):
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = command(["verify", str(run), "--json"])
    if status > 1:
        return {"differences": [err.getvalue().strip()], "confirmed": []}
    return json.loads(out.buffer.getvalue())


def answer_case(case, mode, theirs):
    """`theirs` is the release's folder, whose runs this version must verify and continue."""
    config, nights = case["config"], case["nights"][-1:] if mode == "fast" else case["nights"]
    Path("config.json").write_text(json.dumps(config, indent=1))
    Path("as-of").write_text(nights[-1]["as_of"])
    start = time.process_time()
    answers = [answer(config, night, mode) for night in nights]
    seconds = time.process_time() - start
    if theirs:
        others = json.loads(Path(theirs, "answers").read_text())["nights"]
        for ours, other in zip(answers, others, strict=True):
            if "run" in other:
                ours["verify theirs"] = verified(Path(theirs, other["run"]))
        if len(nights) > 1:
            answers[-1]["continued"] = answer(config, nights[-1], "fast", f"{theirs}/audits")
    return {"nights": answers, "seconds": seconds}


def main(tree, jobs):
    assert Path(fairpipe.__file__).is_relative_to(tree), f"{fairpipe.__file__} is not in {tree}"
    for job in json.loads(Path(jobs).read_text()):
        shutil.rmtree(folder := Path(job["folder"]), ignore_errors=True)
        folder.mkdir()
        with chdir(folder):
            case = json.loads(Path(job["case"]).read_text())
            text = json.dumps(answer_case(case, job["mode"], job["theirs"]), default=str)
            # The file is there only once it is whole, since a later comparison may reuse it.
            Path("draft").write_text(text.replace(f"{folder}/", ""))
            Path("draft").replace("answers")


if __name__ == "__main__":
    main(*sys.argv[1:])
