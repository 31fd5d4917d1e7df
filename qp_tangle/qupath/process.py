"""QuPath, through paquo, in a process of its own that starts when it is first needed."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from typing import Any

from qp_tangle.errors import InputError, SlideError

_REMEDY = (
    "Install QuPath 0.4 or later from https://qupath.github.io, and set PAQUO_QUPATH_DIR to its "
    "folder. Without it, run `qp-tangle analyze PROJECT`, and load each objects.geojson in QuPath "
    "with File > Import objects from file."
)


class QuPath:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        """Raises `InputError` if there is no QuPath that can be used."""
        if self._process:
            return
        if find_spec("paquo") is None:
            raise InputError(
                "Writing to a project needs paquo and QuPath. In the qp-tangle folder, run: "
                f"pip install '.[qupath]'. {_REMEDY}"
            )
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "qp_tangle.qupath.jvm"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        answer = self._ask("version")
        version = [int(part) for part in re.findall(r"\d+", answer.get("value", ""))]
        if version < [0, 4]:
            self.close()
            cause = answer.get("error") or f"the one found is version {answer['value']}"
            raise InputError(f"Writing to a project needs QuPath ({cause}). {_REMEDY}")

    def run(self, what: str, task: str, *arguments: object) -> None:
        """Call a function of `jvm`. `what` completes the sentence "QuPath could not"."""
        self.start()
        if cause := self._ask(task, *map(str, arguments)).get("error"):
            self.close()  # in case it is out of memory
            raise SlideError(f"QuPath could not {what} ({cause}). The project is as it was.")

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None

    def _ask(self, *request: str) -> dict[str, Any]:
        assert self._process and self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline() or '{"error": "Java stopped"}')
