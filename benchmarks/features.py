"""The 54 features against a plain loop, and at scale.

The slides are simulated. The loop is scikit-image's regionprops and graycomatrix, which give
features of the same kinds, and not QuPath's values.
"""

import time
from pathlib import Path

import numpy as np
import shapely
from skimage import color, feature, measure

from benchmarks.measure import measure_analysis
from qp_tangle import open_slide
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.features import pixel_features
from qp_tangle.detection.objects import shape_features
from qp_tangle.geometry import shapes
from qp_tangle.models.brain_regions import PUTAMEN
from qp_tangle.simulation.psp import simulate_psp_field, simulate_psp_slide
from qp_tangle.simulation.slides import write_section
from qp_tangle.slides.stains import Stains

MPP, FIELD_PX, SEED = 0.25, 2048, 20_000
SHAPE = "area", "perimeter", "solidity", "feret_diameter_max", "axis_minor_length"
TEXTURE = "ASM", "contrast", "correlation", "variance", "homogeneity", "mean", "entropy"
ANGLES = np.arange(4) * np.pi / 4


def plain_loop(pixels: np.ndarray, labels: np.ndarray) -> list[list[float]]:
    rows = []
    for region in measure.regionprops(labels, pixels):
        rgb, row = region.image_intensity, [region[name] for name in SHAPE]
        stains, hsv = color.rgb2hed(rgb), color.rgb2hsv(rgb)
        for values in np.dstack([stains[..., ::2], rgb, hsv[..., 1:]])[region.image].T:
            row += [values.mean(), values.std(), values.min(), values.max(), np.median(values)]
        levels = ((stains[..., 2] * 128).clip(0, 31).astype(np.uint8) + 1) * region.image
        pairs = feature.graycomatrix(levels, [1], ANGLES, 33, symmetric=True)[1:, 1:]
        rows.append(row + [feature.graycoprops(pairs, name).mean() for name in TEXTURE])
    return rows


def against_the_loop(work: Path) -> None:
    """In CPU seconds. Ours includes decoding the slide, and the loop's does not."""
    path = work / "field.tif"
    objects = simulate_psp_slide(path, PUTAMEN, SEED, 2 * FIELD_PX)[1:]
    outlines, ours, theirs = shapes.as_array(item.geometry for item in objects), [], []
    for _ in range(3):
        with open_slide(path) as slide:
            start = time.process_time()
            shape_features(outlines, MPP), pixel_features(slide, outlines, Stains())
            ours.append(time.process_time() - start)
            pixels = slide.reduced(1).read_all()
        labels = measure.label(shapes.rasterize(outlines, *pixels.shape[:2]), connectivity=1)
        start = time.process_time()
        plain_loop(pixels, labels)
        theirs.append(time.process_time() - start)
    print(
        f"{len(outlines)} objects: {min(ours):.2f} s against {min(theirs):.2f} s, "
        f"{min(theirs) / min(ours):.1f}x",
        flush=True,
    )


def at_scale(work: Path) -> None:
    fields = [simulate_psp_field(PUTAMEN, FIELD_PX, MPP, SEED + n) for n in range(4)]
    for side in (12, 24):
        path, size = work / f"putamen-{side}.tif", (side * FIELD_PX,) * 2
        if not path.exists():
            layout = np.random.default_rng(0).integers(len(fields), size=(side, side))
            whole = shapely.box(0, 0, *size)
            write_section(
                path, [f.pixels for f in fields], layout, whole, fields[0].look, size, MPP
            )
        cost = measure_analysis(path, "psp-simulated", work / "out", "--region", PUTAMEN)
        folder = work / "out" / path.name
        count = sum(
            Summary.model_validate_json((folder / "summary.json").read_bytes()).counts.values()
        )
        page_mb = (folder / "report.html").stat().st_size / 1e6
        print(f"{count:,} objects: {cost}; a report of {page_mb:.1f} MB", flush=True)


def run(work: Path) -> None:
    against_the_loop(work / "features")
    at_scale(work / "features")
