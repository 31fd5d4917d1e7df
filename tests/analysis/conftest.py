import numpy as np
import pytest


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
