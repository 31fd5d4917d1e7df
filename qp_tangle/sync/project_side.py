"""An image of a project, as one side of a sync."""

from qp_tangle.annotations.project import Image
from qp_tangle.qupath.changes import Changes
from qp_tangle.qupath.writer import Writer
from qp_tangle.sync.merge import Edits, versions


class ImageObjects:
    """TMA cores belong to their grid, and are not synced."""

    def __init__(self, image: Image, writer: Writer, folder_id: str) -> None:
        self._image, self._writer, self._data = image, writer, image.read()
        self._key = f"qp-tangle sync {folder_id}"
        self.objects = versions([item for item in self._data.objects if item.kind != "tmaCore"])
        self.stamp = self._data.properties.get(self._key, "")

    def apply(self, edits: Edits, stamp: str) -> None:
        put = [version.item for version in edits.values() if version]
        removed = frozenset(key for key, version in edits.items() if version is None)
        changes = Changes(put, removed, properties={self._key: stamp})
        self._writer.write(self._image, self._data, changes)
