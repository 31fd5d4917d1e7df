"""The one type that every annotation format is read into and written from."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from qp_tangle.errors import InputError
from qp_tangle.geometry import shapes
from qp_tangle.settings import is_plausible_mpp

logger = logging.getLogger(__name__)

Color = tuple[int, int, int]

EXCLUDE = "Exclude"
"""The class given to shapes that a format itself marks as negative."""
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, ShapelyError)
"""What well-formed data of the wrong structure leads to."""
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)


class Plane(NamedTuple):
    """Channel (-1 for all), focal plane and time point, as QuPath numbers them."""

    c: int = -1
    z: int = 0
    t: int = 0


DEFAULT_PLANE = Plane()


@dataclass(frozen=True, slots=True)
class Annotation:
    """A point, line or area in full-resolution pixels, with what is known about it."""

    geometry: BaseGeometry
    label: str = ""
    """Its class. A derived class is written `Tau: NFT`."""
    name: str = ""
    id: str = ""
    kind: str = "annotation"
    """QuPath's object type: annotation, detection, cell, tile or tmaCore."""
    color: Color | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    locked: bool = False
    plane: Plane = DEFAULT_PLANE
    is_ellipse: bool = False
    nucleus: BaseGeometry | None = None
    image: str = ""
    """The image that it lies on, where one file covers several."""
    parent: str = ""
    """The id of the object that holds it in QuPath's hierarchy."""
    own_color: Color | None = None
    """Shown in place of `color`, which for an object with a class is that class's."""


@dataclass(frozen=True)
class Frame:
    """What a format may need to know about the image to place its shapes."""

    size_px: tuple[int, int] | None = None
    mpp: float | None = None
    path: Path | None = None
    """The slide itself, for formats that need its metadata and for tables that name folders."""
    scenes: Mapping[int, tuple[int, int, int, int]] = field(default_factory=dict, compare=False)
    """The x, y, width and height of each separately scanned area, by its series in the file."""

    def __post_init__(self) -> None:
        if self.mpp is not None and not is_plausible_mpp(self.mpp):
            raise InputError(f"--mpp is {self.mpp:g}, which no scan has. A 40x scan has 0.25.")


def stable_id(content: bytes) -> str:
    """A UUID that is the same for the same content."""
    h = hashlib.sha1(content).hexdigest()  # uuid.UUID(version=5) takes four times as long
    return f"{h[:8]}-{h[8:12]}-5{h[13:16]}-{'89ab'[int(h[16], 16) & 3]}{h[17:20]}-{h[20:32]}"


def as_uuid(identifier: str) -> str:
    """QuPath drops any other kind of id."""
    return identifier.lower() if _UUID.fullmatch(identifier) else stable_id(identifier.encode())


def shifted(items: list[Annotation], x: float, y: float) -> list[Annotation]:
    if not (x or y):
        return items
    moved = (shapes.scaled([item.geometry, item.nucleus], 1, (x, y)) for item in items)
    return [replace(i, geometry=g, nucleus=n) for i, (g, n) in zip(items, moved, strict=True)]


def unpack_color(argb: int) -> Color:
    return (argb >> 16) & 255, (argb >> 8) & 255, argb & 255


def describe_malformed(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def report_left_out(path: Path, kinds: Iterable[str], reason: str) -> None:
    """Warn of what a file held and the result does not."""
    if counts := Counter(kinds):
        listed = ", ".join(f"{count} × {kind}" for kind, count in counts.items())
        logger.warning("%s: left out %s (%s).", path.name, listed, reason)
