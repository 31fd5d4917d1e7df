import numpy as np
import pytest
import tifffile
import zarr
from skimage.data import immunohistochemistry

from qp_tangle.slides.slide import open_slide


@pytest.fixture(scope="session")
def section():
    """Real DAB and haematoxylin on glass, 300 by 280 px, so that tiles at the edge are partial."""
    pixels = np.full((280, 300, 3), 240, np.uint8)
    pixels[30:250, 40:270] = immunohistochemistry()[:220, :230]
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def other_section():
    return immunohistochemistry()[200:480, 200:500]


@pytest.fixture(scope="session")
def read():
    """All of a slide's pixels, at one of its reductions."""

    def read_all(path, downsample=1):
        with open_slide(path, 1) as slide:
            return slide.reduced(downsample).read_all().astype(int)

    return read_all


@pytest.fixture(scope="session")
def retag():
    """Change tags in place, which gives layouts that tifffile does not write."""

    def overwrite(path, page=0, **tags):
        with tifffile.TiffFile(path, mode="r+") as tiff:
            for name, value in tags.items():
                tag = tiff.pages[page].tags[name]
                tag.overwrite(value(tag.value) if callable(value) else value)
        return path

    return overwrite


@pytest.fixture(scope="session")
def write_ome_zarr():
    """An image of two levels in a group, as bioformats2raw writes one."""

    def write(group, pixels, name="", mpp=0.5, chunk_px=64, version=2, **options):
        group = zarr.open_group(group, mode="w", zarr_format=version)
        datasets = []
        for number, level in enumerate((pixels, pixels[::2, ::2])):
            group.create_array(
                str(number),
                data=level.transpose(2, 0, 1)[None, :, None],
                chunks=(1, 1, 1, chunk_px, chunk_px),
                **options,
            )
            scale = [1, 1, 1, mpp * 2**number, mpp * 2**number]
            steps = [{"type": "scale", "scale": scale}]
            datasets.append({"path": str(number), "coordinateTransformations": steps})
        axes = [{"name": axis} for axis in "tcz"]
        axes += [{"name": axis, "unit": "micrometer"} for axis in "yx"]
        image = {"multiscales": [{"name": name, "axes": axes, "datasets": datasets}]}
        group.attrs.update(image if version == 2 else {"ome": image})
        return group

    return write
