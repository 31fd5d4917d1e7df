import shutil

import numpy as np
import pytest

import qp_tangle


@pytest.fixture
def write_spotted(write_slide):
    """Write a slide for each name, each with one more stained square. Returns their folder."""

    def write(names):
        pixels = np.random.default_rng(0).integers(205, 220, (200, 200, 3), np.uint8)
        for number, name in enumerate(names):
            pixels[20:30, 50 * number + 20 :][:, :10] = (120, 70, 40)
            path = write_slide(pixels, name=f"in/{name}.tif")
        return path.parent

    return write


@pytest.fixture
def analyze_pixels(write_slide, tmp_path):
    """Analyse an array as a slide, into an emptied folder `out`."""

    def run(pixels, mpp=1.0, model="stain", regions=None, **options):
        slide, out = write_slide(pixels, mpp), tmp_path / "out"
        shutil.rmtree(out, ignore_errors=True)
        settings = qp_tangle.Settings(**options)
        return qp_tangle.analyze(slide, model, out, regions=regions, settings=settings).results[0]

    return run
