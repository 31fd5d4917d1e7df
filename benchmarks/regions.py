"""`stain` on the mosaic within many regions, overlapping ones, and one intricate region."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from benchmarks.inputs import mosaic
from benchmarks.measure import measure_analysis
from qp_tangle import Annotation, write_annotations

SIDE_PX = 12_288


def cases() -> Iterator[tuple[str, list[Annotation]]]:
    rng = np.random.default_rng(9)
    yield "one rectangle", [Annotation(shapely.box(0, 0, SIDE_PX, SIDE_PX))]
    for count in (200, 2000):
        seeds = shapely.MultiPoint(rng.uniform(0, SIDE_PX, (count, 2)))
        cells = shapely.clip_by_rect(shapely.voronoi_polygons(seeds).geoms, 0, 0, SIDE_PX, SIDE_PX)
        yield f"{count} named cells", [Annotation(c, f"Cell {n}") for n, c in enumerate(cells)]
    for count in (50, 500):
        centers = shapely.points(rng.uniform(0, SIDE_PX, (count, 2)))
        discs = shapely.buffer(centers, SIDE_PX / count**0.5)
        yield (
            f"{count} overlapping discs",
            [Annotation(d, f"Disc {n}") for n, d in enumerate(discs)],
        )
    for count in (100_000, 1_000_000):
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        radii = SIDE_PX * (0.25 + 0.1 * np.sin(60 * angles)) + rng.uniform(0, 0.5, count)
        outline = SIDE_PX / 2 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        yield f"one of {count:,} vertices", [Annotation(shapely.Polygon(outline), "Cortex")]


def run(work: Path) -> None:
    for name, drawn in cases():
        write_annotations(path := work / "regions.geojson", drawn)
        out = work / "results" / "regions"
        cost = measure_analysis(mosaic(work, SIDE_PX), "stain", out, "--regions", path)
        print(f"{name}: {cost}", flush=True)
