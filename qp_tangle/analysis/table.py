"""What a run leaves beside the slides' results: burden.csv, and a page of it."""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from qp_tangle.analysis.job import Analysis
from qp_tangle.burden.measures import MEASURES
from qp_tangle.burden.quality import QUALITY, STAINING, flags_in, quality_cell, staining_outliers
from qp_tangle.burden.summary import IS_CORRECTED, MEASURED, MODELS_OWN, SETTINGS
from qp_tangle.errors import InputError
from qp_tangle.files import keep_copy, sha256, write_bytes
from qp_tangle.names import listing
from qp_tangle.reports.index import write_index
from qp_tangle.reports.names import THUMBNAIL
from qp_tangle.reports.page import is_foreign_page
from qp_tangle.tables import write_table

logger = logging.getLogger(__name__)

BURDEN, INDEX = "burden.csv", "index.html"
_ABOUT_THE_SLIDE = ("model", "status", SETTINGS, QUALITY, *STAINING, IS_CORRECTED)
COLUMNS = ("slide", "region", "class", *MEASURES, *_ABOUT_THE_SLIDE, *MODELS_OWN)
ON_DISK = "slides on disk"
_RECORD = ".batch.json"
_OTHER_SETTINGS = "measured with other settings"
_FEW_SLIDES = 100
"""Up to this many, the table is saved after each. Beyond, saving takes a twentieth of the time."""


@dataclass(frozen=True)
class Listing:
    """One slide in the table."""

    cells: Mapping[str, Any]
    """What all its rows share: at least `slide`."""
    rows: Sequence[Mapping[str, Any]] = ()
    """Its burden, if it has a result."""
    status: str = "not analysed yet"
    """Shown if it has none."""
    warnings: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    """Addresses for the page, by their text."""
    thumbnail: str = ""


class _Record(BaseModel):
    """What the table has to remember from run to run. Slides go by their result's folder."""

    format_version: int = 1
    source: str = ""
    table_sha256: str = ""
    failures: dict[str, str] = {}
    paths: dict[str, str] = {}


def read_record(out: Path) -> _Record:
    """An empty one if it is missing or damaged. The old table is then kept as if edited."""
    with suppress(OSError, ValueError):
        return _Record(**json.loads((out / _RECORD).read_bytes()))
    return _Record()


