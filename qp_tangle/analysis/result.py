"""One slide's folder of results, as Python and the back ends read it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.parquet as pq
import shapely

from qp_tangle.analysis.corrections import CORRECTIONS, Corrections
from qp_tangle.analysis.object_store import (
    GEOJSON,
    MODEL_PARQUET,
    PARQUET,
    outlines_within,
    read_objects,
    standing_objects,
)
from qp_tangle.analysis.regions_file import read_regions
from qp_tangle.analysis.stored import StoredRun
from qp_tangle.annotations.annotation import MALFORMED, Annotation
from qp_tangle.annotations.palette import colored
from qp_tangle.burden.summary import Summary
from qp_tangle.errors import InputError, SlideError, require_extra
from qp_tangle.files import sha256
from qp_tangle.reports.names import REPORT
from qp_tangle.reports.pictures import View
from qp_tangle.slides.discovery import fingerprint
from qp_tangle.slides.slide import open_slide

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_DRAWN_SIDE_PX, _MAX_DRAWN_SIDE_PX = 1024, 16_384


@dataclass(frozen=True)
class Result:
    """One slide's folder of results, and what its summary.json holds."""

    folder: Path
    summary: Summary
    slide_path: Path | None = field(default=None, compare=False)
    """Where the slide is, if that is on this machine and known."""

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    @property
    def is_edited(self) -> bool:
        """Whether objects.geojson has been changed since it was counted."""
        file = self.folder / GEOJSON
        return file.exists() and sha256(file) != self.summary.geojson_sha256

    def objects(self) -> list[Annotation]:
        """All that are counted. For very many, `objects_dataframe` is far faster."""
        self.warn_if_edited()
        colors = self.summary.method.colors
        return [item for batch in read_objects(self.folder) for item in colored(batch, colors)]

    def to_dataframe(self) -> "pd.DataFrame":
        """The slide's rows of burden.csv."""
        self.warn_if_edited()
        return as_dataframe(self.summary.rows())

    def objects_dataframe(self) -> "pd.DataFrame":
        """A row for each object, with its measurements, and its outline as a shapely `geometry`."""
        require_extra("stats", "pandas")
        self.warn_if_edited()
        table = pq.read_table(self.folder / PARQUET).to_pandas()
        return table.assign(geometry=shapely.from_wkb(table["geometry"].to_numpy(object)))

    def draw(
        self,
        x: float = 0,
        y: float = 0,
        width: float | None = None,
        height: float | None = None,
        *,
        side_px: int | None = None,
        slide: str | Path | None = None,
    ) -> np.ndarray:
        """A part of the slide with its objects outlined, as uint8 RGB (h, w, 3).

        Parameters
        ----------
        x, y, width, height
            The part, in full-resolution pixels. By default it reaches to the slide's far edges.
        side_px
            The picture's longer side. Default: the part's own, up to 1024.
        slide
            The slide's path, if it has moved or was analysed in the archive.
        """
        facts = self.summary.slide
        right = facts.width_px if width is None else x + width
        bottom = facts.height_px if height is None else y + height
        if not (
            max(x, 0) < min(right, facts.width_px) and max(y, 0) < min(bottom, facts.height_px)
        ):
            size = f"{facts.width_px} by {facts.height_px} px"
            raise InputError(f"That part is empty, or lies off {facts.name}, which is {size}.")
        if side_px is None:
            side_px = max(1, min(round(max(right - x, bottom - y)), _DRAWN_SIDE_PX))
        if not 1 <= side_px <= _MAX_DRAWN_SIDE_PX:
            raise InputError(f"side_px is {side_px}. Give 1 to {_MAX_DRAWN_SIDE_PX:,}.")
        self.warn_if_edited()
        with open_slide(self._checked_slide(slide), facts.mpp) as opened:
            view = View.of(opened, (x, y, right, bottom), side_px)
        (by_class,) = outlines_within(self.folder, [(x, y, right, bottom)], facts.mpp)
        for label, outlines in by_class.items():
            view.outline(outlines, self.summary.method.colors[label], 2)
        return view.pixels

    def outlined_regions(self) -> list[Annotation]:
        """Those that a model of regions gave, if one ran."""
        classes = self.summary.provenance.outlined_classes
        return read_regions(self.folder, classes) if classes else []

    def corrections(self) -> Corrections:
        """Those that its figures include."""
        if not self.summary.corrections_id:
            return Corrections()
        try:
            return Corrections.from_geojson((self.folder / CORRECTIONS).read_bytes())
        except (FileNotFoundError, *MALFORMED):
            raise SlideError(
                f"{self.folder / CORRECTIONS} is missing or damaged. Restore it, or move "
                f"{GEOJSON} away and analyse the slide again."
            ) from None

    def standing_objects(self, label: str | None = None) -> Iterator[list[Annotation]]:
        """The model's objects that no correction has removed, or those of a class, in batches."""
        batches = read_objects(self.folder, label)
        if self.summary.corrections_id:
            batches = standing_objects(self.folder, self.corrections().removed, label)
        return (colored(batch, self.summary.method.colors) for batch in batches)

    def stored_run(self) -> StoredRun:
        """For a recount of this result."""
        summary = self.summary
        name = MODEL_PARQUET if summary.corrections_id else PARQUET
        objects = partial(read_objects, self.folder, name=name)
        return StoredRun(summary.provenance, summary.slide.mpp, summary.searched, objects)

    def warn_if_edited(self) -> None:
        if self.is_edited:
            logger.warning(
                "%s has been edited, and is not counted yet. Run `qp-tangle recount` on %s.",
                self.folder / GEOJSON,
                self.folder,
            )

    def _checked_slide(self, given: str | Path | None) -> Path:
        name = self.summary.slide.name
        if (path := Path(given) if given else self.slide_path) is None:
            raise InputError(f"The result does not say where {name} is. Give its path as slide=.")
        if fingerprint(path) != self.summary.slide.fingerprint:
            raise InputError(f"{path} is not the slide {name} that was analysed.")
        return path


def as_dataframe(rows: list[dict[str, object]]) -> "pd.DataFrame":
    """Rows of burden.csv. A measure that none has is still a column of numbers."""
    require_extra("stats", "pandas")
    import pandas as pd

    table = pd.DataFrame(rows)
    return table.astype({name: float for name in table if table[name].isna().all()})
