"""NDPI, MRXS, DICOM and other scanners' formats, through large-image."""

import re
from functools import partial
from pathlib import Path

import large_image
import numpy as np
from large_image_source_openslide import OpenslideFileTileSource

from qp_tangle.slides.source import NOT_BRIGHTFIELD, Level, UnusableError, opaque

# Blocks are cached by the caller, in bytes. This cache counts tiles, and grows to 500 MB.
large_image.config.setConfig("cache_tileCache_maximum", 16)


class ScannerSource:
    def __init__(self, path: Path) -> None:
        self.format = path.suffix[1:].upper().replace("DCM", "DICOM")
        if path.suffix.lower() == ".mrxs":
            _check_mrxs(path)
        source = self._source = OpenslideFileTileSource(path, style={"icc": False}, noCache=True)
        # large-image passes over unreadable levels, and offers a coarser one as the slide.
        if source._svslevels[-1]["svslevel"] != 0:
            raise UnusableError("has parts missing: its full resolution cannot be read.")
        scale = source.getNativeMagnification()
        x, y = scale["mm_x"], scale["mm_y"]
        self.pixel_size_um = (x * 1000, y * 1000) if x and y else None
        # Stored levels only: large-image misplaces the ones it makes up on a slide with bounds.
        stored = source._nonemptyLevelsList()
        self.levels = [
            Level(
                2**step,
                -(-source.sizeX // 2**step),
                -(-source.sizeY // 2**step),
                source.tileWidth,
                source.tileHeight,
                partial(self._read_block, z),
            )
            for step, z in enumerate(reversed(range(source.levels)))
            if stored[z] is not None
        ]

    def close(self) -> None:
        self._source._openslide.close()

    def _read_block(self, z: int, column: int, row: int) -> np.ndarray:
        return opaque(self._source.getTile(column, row, z, numpyAllowed="always"))


def _check_mrxs(path: Path) -> None:
    """An MRXS file is only a preview. The slide is the folder beside it, listed in Slidedat.ini."""
    folder = path.with_suffix("")
    if not (folder / "Slidedat.ini").is_file():
        raise UnusableError(f"has parts missing: copy the folder {folder.name} beside it.")
    listing = (folder / "Slidedat.ini").read_text("latin-1")
    parts = re.findall(r"^FILE_\d+\s*=\s*(\S+)", listing, re.MULTILINE)
    causes = []
    if missing := [part for part in parts if not (folder / part).is_file()]:
        causes.append(f"has parts missing: {', '.join(missing)}. Copy its whole folder again.")
    if "SLIDE_TYPE_FLUORESCENCE" in listing:
        causes.append(f"is a fluorescence scan. {NOT_BRIGHTFIELD}")
    if causes:
        raise UnusableError(" It ".join(causes))
