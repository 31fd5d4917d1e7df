"""Many slides into one folder, with one table of their burden."""

import contextlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from qp_tangle.analysis.object_store import GEOJSON
from qp_tangle.analysis.slide import SUMMARY, Result, analyze_slide
from qp_tangle.annotations.annotation import Annotation, report_left_out
from qp_tangle.annotations.pairing import AnnotationSource
from qp_tangle.burden.census import Burden
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.detect import check_threshold
from qp_tangle.detection.regions import is_drawn_area
from qp_tangle.errors import AnnotationError, InputError, QpTangleError, SlideError
from qp_tangle.files import sha256
from qp_tangle.models.catalogue import Model, load_model
from qp_tangle.progress import Progress, prefixed, silent
from qp_tangle.settings import Settings
from qp_tangle.slides.discovery import find_slides, fingerprint
from qp_tangle.slides.slide import Slide, open_slide
from qp_tangle.tables import read_table, write_table

logger = logging.getLogger(__name__)

BURDEN = "burden.csv"
_COLUMNS = ["slide", "region", "class", *(f.name for f in fields(Burden)[2:]), "model", "status"]


@dataclass(frozen=True)
class Batch:
    results: list[Result]
    failures: dict[str, str]
    """The cause, by slide name."""
    table: Path


def analyze(
    slides: str | Path | Iterable[str | Path],
    model: str | Path | Model,
    out: str | Path,
    *,
    regions: str | Path | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Batch:
    """Analyse slides, or the slides in folders, into `out`. One bad slide does not stop the rest.

    `regions` is an annotation file, or a folder of them named after the slides.
    """
    settings, out = settings or Settings(), Path(out)
    paths = find_slides([slides] if isinstance(slides, str | Path) else slides)
    if not isinstance(model, Model):
        model = load_model(model, settings.device)
    check_threshold(model, settings.threshold)
    source = None if regions is None else AnnotationSource(Path(regions))
    for path in paths:
        _check_destination(out / path.name, path, model)

    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing to {out}. Wait, or choose another --out."
        ) from None
    results, failures = [], {}
    try:
        for number, path in enumerate(paths, 1):
            name = path.name if len(paths) == 1 else f"{path.name} ({number} of {len(paths)})"
            try:
                with open_slide(path, settings.mpp) as slide:
                    drawn = _regions_of(slide, source) if source else []
                    folder, tell = out / path.name, prefixed(progress, name)
                    results.append(analyze_slide(slide, model, folder, settings, drawn, tell))
            except QpTangleError as error:
                if isinstance(error, InputError) and not (source and source.path.is_dir()):
                    raise  # the fault is not this slide's, and would fail all the others
                failures[path.name] = str(error)
        if source and len(paths) > 1 and not (source.path.is_dir() or source.names_images):
            logger.warning("All slides got the same regions. For their own, give a folder.")
    finally:
        _write_burden(out, failures, {result.folder.name for result in results})
        lock.release()
    return Batch(results, failures, out / BURDEN)


def _check_destination(folder: Path, slide: Path, model: Model) -> None:
    """A rerun replaces only the same model's earlier result, and only if nobody has edited it."""
    if not folder.exists():
        return
    if (earlier := _read_summary(folder)) is None:
        if not folder.is_dir() or any(folder.iterdir()):
            raise InputError(f"{folder} is in the way, and is not a result. Choose another --out.")
    elif (name := earlier.provenance.model.name) != model.card.name:
        raise InputError(f"{folder} holds a result of the model {name}. Choose another --out.")
    elif earlier.slide.fingerprint != fingerprint(slide):
        raise InputError(f"{folder} is of another slide with this name. Choose another --out.")
    elif (path := folder / GEOJSON).exists() and sha256(path) != earlier.geojson_sha256:
        raise InputError(f"{path} has been edited. Move it, or choose another --out.")


def _regions_of(slide: Slide, source: AnnotationSource) -> list[Annotation]:
    found = source.read(slide.name, slide.frame)
    if found is None:
        raise SlideError(f"{source.path} has no regions for {slide.name}. Name its file after it.")
    areas = [item for item in found if is_drawn_area(item)]
    if not areas:
        raise AnnotationError(f"{source.path} has no area to use as a region of {slide.name}.")
    others = [f"{item.kind} {item.geometry.geom_type}" for item in found if not is_drawn_area(item)]
    report_left_out(source.path, others, "only drawn areas are regions")
    return areas


def _read_summary(folder: Path) -> Summary | None:
    try:
        return Summary.model_validate_json((folder / SUMMARY).read_bytes())
    except (OSError, ValidationError):
        return None


def _write_burden(out: Path, failures: dict[str, str], analysed: set[str]) -> None:
    """The table covers every result and failure in the folder, those of earlier runs too."""
    earlier = []
    with contextlib.suppress(OSError, InputError):
        earlier = read_table(out / BURDEN, {"slide", "status"}.issubset, "a status").rows
    statuses = {
        row.text("slide"): row.text("status")
        for row in earlier
        if row.text("status").startswith("failed") and row.text("slide") not in analysed
    } | {name: f"failed: {cause}" for name, cause in failures.items()}
    rows = [{"slide": name, "status": status} for name, status in statuses.items()]
    for folder in out.iterdir():
        if folder.name not in statuses and (summary := _read_summary(folder)):
            rows += summary.rows()
    if rows:
        write_table(out / BURDEN, _COLUMNS, sorted(rows, key=lambda row: row["slide"].casefold()))
