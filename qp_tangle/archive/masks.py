"""The points on an item, outlined and stored as an annotation of their own."""

from dataclasses import replace

from qp_tangle.annotations.archive_json import elements
from qp_tangle.archive.document import checked
from qp_tangle.archive.drawn import drawn_by_people, named
from qp_tangle.archive.results import Slot, publish
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.labels.outline import FAILED, STATUS, outline_clicks
from qp_tangle.progress import Progress
from qp_tangle.settings import MaskSettings
from qp_tangle.slides.slide import Slide


def store_masks(
    stored: ArchiveSlide, slide: Slide, names: str, settings: MaskSettings, progress: Progress
) -> str:
    """Outline the points of the annotations of those names. Returns how that went."""
    records = named(stored.archive.annotations(stored.item["_id"]), names)
    outlined = outline_clicks(slide, drawn_by_people(stored, records), settings, progress)
    # In the class's colour: HistomicsUI's default black does not show on stain.
    masks = [replace(a, kind="detection", color=None) for a in outlined if STATUS in a.metadata]
    failed = sum(item.metadata[STATUS] == FAILED for item in masks)
    about = f"Outlined {len(masks) - failed} of {len(masks)} points."
    about += " The others have no stained body near them, and stay as points." * bool(failed)
    slot = Slot.of("masks", names)
    documents = checked(slot.name, about, elements(masks))
    publish(stored, slot, documents, progress, result="", settings=settings.model_dump())
    return about
