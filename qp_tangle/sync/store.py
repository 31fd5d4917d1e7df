"""What syncs with one folder of the archive keep in a project."""

from pathlib import Path

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import read_annotations, write_annotations
from qp_tangle.annotations.project_folder import OWN_FOLDER
from qp_tangle.annotations.project_image import Image
from qp_tangle.errors import SlideError
from qp_tangle.qupath.writer import timestamp
from qp_tangle.sync.origins import UNKNOWN, Origins
from qp_tangle.sync.state import Entry, State


class Store:
    def __init__(self, project_folder: Path, folder_id: str) -> None:
        self._own = project_folder / OWN_FOLDER
        self.states_folder = self._own / "sync" / folder_id
        self._deleted = self._own / "deleted" / timestamp()

    def states(self) -> dict[int, State]:
        """By the number of the image's entry."""
        files = (path for path in self.states_folder.glob("*.json") if path.stem.isdecimal())
        return {int(path.stem): State.load(path) for path in sorted(files)}

    def state_of(self, image: Image, item_id: str) -> State:
        """The stored one if it is of this pair, or else a new one, by which nothing is deleted."""
        path, state = self._state_file(image), State(item=item_id)
        if path.exists() and (stored := State.load(path)).item == item_id and stored.is_of(image):
            state = stored
        if state.base and not image.saved_file():
            raise SlideError(
                f"{image.data_file} is missing, and {image.name} was left as it is. Restore that "
                f"file, or delete {path} to fetch the archive's objects again."
            )
        state.entry = Entry.of(image)
        return state

    def origins_of(self, image: Image) -> Origins:
        if (path := self._origins_file(image)).exists():
            return Origins.load(path)
        # Beside a state of format 1 there is no such file. This is what can still be learnt.
        origins = Origins()
        for folder in self._deleted.parent.glob("*/"):
            if (file := folder / f"{image.name}.geojson").exists():
                origins.record({UNKNOWN: [item.id for item in read_annotations(file)]})
        for file in sorted(self.states_folder.parent.glob(f"*/{image.number}.json")):
            origins.record(State.load(file).documents)
        return origins

    def save(self, image: Image, state: State, origins: Origins) -> None:
        if origins:  # first, since a state of format 1 may hold the only other record
            origins.save(self._origins_file(image))
        state.save(self._state_file(image))

    def set_aside(self, image: Image, items: list[Annotation]) -> Path:
        """Keep objects that are about to be deleted. Returns the folder that has them."""
        write_annotations(self._deleted / f"{image.name}.geojson", items)
        return self._deleted

    def _state_file(self, image: Image) -> Path:
        return self.states_folder / f"{image.number}.json"

    def _origins_file(self, image: Image) -> Path:
        return self._own / "origins" / f"{image.number}.json"
