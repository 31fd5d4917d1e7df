"""The empty tiles of formats that OpenSlide reads, which it shows as transparent without a word."""

from pathlib import Path

import numpy as np
import tifffile

from qp_tangle.slides.discovery import dicom_levels
from qp_tangle.slides.gaps import Gaps


def philips_gaps(path: Path) -> Gaps:
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        columns = -(-page.imagewidth // page.tilewidth)
        is_empty = np.reshape(page.databytecounts, (-1, columns)) == 0
        return Gaps(is_empty, page.tilewidth, page.tilelength)


def dicom_gaps(path: Path, series_uid: str, size_px: tuple[int, int]) -> Gaps | None:
    """Those of the series' level of this size. None if it has a frame for every tile."""
    import pydicom

    for file in dicom_levels(path.parent):
        level = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        size = level.get("TotalPixelMatrixColumns"), level.get("TotalPixelMatrixRows")
        if (level.get("SeriesInstanceUID"), size) != (series_uid, size_px):
            continue
        is_empty = np.ones((-(-size_px[1] // level.Rows), -(-size_px[0] // level.Columns)), bool)
        if level.NumberOfFrames >= is_empty.size or "ConcatenationUID" in level:
            return None
        for frame in level.PerFrameFunctionalGroupsSequence:
            place = frame.PlanePositionSlideSequence[0]
            row = (place.RowPositionInTotalImagePixelMatrix - 1) // level.Rows
            column = (place.ColumnPositionInTotalImagePixelMatrix - 1) // level.Columns
            is_empty[row, column] = False
        return Gaps(is_empty, level.Columns, level.Rows)
    return None
