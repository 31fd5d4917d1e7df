"""What a task writes into its job's log."""

import logging
import re
from html import escape
from pathlib import Path

from .form import Form


class JobLog(logging.Handler):
    """Messages in the form's words, and progress as the tags that the worker reads.

    All goes to one stream, since the worker keeps no order between two.
    """

    def __init__(self, form: Form, scratch: Path) -> None:
        super().__init__()
        self._form, self._shown = form, ("", -1)
        self._scratch = re.escape(str(scratch))

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + self._plain(record.getMessage()), flush=True)

    def progress(self, stage: str, fraction: float) -> None:
        if (state := (stage, int(100 * fraction))) != self._shown:  # each one is a request
            self._shown = state
            comment = f"<filter-comment>{escape(stage, quote=False)}</filter-comment>"
            print(f"{comment}<filter-progress>{fraction:.2f}</filter-progress>", flush=True)

    def fail(self, cause: str) -> None:
        """End with the cause. The worker adds lines of its own, so it is the job's status too."""
        line = "Error: " + " ".join(self._plain(cause).split())
        self.progress(line, 1)
        print(line, flush=True)

    def _plain(self, message: str) -> str:
        """Without the files that the task made for itself, which its user never sees."""
        for pattern, meaning in (
            (rf"({self._scratch}/labels/)?(\S+\.\w+)\.geojson", r"\2 (its annotations)"),
            (rf"{self._scratch}/labels\b", "The folder"),
            (rf"({self._scratch}/)?\bmetadata\.csv", "The slides' metadata"),
            (rf"{self._scratch}/(slides/[^/]+/|slide/)?", ""),
        ):
            message = re.sub(pattern, meaning, message)
        return self._form.in_own_words(message)
