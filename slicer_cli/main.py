"""The container's entry point, which speaks slicer_cli_web's protocol."""

import json
import logging
import sys
import tempfile
from collections.abc import Sequence
from html import escape
from pathlib import Path

from qp_tangle.errors import QpTangleError, describe_os_error
from qp_tangle.program import run_program

from .form import Form
from .spec import FORMS, MASKS, TRAIN


def run(arguments: Sequence[str]) -> int:
    match list(arguments):
        case ["--list_cli"]:
            print(json.dumps({name: {"type": "python"} for name in FORMS}))
        case [name, "--xml"] if name in FORMS:
            print(FORMS[name].xml())
        case [name, *rest] if name in FORMS:
            return _run_task(name, rest)
        case _:
            print("Usage: qp-tangle-tasks --list_cli | TASK --xml | TASK --help", file=sys.stderr)
            return 2
    return 0


def _run_task(name: str, words: Sequence[str]) -> int:
    form = FORMS[name]
    arguments, log = form.parse(name, words), _Log(form)
    logger = logging.getLogger("qp_tangle")
    logger.handlers = [log]
    logger.setLevel(logging.INFO)
    try:
        from . import tasks

        task = {MASKS: tasks.outline_points, TRAIN: tasks.train}.get(name, tasks.analyze)
        with tempfile.TemporaryDirectory() as scratch:
            print(task(arguments, Path(scratch), log.progress))
    except (QpTangleError, OSError) as error:
        message = describe_os_error(error) if isinstance(error, OSError) else str(error)
        print(f"Error: {form.in_own_words(message)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Cancelled.", file=sys.stderr)
        return 130
    log.progress("Done", 1)
    return 0


class _Log(logging.Handler):
    """Messages for the job's log, and progress as the tags that the worker reads."""

    def __init__(self, form: Form) -> None:
        super().__init__()
        self._form, self._shown = form, ("", -1)

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + self._form.in_own_words(record.getMessage()), file=sys.stderr)

    def progress(self, stage: str, fraction: float) -> None:
        if (state := (stage, int(100 * fraction))) != self._shown:  # each one is a request
            self._shown = state
            comment = f"<filter-comment>{escape(stage, quote=False)}</filter-comment>"
            print(f"{comment}<filter-progress>{fraction:.2f}</filter-progress>", flush=True)


def main() -> None:
    run_program(run)
