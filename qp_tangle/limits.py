"""Refusing input that is too large, before it is read."""

import gzip
import zipfile
from pathlib import Path

from qp_tangle.errors import InputError, QpTangleError

MIB, GIB = 2**20, 2**30


class SizeLimit:
    """The most bytes that one kind of input may have.

    Parameters
    ----------
    max_bytes
        A whole number of MiB.
    remedy
        What the user can do about larger input, as a sentence without its full stop.
    error
        What to raise for larger input.
    """

    def __init__(
        self, max_bytes: int, remedy: str, error: type[QpTangleError] = InputError
    ) -> None:
        self.max_bytes, self._remedy, self._error = max_bytes, remedy, error

    def check(self, subject: str, size_bytes: int) -> None:
        """Raise if `size_bytes` is over the limit. The message starts with `subject`."""
        if size_bytes > self.max_bytes:
            unit, name = (GIB, "GiB") if self.max_bytes >= GIB else (MIB, "MiB")
            raise self._error(
                f"{subject} is over the limit of {self.max_bytes / unit:g} {name}. {self._remedy}."
            )

    def check_file(self, path: Path) -> None:
        self.check(str(path), path.stat().st_size)

    def check_zip(self, path: Path, archive: zipfile.ZipFile) -> None:
        """By the sizes that the zip file at `path` states, which `zipfile` never reads past."""
        self.check(f"{path}, unpacked,", sum(part.file_size for part in archive.infolist()))

    def check_gzip(self, path: Path) -> None:
        """Read a gzip file to its end in little memory, which also verifies its checksum."""
        with gzip.open(path) as file:
            self.check(f"{path}, unpacked,", file.seek(self.max_bytes + 1))

    def read_bytes(self, path: Path) -> bytes:
        self.check_file(path)
        return path.read_bytes()
