"""An image of a project, as one side of a sync."""

from dataclasses import replace

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.project_image import Image
from qp_tangle.qupath.changes import Changes
from qp_tangle.qupath.writer import Writer
from qp_tangle.sync.merge import UNCLASSED_COLOR, Edits, versions


class ImageObjects:
    """TMA cores belong to their grid, and are not synced."""

    def __init__(self, image: Image, writer: Writer, folder_id: str) -> None:
        self._image, self._writer, self._data = image, writer, image.read()
        self._key = f"qp-tangle sync {folder_id}"
        self.objects = versions([item for item in self._data.objects if item.kind != "tmaCore"])
        self.stamp = self._data.properties.get(self._key, "")

    def apply(self, edits: Edits, stamp: str) -> None:
        put = [_plain(version.item) for version in edits.values() if version]
        removed = frozenset(key for key, version in edits.items() if version is None)
        changes = Changes(put, removed, properties={self._key: stamp})
        self._writer.write(self._image, self._data, changes)


def _plain(item: Annotation) -> Annotation:
    is_default = not item.label and item.color == UNCLASSED_COLOR
    return replace(item, color=None) if is_default else item
