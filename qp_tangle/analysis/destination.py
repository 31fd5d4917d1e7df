"""The folder that a run writes to: who may write there, and which results are already done."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from qp_tangle.analysis.object_store import GEOJSON
from qp_tangle.analysis.slide import SUMMARY
from qp_tangle.burden.summary import Summary
from qp_tangle.errors import InputError
from qp_tangle.files import sha256
from qp_tangle.methods.catalogue import Model
from qp_tangle.settings import Settings


@contextmanager
def claimed(out: Path, subfolders: Iterable[Path] = ()) -> Iterator[None]:
    """Keep other runs out of a folder, and clear away what a killed one left half written."""
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing to {out}. Wait, or choose another --out."
        ) from None
    try:
        for scratch in [
            path for folder in {out, *subfolders} for path in folder.glob(".partial-*")
        ]:
            if not any(scratch.glob("*.old")):  # killed between two renames: the only copy
                shutil.rmtree(scratch, ignore_errors=True)
        yield
    finally:
        lock.release()


def read_summary(folder: Path) -> Summary | None:
    try:
        return Summary.model_validate_json((folder / SUMMARY).read_bytes())
    except (OSError, ValidationError):
        return None


def earlier_result(folder: Path, model: Model) -> Summary | None:
    """A run replaces only the same model's result, and refuses a folder that holds all else."""
    if not folder.exists():
        return None
    if (earlier := read_summary(folder)) is None:
        if not folder.is_dir() or any(folder.iterdir()):
            raise InputError(f"{folder} is in the way, and is not a result. Choose another --out.")
    elif (name := earlier.provenance.model.name) != model.card.name:
        raise InputError(f"{folder} holds a result of the model {name}. Choose another --out.")
    return earlier


def is_edited(folder: Path, summary: Summary) -> bool:
    return (folder / GEOJSON).exists() and sha256(folder / GEOJSON) != summary.geojson_sha256


def refuse_if_edited(folder: Path, summary: Summary | None) -> None:
    if summary and is_edited(folder, summary):
        raise InputError(f"{folder / GEOJSON} has been edited. Move it, or choose another --out.")


def method(model_sha256: str, settings: Settings, regions_sha256: str | None) -> str:
    """All that decides a slide's result. A run may go on with another device, or version."""
    chosen = settings.model_dump_json(exclude={"device"}, exclude_defaults=True)
    return f"{model_sha256} {regions_sha256} {chosen}"
