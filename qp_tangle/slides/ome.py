"""What the XML of an OME-TIFF or OME-Zarr says about its images."""

from dataclasses import dataclass
from typing import Any

from defusedxml import ElementTree

from qp_tangle.slides.channels import Channel
from qp_tangle.slides.pixel_size import microns_per
from qp_tangle.slides.source import PixelSize


@dataclass(frozen=True)
class OmeImage:
    name: str
    size_px: tuple[int, int]
    pixel_size_um: PixelSize | None
    channels: list[Channel]
    names_files: bool
    """Whether its pixels are listed by file, and so may lie in another one."""


def ome_images(xml: str | bytes) -> list[OmeImage]:
    return [
        OmeImage(
            image.get("Name", ""),
            (int(pixels.get("SizeX")), int(pixels.get("SizeY"))),
            _pixel_size(pixels),
            [_channel(channel) for channel in pixels.iterfind("{*}Channel")],
            pixels.find("{*}TiffData/{*}UUID") is not None,
        )
        for image in ElementTree.fromstring(xml).iterfind("{*}Image")
        for pixels in image.iterfind("{*}Pixels")
    ]


def _pixel_size(pixels: Any) -> PixelSize | None:
    x, y = (
        float(pixels.get(f"PhysicalSize{axis}", "0").replace(",", "."))
        * (microns_per(pixels.get(f"PhysicalSize{axis}Unit", "µm")) or 0)
        for axis in "XY"
    )
    return (x, y or x) if x else None


def _channel(channel: Any) -> Channel:
    name = " ".join(filter(None, (channel.get("Name"), channel.get("Fluor"))))
    rgba = int(channel.get("Color", -1)) & 0xFFFFFFFF
    return Channel(name, tuple(rgba.to_bytes(4)[:3]))
