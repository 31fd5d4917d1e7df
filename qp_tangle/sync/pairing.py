"""Which item of the archive is which image of the project. A name suggests, and content decides."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from qp_tangle.annotations.project import Project
from qp_tangle.annotations.project_image import Image
from qp_tangle.archive.client import Record
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.errors import AnnotationError, InputError, SlideError
from qp_tangle.names import bare_name, listing, name_key
from qp_tangle.sync.state import Entry, State
from qp_tangle.tables import read_table

logger = logging.getLogger(__name__)


@dataclass
class Pairs:
    items: dict[Image, str] = field(default_factory=dict)
    """Each paired image's item, by its path in the folder."""
    lone_images: list[Image] = field(default_factory=list)
    lone_items: list[str] = field(default_factory=list)
    failures: dict[Image, str] = field(default_factory=dict)


def by_path(slides: Sequence[ArchiveSlide]) -> dict[str, ArchiveSlide]:
    """A name can hold a slash, so items can share a path. Those get their id after it."""
    counts = Counter(name_key(slide.name) for slide in slides)
    found = {}
    for slide in slides:
        is_shared = counts[name_key(slide.name)] > 1
        found[f"{slide.name} ({slide.item['_id']})" if is_shared else slide.name] = slide
    return found


def read_mapping(
    path: Path, project: Project, items: Mapping[str, Record]
) -> dict[Image, str | None]:
    """An item goes by its path in the folder, or its id. An empty cell leaves the image out."""
    table = read_table(path, {"image", "item"}.issubset, "the columns image and item")
    paths = defaultdict(list)
    for item_path, item in items.items():
        for text in {item_path, item_path.removesuffix(f" ({item['_id']})"), item["_id"]}:
            paths[name_key(text)].append(item_path)
    mapping: dict[Image, str | None] = {}
    for row in table.rows:
        image, text = project.named(row.text("image")), row.text("item")
        found = paths[name_key(text)] or paths[name_key(text.replace("\\", "/").strip("/"))]
        if text and not found:
            raise InputError(f"{path.name} names the item {text}, which is not in the folder.")
        if len(found) > 1:
            raise InputError(f"{text} in {path.name} is both {' and '.join(found)}. Give its id.")
        chosen = found[0] if found else None
        is_taken = chosen and image not in mapping and chosen in mapping.values()
        if is_taken or mapping.get(image, chosen) != chosen:
            raise InputError(f"{path.name} pairs {image.name} or {text} twice. Keep one row.")
        mapping[image] = chosen
    return mapping


def pair(
    images: Sequence[Image],
    items: Mapping[str, Record],
    states: Mapping[int, State],
    mapping: Mapping[Image, str | None],
    is_same_slide: Callable[[Image, str], bool],
) -> Pairs:
    """Pair as `mapping` says, then as at the last sync, and then by name and content.

    Parameters
    ----------
    images
        Those of the project.
    items
        By their paths in the folder.
    states
        Of earlier syncs, by the number of the image's entry. An item that has been synced is never
        counted as alone, so that an image that was removed is not downloaded again.
    mapping
        The user's choice of item for an image, or None to leave that image out.
    is_same_slide
        Compares the content of an image and of the item at a path.
    """
    pairing = _Pairing(items, cache(is_same_slide))
    pairs = pairing.pairs
    pairs.items = {image: item_path for image, item_path in mapping.items() if item_path}
    waiting = [image for image in images if image not in mapping]
    for image in waiting:
        if image.is_later_scene:
            pairs.failures[image] = (
                f"{image.name} is a later scene of its file, and the archive keeps one set of "
                "annotations for all scenes. To leave it out, give it an empty item with --mapping."
            )
            continue
        try:
            pairing.resume(image, states.get(image.number))
        except AnnotationError as error:
            pairs.failures[image] = str(error)
    for simplify in (name_key, bare_name):
        pairing.match(pairing.unsettled(waiting), simplify)
    pairs.items = {image: pairs.items[image] for image in images if image in pairs.items}
    pairs.lone_images = pairing.unsettled(waiting)
    synced = {state.item for state in states.values()}
    pairs.lone_items = [path for path in pairing.free() if items[path]["_id"] not in synced]
    for image in pairs.lone_images:
        if others := pairing.other_slides[image]:
            logger.warning(
                "%s is not paired with %s, whose content differs. If they are one slide after all, "
                "pair them with --mapping.",
                image.name,
                listing(others),
            )
    return pairs


class _Pairing:
    def __init__(self, items: Mapping[str, Record], is_same: Callable[[Image, str], bool]) -> None:
        self.pairs, self._items, self._is_same = Pairs(), items, is_same
        self._paths = {item["_id"]: path for path, item in items.items()}
        self.other_slides: dict[Image, list[str]] = defaultdict(list)

    def unsettled(self, images: Sequence[Image]) -> list[Image]:
        return [i for i in images if i not in self.pairs.items and i not in self.pairs.failures]

    def free(self) -> list[str]:
        taken = set(self.pairs.items.values())
        return [path for path in self._items if path not in taken]

    def resume(self, image: Image, state: State | None) -> None:
        """QuPath can give a number to another image, so an entry that has changed is checked."""
        # A slide that was downloaded lies in a folder that is named after its item.
        path = self._paths.get(state.item if state else Path(image.uri).parent.name)
        if path and path not in self.pairs.items.values():
            if (state and state.entry == Entry.of(image)) or self._confirms(image, path):
                self.pairs.items[image] = path
        elif state and state.is_of(image):
            fate = "is another image's now" if path else "is no longer in the folder"
            self.pairs.failures[image] = (
                f"The item of {image.name} {fate}, or you may not read it. "
                "Its objects were left as they are. To pair it anew, use --mapping."
            )

    def match(self, images: Sequence[Image], simplify: Callable[[str], str]) -> None:
        by_name = defaultdict(list)
        for path in self.free():
            by_name[simplify(self._items[path]["name"])].append(path)
        matches = {}
        for image in images:
            named = dict.fromkeys(
                by_name[simplify(image.file_name)] + by_name[simplify(image.name)]
            )
            if same := [path for path in named if self._confirms(image, path)]:
                matches[image] = same
        _refuse_doubt(matches)
        for image, (path,) in matches.items():
            self.pairs.items[image] = path
            self.pairs.failures.pop(image, None)

    def _confirms(self, image: Image, path: str) -> bool:
        try:
            if self._is_same(image, path):
                return True
            self.other_slides[image].append(path)
        except (SlideError, ArchiveError) as error:
            self.pairs.failures[image] = (
                f"{image.name} cannot be compared with the item {path}. {error} "
                "If they are one slide, you can also pair them with --mapping."
            )
        return False


def _refuse_doubt(matches: dict[Image, list[str]]) -> None:
    claims = Counter(path for paths in matches.values() for path in paths)
    doubts = [
        f"{image.name} could be {' or '.join(paths)}"
        for image, paths in matches.items()
        if len(paths) > 1 or claims[paths[0]] > 1
    ]
    if doubts:
        raise InputError(
            f"Names and content do not settle which item is which image: {listing(doubts)}. "
            "Give --mapping a table with the columns image and item."
        )
