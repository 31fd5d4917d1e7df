"""What people have drawn on items: regions to analyse, and labels to learn from."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import shapely

from qp_tangle.annotations import archive_json
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.annotations.identity import unedited_ids
from qp_tangle.archive.client import Record
from qp_tangle.archive.document import is_edited, mark
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.detection.classify import choose_forests
from qp_tangle.detection.regions import Regions, is_drawn_area
from qp_tangle.errors import InputError, QpTangleError, SlideError
from qp_tangle.files import bare_name, safe_name
from qp_tangle.labels.dataset import Dataset, load_dataset
from qp_tangle.models.catalogue import Model
from qp_tangle.progress import Progress, tracked
from qp_tangle.settings import LabelSettings, Settings
from qp_tangle.slides.slide import MAX_SIDE_PX
from qp_tangle.tables import write_table


def named(listed: Sequence[Record], names: str) -> list[Record]:
    """`names` are set apart by commas, may hold a `*`, and match in any letter case."""
    patterns = [_plain(text).replace("[", "[[]") for text in _patterns(listed, names) or ["*"]]
    return [a for a in listed if any(fnmatchcase(_plain(_name(a)), text) for text in patterns)]


def drawn_by_people(slide: ArchiveSlide, records: Sequence[Record]) -> list[Annotation]:
    """The shapes of those annotations that are not results."""
    items = [
        item
        for record in records
        if not mark(record)
        for item in _shapes(slide, slide.archive.annotation(record["_id"]))
    ]
    synced_results = unedited_ids(items)
    return [item for item in items if item.id not in synced_results]


def regions_of(slide: ArchiveSlide, listed: Sequence[Record], names: str) -> list[Annotation]:
    """The areas in the annotations of those names. With no names, none."""
    if not names.strip():
        return []
    for name in _patterns(listed, names):
        # A pattern may match nothing, but a mistyped name must not drop a region unseen.
        if "*" not in name and not named(listed, name):
            others = ", ".join(_name(record) for record in listed if not mark(record)) or "none"
            raise SlideError(f"{slide.name} has no annotation named {name}. It has: {others}.")
    if not (areas := list(filter(is_drawn_area, drawn_by_people(slide, named(listed, names))))):
        raise SlideError(f"{slide.name} has no area in {names.strip()}. Draw its regions there.")
    return areas


def with_brain_region(
    settings: Settings, slide: ArchiveSlide, model: Model, drawn: Sequence[Annotation]
) -> Settings:
    """Where a classifier is told no brain region, it takes the one in the item's metadata."""
    if not model.card.forests:
        return settings
    anywhere = Regions.within(shapely.box(0, 0, MAX_SIDE_PX, MAX_SIDE_PX), drawn)
    for region in (settings.region, settings.region or slide.metadata("region") or None):
        try:
            choose_forests(model.card, anywhere, region)
        except QpTangleError as error:
            cause = error
        else:
            return settings.model_copy(update={"region": region})
    raise SlideError(f"{slide.name}: {cause} The item's metadata can give it too, as region.")


def download_dataset(
    slides: Sequence[ArchiveSlide],
    names: str,
    settings: LabelSettings,
    work: Path,
    progress: Progress,
) -> Dataset:
    """The slides that have labels, with the case that each item's metadata gives."""
    paths, cases = [], []
    for slide in tracked(slides, len(slides), "Fetching labelled slides", progress):
        if labels := _labels(slide, names):
            # Labels pair with slides by name, and names repeat in subfolders.
            stem = f"{safe_name(bare_name(slide.item['name']))} {slide.item['_id'][-6:]}"
            paths.append(path := slide.fetch(work / "slides" / stem, stem=stem))
            write_annotations(work / "labels" / f"{path.name}.geojson", labels)
            case = slide.metadata("case") or slide.name
            cases.append({"slide": path.name, "case": case, "split": slide.metadata("split")})
    if not paths:
        raise InputError(
            f"None of the {len(slides)} slides in that folder has annotations"
            f"{f' named {names}' if names else ''} that a person made or corrected."
        )
    write_table(sheet := work / "metadata.csv", ("slide", "case", "split"), cases)
    return load_dataset(
        paths, work / "labels", settings.model_copy(update={"cases": sheet}), progress
    )


def _labels(slide: ArchiveSlide, names: str) -> list[Annotation]:
    """People's shapes, and results that they corrected. A model must not learn its own guesses."""
    records = named(slide.archive.annotations(slide.item["_id"]), names)
    results = [a for a in records if mark(a).get("role") == "objects"]
    wholes = (slide.archive.annotation(record["_id"]) for record in results)
    # A click and the outlines that models gave it are one object. The newest outline stands.
    kept: list[Annotation] = []
    for layer in reversed([_shapes(slide, whole) for whole in wholes if is_edited(whole)]):
        kept += _not_covered(layer, kept)
    drawn = drawn_by_people(slide, records)
    clicks = [item for item in drawn if not item.geometry.area]
    return kept + _not_covered(clicks, kept) + [item for item in drawn if item.geometry.area]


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


def _shapes(slide: ArchiveSlide, whole: Record) -> list[Annotation]:
    return archive_json.read(whole, Path(safe_name(f"{slide.item['name']}, {_name(whole)}")))


def _name(record: Record) -> str:
    return record["annotation"].get("name", "")


def _patterns(listed: Sequence[Record], names: str) -> list[str]:
    has_commas_itself = any(_plain(_name(record)) == _plain(names) for record in listed)
    return [
        name.strip()
        for name in ([names] if has_commas_itself else names.split(","))
        if name.strip()
    ]


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())
