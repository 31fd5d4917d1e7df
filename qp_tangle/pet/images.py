"""Regional SUVRs from PET volumes and an atlas that is aligned with them."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError
from nibabel.orientations import OrientationError
from nibabel.spatialimages import HeaderDataError
from scipy import ndimage

from qp_tangle.errors import InputError
from qp_tangle.files import refuse_existing
from qp_tangle.limits import GIB, SizeLimit
from qp_tangle.names import bare_name, listing
from qp_tangle.parallel import ordered_map
from qp_tangle.pet.labels import read_labels, reference_labels
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.tables import write_table

MAX_VOXELS = 512**3
_SUFFIXES = (".nii", ".nii.gz", ".mgz")
_NIBABEL_ERRORS = (ImageFileError, HeaderDataError, OrientationError, MGHError)
_UNREADABLE = (*_NIBABEL_ERRORS, OSError, ValueError, TypeError, KeyError)
_DAMAGED = (gzip.BadGzipFile, EOFError, zlib.error)
_UNPACKED_LIMIT = SizeLimit(2 * GIB, "Average a dynamic scan's frames first")
_GRID_TOLERANCE_MM = 0.05


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def extract_suvrs(
    scans: Sequence[Path],
    atlas: Path,
    labels: Path,
    reference: Sequence[str] = (),
    progress: Progress = silent,
    *,
    out: Path | None = None,
) -> pd.DataFrame:
    """A row per scan, with each label's median over the reference's, and its count of voxels.

    Parameters
    ----------
    scans
        NIfTI or MGZ files, or folders of them.
    atlas
        One volume on the scans' grid of voxels, or a folder with one under each scan's name.
    labels
        The atlas's table of label numbers and names.
    reference
        The labels of the reference region. Default: the cerebellar crus.
    progress
        Called with a stage's name and the fraction of it that is done.
    out
        A new CSV or TSV file, to which the table is also written.
    """
    if out:
        refuse_existing(out)
        if out.suffix.lower() not in (".csv", ".tsv"):
            raise InputError(f"{out} is not a .csv or .tsv file. Choose another --out.")
    names = read_labels(labels)
    numbers = reference_labels(labels, names, reference)
    paths = [path for path in _volumes(scans) if path.resolve() != atlas.resolve()]
    if not paths:
        raise InputError(f"There is no PET volume ({', '.join(_SUFFIXES)}) in {listing(scans)}.")
    by_name = {bare_name(path.name): path for path in paths}
    if twice := [path for path in paths if by_name[bare_name(path.name)] != path]:
        raise InputError(f"More than one scan is named {twice[0].name}. Rename them.")
    atlases = {bare_name(path.name): path for path in _volumes([atlas])}
    if atlas.is_dir() and (lacking := [by_name[name].name for name in by_name.keys() - atlases]):
        raise InputError(f"{atlas} has no atlas for {min(lacking)}. Name it after the scan.")
    shared = None if atlas.is_dir() else _Atlas(atlas, names)

    def measure(path: Path) -> dict[str, object]:
        parcels = shared or _Atlas(atlases[bare_name(path.name)], names)
        return {"scan": path.name, **parcels.measure(path, numbers)}

    rows = ordered_map(measure, by_name.values())
    table = pd.DataFrame(tracked(rows, len(by_name), "Reading scans", progress))
    if out:
        write_table(out, list(table), table.to_dict("records"))
    return table


def _volumes(paths: Sequence[Path]) -> list[Path]:
    return [
        file
        for path in paths
        for file in (sorted(filter(is_volume, path.glob("[!.]*"))) if path.is_dir() else [path])
    ]


def _load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The voxels and their affine, with the axes canonical to right, anterior and superior."""
    try:
        image = nibabel.load(path, mmap=False)
        shape = getattr(image, "shape", ())
        if len(shape) < 3 or np.prod(shape[3:]) > 1 or np.prod(shape, dtype=float) > MAX_VOXELS:
            raise InputError(
                f"{path.name} has the shape {shape}, and is not one volume of up to "
                f"{MAX_VOXELS:,} voxels. Average a dynamic scan's frames first."
            )
        if path.suffix.lower() in (".gz", ".mgz"):  # nibabel stops short of the checksum
            _UNPACKED_LIMIT.check_gzip(path)
        canonical = nibabel.as_closest_canonical(image)
        if canonical.get_data_dtype().kind not in "iuf":
            raise InputError(f"{path.name} holds colours or complex numbers. Export it as counts.")
        return np.asarray(canonical.dataobj).reshape(canonical.shape[:3]), canonical.affine
    except _DAMAGED as error:
        raise InputError(f"{path} is damaged ({error}). Copy or export it again.") from None
    except _UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} cannot be read as NIfTI ({cause}). Export it again.") from None


class _Atlas:
    """An atlas, as the indices of each label's voxels."""

    def __init__(self, path: Path, names: dict[int, str]) -> None:
        voxels, self.affine = _load(path)
        voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
        whole = voxels.round()
        if abs(voxels - whole).max(initial=0) > 0.01:
            raise InputError(
                f"{path.name} has labels that are not whole numbers. An atlas must be resampled "
                "by nearest neighbour."
            )
        self.path, self.names, self.shape = path, names, voxels.shape
        self.indices = ndimage.value_indices(whole.astype(np.int32), ignore_value=0)

    def measure(self, scan: Path, reference: list[int]) -> dict[str, float]:
        voxels, affine = _load(scan)
        if voxels.shape != self.shape or not np.allclose(
            affine, self.affine, 0, _GRID_TOLERANCE_MM
        ):
            raise InputError(
                f"{scan.name} and {self.path.name} are not on one grid of voxels, so they may not "
                "be aligned. Register them, and resample one to the other."
            )
        values = {n: voxels[self.indices[n]] for n in self.names if n in self.indices}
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
