"""Regional SUVRs from PET volumes and an atlas that is aligned with them."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from scipy import ndimage

from qp_tangle.cohort.rows import listing
from qp_tangle.errors import InputError
from qp_tangle.files import bare_name
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.tables import WORKBOOKS, column_key, read_table

MAX_VOXELS = 512**3
_SUFFIXES = (".nii", ".nii.gz", ".mgz")
_NUMBER_KEYS = ("index", "value", "labelid", "id", "number", "code", "no", "label")
_NAME_KEYS = ("name", "region", "labelname", "regionname", "roi", "structure", "label")
_GRID_TOLERANCE_MM = 0.05


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def extract_suvrs(
    scans: Sequence[Path],
    atlas: Path,
    labels: Path,
    reference: Sequence[str] = (),
    progress: Progress = silent,
) -> pd.DataFrame:
    """A row per scan, with each label's median over the reference's, and its count of voxels.

    `atlas` is one volume, or a folder with one for each scan under the scan's name.
    """
    names = read_labels(labels)
    numbers = _reference(labels, names, reference)
    paths = [path for path in _volumes(scans) if path.resolve() != atlas.resolve()]
    if not paths:
        raise InputError(f"There is no PET volume ({', '.join(_SUFFIXES)}) in {listing(scans)}.")
    by_name = {bare_name(path.name): path for path in paths}
    if twice := [path for path in paths if by_name[bare_name(path.name)] != path]:
        raise InputError(f"More than one scan is named {twice[0].name}. Rename them.")
    atlases = {bare_name(path.name): path for path in _volumes([atlas])}
    rows, parcels = [], None
    for name, path in tracked(by_name.items(), len(by_name), "Reading scans", progress):
        if atlas.is_dir() and name not in atlases:
            raise InputError(f"{atlas} has no atlas for {path.name}. Name it after the scan.")
        if parcels is None or atlas.is_dir():
            parcels = _Parcels(atlases[name] if atlas.is_dir() else atlas, names)
        rows.append({"scan": path.name} | parcels.measure(path, numbers))
    return pd.DataFrame(rows)


def read_labels(path: Path) -> dict[int, str]:
    """A table with the columns index and name, or lines that begin with a number and a name."""

    def columns(keys: set[str]) -> tuple[str, str] | None:
        pairs = ((a, b) for a in _NUMBER_KEYS for b in _NAME_KEYS if a != b and {a, b} <= keys)
        return next(pairs, None)

    try:
        table = read_table(path, lambda keys: bool(columns(keys)), "the columns index and name")
        number, name = columns(set(table.headers)) or ("", "")
        pairs = [(int(row.number(number)), row.text(name)) for row in table.rows]
    except InputError:
        text = "" if path.suffix.lower() in WORKBOOKS else path.read_text("utf-8-sig", "replace")
        lines = re.findall(
            r'^ *(\d+)[\t ,;]+"?([^\W\d][^\t,;"\n]*?)"?(?:[\t,;]| +\d| *$)', text, re.M
        )
        if not (pairs := [(int(number), name) for number, name in lines]):
            raise
    pairs = [(number, name) for number, name in pairs if number and name]
    names = dict(pairs)
    if len({*map(column_key, names.values())}) < len({*pairs}):
        raise InputError(
            f"{path.name} repeats a number or a name. Give each label its own, such as "
            "Amygdala_L and Amygdala_R."
        )
    return names


def _reference(labels: Path, names: dict[int, str], chosen: Sequence[str]) -> list[int]:
    numbers = {column_key(name): number for number, name in names.items()}
    if absent := [name for name in chosen if column_key(name) not in numbers]:
        raise InputError(f"{labels.name} has no label {absent[0]}.")
    crus = re.compile(r"cereb?el.*crus|crus.*cerebel|^(left|right|l|r)?crus(i|\d)").search
    if found := [numbers[key] for key in {*map(column_key, chosen)} or filter(crus, numbers)]:
        return found
    raise InputError(f"{labels.name} has no cerebellar crus. Name its labels with --reference.")


def _volumes(paths: Sequence[Path]) -> list[Path]:
    return [
        file
        for path in paths
        for file in (sorted(filter(is_volume, path.glob("[!.]*"))) if path.is_dir() else [path])
    ]


def _load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The voxels and their affine, with the axes turned to right, anterior and superior."""
    try:
        image = nibabel.load(path)
        shape = getattr(image, "shape", ())
        if len(shape) < 3 or np.prod(shape[3:]) > 1 or np.prod(shape, dtype=float) > MAX_VOXELS:
            raise InputError(
                f"{path.name} has the shape {shape}, and is not one volume of up to "
                f"{MAX_VOXELS:,} voxels. Average a dynamic scan's frames first."
            )
        turned = nibabel.as_closest_canonical(image)
        return np.asarray(turned.dataobj).reshape(turned.shape[:3]), turned.affine
    except (ImageFileError, HeaderDataError, EOFError, OSError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as NIfTI ({error}).") from None


class _Parcels:
    """An atlas, as the places of each label's voxels."""

    def __init__(self, path: Path, names: dict[int, str]) -> None:
        voxels, self.affine = _load(path)
        whole = np.rint(np.nan_to_num(voxels))
        if not np.allclose(np.nan_to_num(voxels), whole, rtol=0, atol=0.01):
            raise InputError(
                f"{path.name} has labels that are not whole numbers. An atlas must be resampled "
                "by nearest neighbour."
            )
        self.path, self.names, self.shape = path, names, voxels.shape
        self.places = ndimage.value_indices(whole.astype(np.int32), ignore_value=0)

    def measure(self, scan: Path, reference: list[int]) -> dict[str, float]:
        voxels, affine = _load(scan)
        if voxels.shape != self.shape or not np.allclose(
            affine, self.affine, 0, _GRID_TOLERANCE_MM
        ):
            raise InputError(
                f"{scan.name} and {self.path.name} are not on one grid of voxels, so they may not "
                "be aligned. Register them, and resample one to the other."
            )
        values = {n: voxels[self.places[n]] for n in self.names if n in self.places}
        base = _median(np.concatenate([[], *(values.get(number, []) for number in reference)]))
        if not base > 0:
            raise InputError(
                f"{scan.name} has no uptake in {listing(self.names[n] for n in reference)}. Check "
                f"that it covers the cerebellum, and that the labels are those of {self.path.name}."
            )
        suvrs = {self.names[number]: _median(part) / base for number, part in values.items()}
        return suvrs | {f"{self.names[n]}_voxels": len(part) for n, part in values.items()}


def _median(values: np.ndarray) -> float:
    """Zero and NaN are outside the field of view. A region mostly outside is not measured."""
    inside = values[np.isfinite(values) & (values != 0)]
    return float(np.median(inside)) if 2 * len(inside) > len(values) else np.nan
