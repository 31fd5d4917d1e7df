"""A report's files, in a folder that may also hold people's own."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock

from qp_tangle.errors import InputError
from qp_tangle.files import write_json


@dataclass(frozen=True)
class ReportFolder:
    """The JSON file `record_name` lists what `command` wrote. Only that is ever replaced."""

    path: Path
    record_name: str
    command: str
    inputs: Sequence[Path | None] = ()
    """These are never replaced or removed, even if an earlier run wrote them."""

    def check_free(self, names: Iterable[str]) -> set[str]:
        """Refuse to replace what this command did not write. Returns what it wrote before."""
        names, earlier = [self.record_name, *names], set()
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            record = orjson.loads((self.path / self.record_name).read_bytes())
            # The scores and agreements that 0.2.0 stored name neither their command nor files.
            if "format_version" in record and record.get("command", self.command) == self.command:
                earlier = set(record.get("files", names))
        read = {path.resolve() for path in self.inputs if path}
        earlier = {name for name in earlier if (self.path / name).resolve() not in read}
        for name in names:
            if name not in earlier and (self.path / name).exists():
                raise InputError(
                    f"{self.path / name} is in the way, and is not an earlier output of "
                    f"{self.command}. Choose another --out."
                )
        return earlier

    @contextlib.contextmanager
    def replacing(self, record: dict[str, Any]) -> Iterator[Path]:
        """Yield a folder to write in. Once all is written, it replaces an earlier run's files."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as scratch:
            yield (draft := Path(scratch))
            written = (path for path in sorted(draft.rglob("*")) if path.is_file())
            names = [*(path.relative_to(draft).as_posix() for path in written), self.record_name]
            record |= {"command": self.command, "files": names}
            write_json(draft / self.record_name, record)
            with FileLock(self.path / ".report.lock"):
                earlier = self.check_free(names)
                # The files are claimed first, so that an interrupted run can be repeated.
                claim = {key: record[key] for key in ("format_version", "command")}
                write_json(self.path / self.record_name, claim | {"files": [*{*earlier, *names}]})
                for path in [*self.path.glob("*.csv"), *self.path.glob("figures/*")]:
                    if path.relative_to(self.path).as_posix() in earlier - {*names}:
                        path.unlink()
                for name in names:
                    (self.path / name).parent.mkdir(exist_ok=True)
                    (draft / name).replace(self.path / name)
