"""What people have changed in a result's own files, objects.geojson and regions.geojson."""

from dataclasses import replace

from qp_tangle.analysis.corrections import Corrections
from qp_tangle.analysis.destination import has_persons_regions
from qp_tangle.analysis.drawn import read_drawn
from qp_tangle.analysis.object_store import GEOJSON
from qp_tangle.analysis.regions_file import REGIONS
from qp_tangle.analysis.result import Result
from qp_tangle.analysis.stored import regions_sha256
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import read_annotations
from qp_tangle.errors import AnnotationError, SlideError
from qp_tangle.files import sha256


def folder_corrections(result: Result) -> Corrections:
    """As objects.geojson has them now. Without that file there are none."""
    file = result.folder / GEOJSON
    if not file.exists():
        return Corrections()
    earlier, digest = result.corrections(), sha256(file)
    if digest == result.summary.geojson_sha256:
        return replace(earlier, file_sha256=digest) if earlier else earlier
    if not file.stat().st_size:  # as a failed export leaves it
        raise SlideError(f"{file} is empty. Save it again, or move it away to start afresh.")
    try:
        current = read_annotations(file)
        found = [item for batch in result.stored_run().objects() for item in batch]
    except AnnotationError as error:
        raise SlideError(f"In {result.folder}, {error}") from None  # it fails this slide alone
    except FileNotFoundError:
        raise SlideError(
            f"{file} has been edited, and without the .parquet files beside it nobody can tell "
            "how. Restore them, or choose another --out."
        ) from None
    corrections = Corrections.between(found, current, earlier.removed_earlier)
    return replace(corrections, file_sha256=digest)


def stored_regions(result: Result) -> list[Annotation]:
    """The regions and exclusions in regions.geojson, which results of 0.3.0 lack."""
    if (result.folder / REGIONS).exists():
        return read_drawn(result.folder)
    if result.summary.provenance.regions_sha256:
        raise SlideError(
            f"{result.folder} has no {REGIONS}. Analyse the slide again with its --regions, which "
            "keeps the corrections."
        )
    return []


def awaits_recount(result: Result) -> bool:
    """Whether either file has been changed since the result was counted."""
    if result.is_edited:
        return True
    if not has_persons_regions(result.folder, result.summary):
        return False
    try:
        digest = regions_sha256(read_drawn(result.folder))
    except SlideError:  # which a recount then names
        return True
    return digest != result.summary.provenance.regions_sha256
