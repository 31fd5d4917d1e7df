"""Tissue and % stained area on real images, under other lamps and exposures."""

import csv
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile

from benchmarks.inputs import DATA
from benchmarks.rescans import analyzed, read_rgb, with_gain
from qp_tangle.analysis.slide import Result
from qp_tangle.geometry import shapes

GAINS = {
    "red x 0.9": (0.9, 1, 1),
    "green x 0.93": (1, 0.93, 1),
    "blue x 0.88": (1, 1, 0.88),
    "17% darker": (0.83, 0.83, 0.83),
    "8% brighter": (1.08, 1.08, 1.08),
}
TRACED_MPP = 16


def stained_percent(result: Result) -> float:
    return result.summary.regions[0].stained_percent or 0


def described(result: Result) -> str:
    return f"{result.summary.tissue_area_mm2:.4g} mm², {stained_percent(result):.3g}% stained"


def browner_than_blue(result: Result, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The objects' outlines, and whether each has more red than blue in its mean colour."""
    outlines = shapes.as_array(item.geometry for item in result.objects())
    mask = shapes.rasterize(outlines, *pixels.shape[1::-1])
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    warmth = np.bincount(labels[mask], pixels[mask] @ np.array([1, 0, -1]), count)
    x, y = shapely.get_coordinates(shapely.point_on_surface(outlines)).astype(int).T
    return outlines, warmth[labels[y, x]] > 0


def psp_section(work: Path) -> None:
    section = tifffile.imread(DATA / "tau/psp-section.tif")
    found = {}
    for model in ("stain-qupath", "stain"):
        result = analyzed(work, section, 2, model)
        found[model] = outlines, is_brown = browner_than_blue(result, section)
        print(f"{model}: {described(result)}; {is_brown.mean():.1%} of {len(outlines):,} are brown")
    outlines, is_brown = found["stain-qupath"]
    lesions = outlines[is_brown & (shapely.area(outlines) * 2**2 >= 50)]
    kept = np.unique(shapely.STRtree(found["stain"][0]).query(lesions, "intersects")[0])
    print(f"stain keeps {len(kept):,} of QuPath's {len(lesions):,} brown objects of 50 µm² or more")
    for name, gain in GAINS.items():
        print(f"{name}: {described(analyzed(work, with_gain(section, gain), 2))}", flush=True)
    uneven = np.linspace(0.8, 1, section.shape[1], dtype=np.float32)[:, None]
    for row in section:
        row[:] = row * uneven + 0.5
    print(f"20% darker at one side: {described(analyzed(work, section, 2))}")


def fields(work: Path) -> None:
    """How far the % stained of fields moves, which mostly show no glass."""
    paths = sorted((DATA / "amyloid/images").glob("*.jpg"))[3::12]
    changes: dict[str, list[float]] = {name: [] for name in GAINS}
    for pixels in map(read_rgb, paths):
        if (usual := stained_percent(analyzed(work, pixels, 0.5))) > 0.1:
            for name, gain in GAINS.items():
                changed = stained_percent(analyzed(work, with_gain(pixels, gain), 0.5))
                changes[name].append(abs(changed / usual - 1))
    for name, values in changes.items():
        print(
            f"{len(values)} fields, {name}: median {np.median(values):.1%}, most {max(values):.1%}"
        )
    pale = read_rgb(DATA / "amyloid/images/48283-3_UTSW_temporal_6E10_0_22_20.jpg")
    for name, pixels, mpp in (
        ("half glass", read_rgb(DATA / "amyloid/images/cw18-014_0_6_2.jpg"), 0.5),
        ("pale", pale, 0.5),
        ("pale, 8% brighter", with_gain(pale, GAINS["8% brighter"]), 0.5),
        ("no counterstain", read_rgb(DATA / "tau/fields/patch_162.jpg"), 1.2),
        ("dense threads", read_rgb(DATA / "tau/fields/ad-threads.png"), 0.5),
    ):
        print(f"{name}: {described(analyzed(work, pixels, mpp))}")


def tracings(work: Path) -> None:
    folder, errors = DATA / "sections/traced", {}
    with (folder / "slides.csv").open() as file:
        for row in csv.DictReader(file):
            name, mpp = row["slide"], float(row["mpp"])
            pixels, scale = read_rgb(folder / f"{name}.jpg"), mpp / TRACED_MPP
            pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
            tracing = cv2.imread(str(folder / f"{name}-mask.png"), cv2.IMREAD_GRAYSCALE)
            traced_mm2 = np.count_nonzero(tracing) * mpp**2 / 1e6
            errors[name] = (
                analyzed(work, pixels, TRACED_MPP).summary.tissue_area_mm2 / traced_mm2 - 1
            )
            print(f"{name}: {errors[name]:+.1%}", flush=True)
    sizes = np.abs(list(errors.values()))
    print(f"tissue against the tracings: mean {sizes.mean():.1%}, most {sizes.max():.1%}")


def run(work: Path) -> None:
    for part in (fields, tracings, psp_section):
        part(work)
