"""What several benchmarks read. Files that are made here are kept for the next run."""

import os
import subprocess
import sys
from pathlib import Path

from qp_tangle.files import staged

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"


class MissingError(Exception):
    """A benchmark needs something that this machine lacks, and is passed over."""


def setting(name: str, meaning: str) -> str:
    if not (value := os.environ.get(name)):
        raise MissingError(f"set {name} to {meaning}")
    return value


def mosaic(work: Path, side_px: int = 16_384) -> Path:
    """Real amyloid fields laid out as one slide at 0.5 µm/px, half of it glass."""
    if not (path := work / f"mosaic-{side_px}.tif").exists():
        with staged(path) as draft:
            command = sys.executable, SHARED / "tools" / "make-mosaic.py", draft
            subprocess.run([*command, "--side", str(side_px)], check=True)
    return path
