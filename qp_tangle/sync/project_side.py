"""An image of a project, as one side of a sync."""

from collections.abc import Mapping
from dataclasses import replace

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.identity import SEAL, digests, model_of, unedited_ids
from qp_tangle.annotations.project_image import Image
from qp_tangle.qupath.changes import Changes, Plan
from qp_tangle.qupath.writer import Writer
from qp_tangle.sync.merge import UNCLASSED_COLOR, Edits, versions


class ImageObjects:
    """TMA cores belong to their grid, and are not synced."""

    def __init__(self, image: Image, writer: Writer, folder_id: str) -> None:
        self._image, self._writer, self._data = image, writer, image.read()
        self._key = f"qp-tangle sync {folder_id}"
        items = [item for item in self._data.objects if item.kind != "tmaCore"]
        # The archive has one colour for an object, so a seal there takes in none of its own.
        colored = [item for item in items if item.own_color]
        plain = _resealed(colored, [replace(item, own_color=None) for item in colored])
        self.objects = versions([replace(i, metadata=plain.get(i.id, i.metadata)) for i in items])
        self.stamp = self._data.properties.get(self._key, "")

    def apply(self, edits: Edits, stamp: str) -> None:
        put = [_plain(version.item) for version in edits.values() if version]
        put = self._sealed_as_stored(put)
        removed = frozenset(key for key, version in edits.items() if version is None)
        changes = Changes(put, removed, properties={self._key: stamp})
        self._writer.write(self._image, self._data, changes)

    def _sealed_as_stored(self, put: list[Annotation]) -> list[Annotation]:
        """A result that keeps the archive's colour, where its class has another, is not edited."""
        plan = Plan(self._data, Changes(put), self._image.project.class_colors())
        colored = [item for item in plan.put if item.own_color]
        metadata = _resealed([replace(item, own_color=None) for item in colored], colored)
        return [replace(item, metadata=metadata.get(item.id, item.metadata)) for item in put]


def _resealed(before: list[Annotation], after: list[Annotation]) -> dict[str, Mapping[str, str]]:
    """By id, the metadata that seals each object as `after`, if its seal holds for it `before`."""
    intact = unedited_ids(before)
    items = [item for item in after if item.id in intact]
    return {
        item.id: {**item.metadata, SEAL: f"{model_of(item)} {digest}"}
        for item, digest in zip(items, digests(items), strict=True)
    }


def _plain(item: Annotation) -> Annotation:
    is_default = not item.label and item.color == UNCLASSED_COLOR
    return replace(item, color=None) if is_default else item
