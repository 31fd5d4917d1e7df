"""A report's files, in a folder that may also hold people's own."""

import contextlib
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock

from qp_tangle.errors import InputError
from qp_tangle.files import keep_copy, sha256, write_json

logger = logging.getLogger(__name__)

_EDITABLE = (".csv", ".svg", ".txt", ".xlsx")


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
            hashes = {name: sha256(draft / name) for name in names if name.endswith(_EDITABLE)}
            record |= {"command": self.command, "files": names, "files_sha256": hashes}
            write_json(draft / self.record_name, record)
            with FileLock(self.path / ".report.lock"):
                earlier = self.check_free(names)
                self._keep_edited(earlier, hashes)
                # The files are claimed first, so that an interrupted run can be repeated.
                claim = {key: record[key] for key in ("format_version", "command")}
                write_json(self.path / self.record_name, claim | {"files": [*{*earlier, *names}]})
                for path in [*self.path.glob("*.csv"), *self.path.glob("figures/*")]:
                    if path.relative_to(self.path).as_posix() in earlier - {*names}:
                        path.unlink()
                for name in names:
                    (self.path / name).parent.mkdir(exist_ok=True)
                    (draft / name).replace(self.path / name)

    def _keep_edited(self, earlier: set[str], new_hashes: dict[str, str]) -> None:
        """Copy the tables and figures that are neither as they were written nor as they will be."""
        for path in [*self.path.glob("*"), *self.path.glob("figures/*")]:
            name = path.relative_to(self.path).as_posix()
            if name in earlier and name.endswith(_EDITABLE):
                record = orjson.loads((self.path / self.record_name).read_bytes())
                known = record.get("files_sha256", {}).get(name), new_hashes.get(name)
                if sha256(path) not in known:
                    logger.warning("%s may have been edited. Kept it as %s.", path, keep_copy(path))
