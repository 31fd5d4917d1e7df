"""Which item of the archive is which image of the project."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qp_tangle.annotations.project import Project
from qp_tangle.annotations.project_image import Image
from qp_tangle.archive.client import Record
from qp_tangle.errors import InputError
from qp_tangle.names import bare_name, name_key
from qp_tangle.tables import read_table

_LISTED = 10


@dataclass(frozen=True)
class Pairs:
    items: dict[Image, str]
    """Each paired image's item, by its path in the folder."""
    lone_images: list[Image]
    lone_items: list[str]


def image_key(image: Image) -> str:
    """Lasts through a change of its name or file, and is never another image's."""
    return f"{image.number} {image.record.get('randomizedName', '')}"


def read_mapping(
    path: Path, project: Project, items: Mapping[str, Record]
) -> dict[Image, str | None]:
    """An item goes by its path in the folder, or its id. An empty cell leaves the image out."""
    table = read_table(path, {"image", "item"}.issubset, "the columns image and item")
    paths = {name_key(text): at for at, item in items.items() for text in (at, item["_id"])}
    mapping: dict[Image, str | None] = {}
    for row in table.rows:
        image, text = project.named(row.text("image")), row.text("item")
        at = text if text in items else paths.get(name_key(text.replace("\\", "/").strip("/")))
        if text and at is None:
            raise InputError(f"{path.name} names the item {text}, which is not in the folder.")
        if mapping.get(image, at) != at or (at and image not in mapping and at in mapping.values()):
            raise InputError(f"{path.name} pairs {image.name} or {text} twice. Keep one row.")
        mapping[image] = at
    return mapping


def pair(
    images: Sequence[Image],
    items: Mapping[str, Record],
    synced: Mapping[str, str],
    mapping: Mapping[Image, str | None],
) -> Pairs:
    """By `mapping`, then as `synced` before, which gives item ids by image key, then by name.

    What was synced before and has lost its partner is neither paired again nor counted as alone.
    """
    paths = {item["_id"]: at for at, item in items.items()}
    found = {image: at for image, at in mapping.items() if at}
    mapped = set(found.values())
    for image in images:
        at = paths.get(synced.get(image_key(image), ""))
        if at and image not in mapping and at not in mapped:
            found[image] = at
    taken = mapped | {paths.get(item_id) for item_id in synced.values()}
    waiting = [i for i in images if i not in mapping and image_key(i) not in synced]
    free = [at for at in items if at not in taken]
    for simplify in (name_key, bare_name):
        by_name = defaultdict(list)
        for at in free:
            by_name[simplify(items[at]["name"])].append(at)
        matches = {
            image: options
            for image in waiting
            if (options := by_name[simplify(image.file_name)] or by_name[simplify(image.name)])
        }
        _refuse_doubt(matches)
        found |= {image: options[0] for image, options in matches.items()}
        waiting = [image for image in waiting if image not in found]
        free = sorted(set(free) - set(found.values()))
    return Pairs({image: found[image] for image in images if image in found}, waiting, free)


def _refuse_doubt(matches: dict[Image, list[str]]) -> None:
    claims = Counter(at for options in matches.values() for at in options)
    doubts = [
        f"{image.name} could be {' or '.join(options)}"
        for image, options in matches.items()
        if len(options) > 1 or claims[options[0]] > 1
    ]
    if doubts:
        raise InputError(
            f"Names do not settle which item is which image: {'; '.join(doubts[:_LISTED])}. "
            "Give --mapping a table with the columns image and item."
        )
