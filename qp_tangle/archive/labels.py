"""A folder's slides with what people have marked or corrected on them, as a dataset."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.archive.document import is_persons, mark, runs_of
from qp_tangle.archive.drawn import drawn_by_people, exclusions_beside, named, read_shapes
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.archive.viewer import stated_mpp
from qp_tangle.detection.regions import is_exclusion
from qp_tangle.detection.shape_roles import report_roles
from qp_tangle.errors import InputError
from qp_tangle.files import safe_name
from qp_tangle.labels.dataset import Dataset, load_dataset
from qp_tangle.labels.roles import is_anatomy
from qp_tangle.names import bare_name
from qp_tangle.progress import Progress, tracked
from qp_tangle.settings import LabelSettings
from qp_tangle.slides.slide import open_slide
from qp_tangle.tables import write_table


def download_dataset(
    slides: Sequence[ArchiveSlide],
    names: str,
    settings: LabelSettings,
    work: Path,
    progress: Progress,
) -> Dataset:
    """The slides that have labels, with the case and pixel size that each item's metadata gives."""
    paths, cases, known_mpp = [], [], {}
    uses = Counter(bare_name(slide.item["name"]) for slide in slides)
    for slide in tracked(slides, len(slides), "Fetching labelled slides", progress):
        if labels := _labels(slide, names):
            # Labels pair with slides by name, and names repeat in subfolders.
            stem = safe_name(Path(slide.item["name"]).stem)
            if uses[bare_name(slide.item["name"])] > 1:
                stem += f" {slide.item['_id'][-6:]}"
            paths.append(path := slide.fetch(work / "slides" / stem, stem=stem))
            with open_slide(path) as opened:
                slide.check_frame(opened)
            write_annotations(work / "labels" / f"{path.name}.geojson", labels)
            if mpp := stated_mpp(slide.item):
                known_mpp[path.name] = mpp
            case = slide.metadata("case") or slide.name
            cases.append({"slide": path.name, "case": case, "split": slide.metadata("split")})
    if not paths:
        raise InputError(
            f"None of the {len(slides)} slides in that folder has annotations"
            f"{f' named {names}' if names else ''} that a person made or corrected."
        )
    write_table(sheet := work / "metadata.csv", ("slide", "case", "split"), cases)
    settings = settings.model_copy(update={"cases": sheet})
    return load_dataset(paths, work / "labels", settings, progress, known_mpp=known_mpp)


def _labels(slide: ArchiveSlide, names: str) -> list[Annotation]:
    """People's shapes, and results that they corrected. A model must not learn its own guesses."""
    listed = slide.archive.annotations(slide.item["_id"])
    records = named(listed, names)
    results = [a for a in records if mark(a).get("role") == "objects"]
    # A click and the outlines that models gave it are one object. The newest outline stands.
    kept: list[Annotation] = []
    for run in reversed(runs_of(results)):
        wholes = [slide.archive.annotation(record["_id"]) for record in run]
        if any(map(is_persons, wholes)):  # a class that needed no correction is not background
            kept += _not_covered([i for whole in wholes for i in read_shapes(slide, whole)], kept)
    drawn = drawn_by_people(slide, records)
    clicks = [item for item in drawn if not item.geometry.area]
    # Anatomy is drawn for analyses, and does not say that anyone has searched it.
    areas = [item for item in drawn if item.geometry.area and not is_anatomy(item)]
    report_roles(slide.name, {"anatomy, not used": list(filter(is_anatomy, drawn))})
    labels = kept + _not_covered(clicks, kept) + areas
    if all(map(is_exclusion, labels)):
        return []
    return labels + exclusions_beside(slide, listed, records)


def _not_covered(items: Sequence[Annotation], others: Sequence[Annotation]) -> list[Annotation]:
    """A mask has the id of its click, which can lie beside it."""
    tree = shapely.STRtree([item.geometry for item in others if item.kind == "detection"])
    ids = {item.id for item in others}
    return [
        item
        for item in items
        if item.id not in ids
        and not tree.query(item.geometry.representative_point(), "intersects").size
    ]
