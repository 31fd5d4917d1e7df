"""Writing files and folders so that a reader sees the old version or the new, never a part."""

import hashlib
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

Paths = str | Path | Iterable[str | Path]


def path_list(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or folder; on success it becomes `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if draft.is_dir() and target.is_dir():
            _replace_folder(draft, target)
        else:
            draft.replace(target)


def _replace_folder(draft: Path, target: Path) -> None:
    # Whatever else a person keeps in the folder moves along with it.
    for entry in target.iterdir():
        if not (draft / entry.name).exists():
            (shutil.copytree if entry.is_dir() else shutil.copy2)(entry, draft / entry.name)
    old = target.replace(draft.with_name(safe_name(draft.name) + ".old"))
    try:
        draft.replace(target)
    except BaseException:
        old.replace(target)
        raise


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


def folded(name: str) -> str:
    """The same in any letter case, and whether accents are stored apart, as on macOS, or not."""
    return unicodedata.normalize("NFC", name.casefold())


def typed_name(name: str) -> str:
    """As `folded`, and whatever the spacing."""
    return " ".join(folded(name).split())


def bare_name(name: str) -> str:
    """A file's name without folders, letter case or format: `Case1.ome.TIF` gives `case1`."""
    last = folded(re.split(r"[/\\]", name)[-1])
    return re.sub(r"(\.ome)?\.[a-z][a-z0-9]{1,6}(\.gz)?$", "", last)


def safe_name(name: str) -> str:
    """Any text as the name of a file that stays within its folder, on Windows too."""
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$|^$', "_", name)
    if len(raw := name.encode()) > 220:  # a disk allows 255 bytes, and suffixes are added
        start, end = (part.decode(errors="ignore") for part in (raw[:180], raw[-20:]))
        return f"{start}~{hashlib.sha1(raw).hexdigest()[:8]}~{end}"
    return name
