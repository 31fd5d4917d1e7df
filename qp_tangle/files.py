"""Writing files and folders so that a reader never sees a part, and nobody's work is lost.

`staged` replaces what is there, and so is for files that are known to be the product's own. A path
that a user names goes through `new_file`, which refuses to replace. A file that has to be
rewritten although a person may have changed it goes through `keep_copy` first.
"""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import orjson

from qp_tangle.errors import InputError

Paths = str | Path | Iterable[str | Path]


def path_list(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))


@contextmanager
def staged(target: Path, dropped: Collection[str] = ()) -> Iterator[Path]:
    """Yield a path at which to build a file or folder; on success it becomes `target`.

    A folder keeps the old entries that the new one lacks, but for those named in `dropped`.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if draft.is_dir() and target.is_dir():
            _replace_folder(draft, target, dropped)
        else:
            draft.replace(target)


def _replace_folder(draft: Path, target: Path, dropped: Collection[str]) -> None:
    # Whatever else a person keeps in the folder moves along with it.
    for entry in target.iterdir():
        if entry.name not in dropped and not (draft / entry.name).exists():
            (shutil.copytree if entry.is_dir() else shutil.copy2)(entry, draft / entry.name)
    old = target.replace(draft.with_name(safe_name(draft.name) + ".old"))
    try:
        draft.replace(target)
    except BaseException:
        old.replace(target)
        raise


def refuse_existing(target: Path, remedy: str = "Choose another --out") -> None:
    """Raise an `InputError` that ends in `remedy` if anything is at `target`."""
    if target.exists():
        raise InputError(f"{target} exists, and is never overwritten. {remedy}.")


@contextmanager
def new_file(target: Path, remedy: str = "Choose another --out") -> Iterator[Path]:
    """As `staged`, for a path that must be free both before the work and after it."""
    refuse_existing(target, remedy)
    with staged(target) as draft:
        yield draft
        refuse_existing(target, remedy)


def keep_copy(path: Path) -> Path:
    """Copy `burden.csv` to `burden.kept-1.csv`, or the next free number, and return the copy."""
    copies = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in count(1))
    copy = next(copy for copy in copies if not copy.exists())
    with new_file(copy) as draft:
        shutil.copy2(path, draft)
    return copy


def write_bytes(target: Path, data: bytes) -> None:
    with staged(target) as draft:
        draft.write_bytes(data)


def write_json(target: Path, value: Any) -> None:
    """Write indented JSON, in which a number that is not finite becomes null."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    write_bytes(target, orjson.dumps(value, option=options))


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def safe_name(name: str) -> str:
    """Any text as the name of a file that stays within its folder, on Windows too."""
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$|^$', "_", name)
    if len(raw := name.encode()) > 220:  # a disk allows 255 bytes, and suffixes are added
        start, end = (part.decode(errors="ignore") for part in (raw[:180], raw[-20:]))
        return f"{start}~{hashlib.sha1(raw).hexdigest()[:8]}~{end}"
    return name
