"""The points on an item, outlined and stored as an annotation of their own."""

from collections.abc import Sequence
from dataclasses import replace

import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.archive_json import elements
from qp_tangle.archive.client import Record
from qp_tangle.archive.document import checked
from qp_tangle.archive.drawn import drawn_in, name_of, named
from qp_tangle.archive.results import Slot, publish
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.detection.shape_roles import is_lesion_class
from qp_tangle.errors import InputError
from qp_tangle.labels.outline import FAILED, STATUS, outline_clicks
from qp_tangle.progress import Progress
from qp_tangle.settings import MaskSettings
from qp_tangle.slides.slide import Slide


def store_masks(
    stored: ArchiveSlide, slide: Slide, names: str, settings: MaskSettings, progress: Progress
) -> str:
    """Outline the points of the annotations of those names. Returns how that went."""
    records = named(stored.archive.annotations(stored.item["_id"]), names)
    outlined = outline_clicks(slide, _marks(stored, records), settings, progress)
    # In the class's colour: HistomicsUI's default black does not show on stain.
    masks = [replace(a, kind="detection", color=None) for a in outlined if STATUS in a.metadata]
    failed = sum(item.metadata[STATUS] == FAILED for item in masks)
    about = f"Outlined {len(masks) - failed} of {len(masks)} points."
    if failed:
        about += " The others have no stained body near them, and stay as points."
    slot = Slot.of("masks", names)
    documents = checked(slot.name, about, elements(masks))
    publish(stored, slot, documents, progress, result="", settings=settings.model_dump())
    return about


def _marks(stored: ArchiveSlide, records: Sequence[Record]) -> list[Annotation]:
    """The points, and the shapes that have a lesion's class, whose boxes can stand for points."""
    is_public = stored.archive.folder(stored.item["folderId"])["public"]
    marks = []
    for record in records:
        items = drawn_in(stored, record)
        items = [i for i in items if isinstance(i.geometry, shapely.Point) or is_lesion_class(i)]
        # The masks get the folder's readers, and a task's token may not restrict them.
        if items and is_public and not record.get("public"):
            raise InputError(
                f"The annotation {name_of(record)} is private, and anyone could read its masks. "
                "Name only public annotations, or download it for `qp-tangle masks`."
            )
        marks += items
    if not marks:
        raise InputError(f"{stored.name} has no points to outline. Put one on each lesion.")
    return marks