class BurdenTable:
    """Holds the slides by their result's folder, in the order in which they were first put.

    Parameters
    ----------
    source
        Names what the slides belong to. A folder of results serves only one source.
    more_columns
        The further keys of the listings' `cells`.
    """

    def __init__(
        self,
        out: Path,
        analysis: Analysis,
        title: str,
        source: str = ON_DISK,
        more_columns: Sequence[str] = (),
    ) -> None:
        self._out, self._analysis, self._title = out, analysis, title
        self._more_columns, self._next_save = more_columns, 0.0
        self._listings: dict[str, Listing | None] = {}
        self.record = read_record(out)
        if self.record.source not in ("", source):
            raise InputError(f"{out} holds results of {self.record.source}. Choose another --out.")
        self.record.source = source

    def put(self, folder: Path, listing: Listing | None) -> None:
        if listing and "Report" in listing.links and (folder / THUMBNAIL).exists():
            listing = replace(listing, thumbnail=quote(f"{self._key(folder)}/{THUMBNAIL}"))
        self._listings[self._key(folder)] = listing

    def set_failure(self, folder: Path, cause: str) -> None:
        """Say why the slide's last run failed, or with an empty cause that it did not."""
        self.record.failures.pop(self._key(folder), None)
        if cause:
            self.record.failures[self._key(folder)] = cause

    def withdraw(self, folders: Sequence[Path]) -> None:
        """Take these slides' figures out of the saved table, until they are put again."""
        for key in map(self._key, folders):
            if (shown := self._listings[key]) and shown.rows:
                self._listings[key] = replace(shown, rows=(), warnings=())
        if folders:
            self.save()

    def save_now_and_then(self) -> None:
        if len(self._listings) <= _FEW_SLIDES or time.monotonic() > self._next_save:
            start = time.monotonic()
            with suppress(PermissionError):  # on Windows, while someone looks at it in Excel
                self.save()
            self._next_save = start + 20 * (time.monotonic() - start)

    def save(self) -> None:
        path, index, slides = self._out / BURDEN, self._out / INDEX, self._slides()
        if not (slides or self.record.table_sha256):
            return
        if path.exists() and (found := sha256(path)) != self.record.table_sha256:
            copy, self.record.table_sha256 = keep_copy(path), found
            logger.warning("%s may have been edited, and is kept as %s.", path, copy.name)
        write_table(path, [*COLUMNS, *self._more_columns], self.rows())
        self.record.table_sha256 = sha256(path)
        write_bytes(self._out / _RECORD, json.dumps(self.record.model_dump()).encode())
        if not is_foreign_page(index):
            write_index(index, self._title, slides, self._settings(), self._more_columns)

    def rows(self) -> list[dict[str, Any]]:
        """Each with every column."""
        empty = dict.fromkeys((*COLUMNS, *self._more_columns))
        return [
            {**empty, **row, **slide.cells}
            for slide in self._slides()
            for row in slide.rows or [{"status": slide.status}]
        ]

    def warn_of_other_settings(self) -> None:
        if others := self._with_other_settings():
            logger.warning(
                "%s holds unlike results: %s had other settings. Analyse all slides alike before "
                "you compare them.",
                BURDEN,
                listing(others, 5),
            )

    def _settings(self) -> list[tuple[str, str]]:
        """The run's, by their titles."""
        analysis, method = self._analysis, self._analysis.model.method
        rows = method.describe_settings(method.resolve(analysis.settings))
        if analysis.region_model:
            rows.append(("Regions", f"outlined by {analysis.region_model.card.name}"))
        if mpp := analysis.settings.force_mpp or analysis.settings.mpp:
            which = "all slides" if analysis.settings.force_mpp else "slides that state none"
            rows.append(("Pixel size", f"{mpp:g} µm, for {which}"))
        return [*rows, ("Tissue detection", analysis.settings.tissue)]

    def _key(self, folder: Path) -> str:
        return folder.relative_to(self._out).as_posix()

    def _slides(self) -> list[Listing]:
        """As they are shown. A failed rerun leaves a slide's earlier result in the table."""
        others, slides = self._with_other_settings(), []
        outliers = self._staining_outliers()
        for key, slide in self._listings.items():
            if cause := self.record.failures.get(key):
                slide = slide or Listing({"slide": key})
                failed = f"The last run failed, and this is the result before it. {cause}"
                warnings = [failed, *slide.warnings] if slide.rows else []
                slide = replace(slide, status=f"failed: {cause}", warnings=warnings)
            if slide and key in others:
                rows = [
                    {**row, "status": _OTHER_SETTINGS} if row["status"] == MEASURED else row
                    for row in slide.rows
                ]
                unlike = f"Not comparable with the others: {others[key]}."
                slide = replace(slide, rows=rows, warnings=[unlike, *slide.warnings])
            if slide and key in outliers:
                cell = quality_cell([*flags_in(slide.rows[0][QUALITY]), outliers[key]])
                slide = replace(slide, rows=[{**row, QUALITY: cell} for row in slide.rows])
            if slide:
                slides.append(slide)
        return slides

    def _staining_outliers(self) -> dict[str, str]:
        """In a study, a slide is compared with those of its own stain."""
        batches = defaultdict[object, dict[str, Mapping[str, Any]]](dict)
        for key, slide in self._listings.items():
            if slide and slide.rows:
                batches[slide.cells.get("model"), slide.cells.get("stain")][key] = slide.rows[0]
        found = (staining_outliers(batch) for batch in batches.values())
        return {key: flag for flags in found for key, flag in flags.items()}

    def _with_other_settings(self) -> dict[str, str]:
        """How slides differ from this run's settings, or else from their model's commonest."""
        by_model = defaultdict[str, dict[str, str]](dict)
        for key, slide in self._listings.items():
            if slide and slide.rows:
                by_model[slide.rows[0]["model"]][key] = slide.rows[0][SETTINGS]
        others, current = dict[str, str](), self._analysis.settings_label
        for labels in by_model.values():
            counts = Counter(labels.values())
            usual = current if current in counts else counts.most_common(1)[0][0]
            for key, label in labels.items():
                if label != usual:
                    others[key] = f"it has ({label}), and they have ({usual})"
        return others
