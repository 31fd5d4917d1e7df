"""`--mpp` fills in a pixel size that a slide lacks. Only `--force-mpp` replaces a slide's own."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from qp_tangle.errors import InputError, SlideError
from qp_tangle.settings import PixelSettings
from qp_tangle.slides.slide import Slide, open_slide

OwnSize = tuple[str, float | None]
"""A slide's name, and its own µm per pixel if it has a plausible one."""


def open_with(path: str | Path, settings: PixelSettings) -> Slide:
    """Open one slide of a run, whose slides have passed `check_mpp` together."""
    return open_slide(path, settings.force_mpp, fallback_mpp=settings.mpp)


def open_alone(path: str | Path, settings: PixelSettings) -> Slide:
    """Open the only slide of a run."""
    check_mpp(own_sizes([Path(path)]), settings)
    return open_with(path, settings)


def own_sizes(paths: Iterable[Path]) -> Iterator[OwnSize]:
    """Opens each slide only when asked for it, and passes over those that do not open."""
    for path in paths:
        with suppress(SlideError), open_slide(path) as slide:
            yield slide.name, slide.own_mpp


def check_mpp(slides: Iterable[OwnSize], settings: PixelSettings) -> None:
    """Raise an `InputError` if `--mpp` contradicts a slide and none needs it."""
    if settings.mpp is None:
        return
    first = ""
    for name, own_mpp in slides:
        if own_mpp is None:
            return
        first = first or contradiction(name, own_mpp, settings)
    if first:
        raise InputError(f"{first} To keep each slide's own size, leave --mpp unset.")


def contradiction(name: str, own_mpp: float | None, settings: PixelSettings) -> str:
    """A message if `--mpp` differs from a slide's own size, and otherwise empty text."""
    if not (settings.mpp and own_mpp) or math.isclose(settings.mpp, own_mpp, rel_tol=0.02):
        return ""
    return (
        f"{name} has its own pixel size, {own_mpp:g} µm, and --mpp {settings.mpp:g} only fills in "
        "a missing one. If that slide's size is wrong, give it alone with --force-mpp."
    )
