"""Which of a file's images are scenes, which are their reduced levels, and which are labels.

Files often do not say, so this goes by names, then by sizes, and last by the pixels.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from qp_tangle.settings import is_plausible_mpp
from qp_tangle.slides.canvas import combined, side_by_side
from qp_tangle.slides.depth import bits_used, sample_pixels, with_8_bits
from qp_tangle.slides.gaps import StoredLevel, with_gaps_filled
from qp_tangle.slides.likeness import has_same_colors, shows_the_same
from qp_tangle.slides.source import (
    PixelSize,
    Scene,
    Source,
    TruncatedError,
    UnusableError,
    level_downsample,
)

_PHOTO = r"(?:label|macro|thumbnail|overview|preview)"
_MAX_PHOTO_PX = 16e6
_MIN_OVERVIEW_MPP = 1.5


@dataclass(frozen=True, eq=False)
class StoredImage:
    """One image of a file, with the reduced levels that the file says are its own."""

    series: int
    name: str
    size_px: tuple[int, int]
    pixel_size_um: PixelSize | None
    open_levels: Callable[[], list[StoredLevel]]
    """Raises `UnusableError` if it is not one plane in colour."""
    is_tiled: bool = False
    """Of a TIFF, which mostly has its scans in tiles and its labels in strips."""
    is_reduced: bool = False
    """The file says that it is a smaller copy of another image."""
    is_page: bool = False
    """It is a bare page, which may as well be a focal plane of the page before."""

    @property
    def area_px(self) -> int:
        return math.prod(self.size_px)

    @property
    def mpp(self) -> float | None:
        size = self.pixel_size_um
        return size[0] if size and is_plausible_mpp(size[0]) else None


@dataclass
class _Section:
    image: StoredImage
    levels: list[StoredLevel] = field(default_factory=list)


class SceneSource(Source):
    """A format whose scenes have no place on the slide, and are laid side by side."""

    def arrange(self, images: Sequence[StoredImage], gaps_spread: bool = False) -> None:
        """Set the levels, scenes, pixel size and warnings. For `gaps_spread`, see `gaps`."""
        images = _without_named_photos(images)
        main = images[0]
        sections, warnings = _find_sections(_open_in_8_bits(images))
        scenes = [
            Scene(
                0,
                0,
                with_gaps_filled(_with_true_colors(section.levels), gaps_spread),
                section.image.series,
            )
            for section in sorted(sections, key=lambda section: section.image.series)
        ]
        self.is_side_by_side = len(scenes) > 1
        self.pixel_size_um, self.warnings = main.pixel_size_um, warnings
        self.scenes = side_by_side(scenes, main.pixel_size_um)
        self.levels = combined(self.scenes)


def _with_true_colors(levels: Sequence[StoredLevel]) -> Sequence[StoredLevel]:
    """The levels before the first whose colours its writer has spoilt."""
    for number, level in enumerate(levels[1:], 1):
        if level.is_suspect and not has_same_colors(levels[number - 1], level):
            return levels[:number]
    return levels


def photo_words(name: str) -> int:
    """How many words of an image's name say that it is a label, macro image or the like."""
    return len(re.findall(rf"(?<![a-z]){_PHOTO}(?![a-z])", name.lower()))


def _without_named_photos(images: Sequence[StoredImage]) -> list[StoredImage]:
    """Largest first. A word that is also in the main image's name comes from the case's name."""
    by_size = sorted(images, key=lambda image: -image.area_px)
    only_photo = re.compile(rf"(?:.* - )?{_PHOTO}(?: image)?", re.IGNORECASE)
    kept = [image for image in by_size if not only_photo.fullmatch(image.name)] or by_size[:1]

    return [image for image in kept if photo_words(image.name) <= photo_words(kept[0].name)]


def _open_in_8_bits(images: Sequence[StoredImage]) -> list[_Section]:
    """Each image with its levels, or with none if it is no colour image and is not the first."""
    opened = [_Section(images[0], images[0].open_levels())]
    for image in images[1:]:
        try:
            opened.append(_Section(image, image.open_levels()))
        except TruncatedError:
            raise
        except UnusableError:
            opened.append(_Section(image))
    deep = [item for item in opened if item.levels and item.levels[0].dtype != np.uint8]
    if deep:
        coarsest = [item.levels[-1] for item in deep if not item.image.is_reduced]
        bits = bits_used(sample_pixels(coarsest or deep[0].levels[-1:]))
        for item in deep:
            item.levels = with_8_bits(item.levels, bits)
    return opened


def _find_sections(opened: Sequence[_Section]) -> tuple[list[_Section], list[str]]:
    sections, warnings, main = [opened[0]], [], opened[0].image
    for other in opened[1:]:
        image = other.image
        described = "An image of {:,} by {:,} px in the file".format(*image.size_px)
        if other.levels and _join_as_level(other, sections):
            continue
        if image.is_reduced or _is_overview(image, main):
            continue
        if not other.levels:
            warnings.append(f"{described} is not one plane in colour, and was left out.")
        elif _looks_like_label(image, main):
            warnings.append(f"{described} was taken for a label or macro image, and left out.")
        else:
            _check_new_section(other, sections[-1], main)
            sections.append(other)
    return sections, warnings


def _join_as_level(other: _Section, sections: Sequence[_Section]) -> bool:
    """Whether an image is a smaller copy of a section. If it can serve as a level, it is added."""
    image = other.image
    # A level mostly follows its own section in the file.
    for section in sorted(sections, key=lambda s: (image.series - s.image.series) % 2**32):
        full = section.image
        ratios = np.divide(full.size_px, image.size_px)
        if ratios.min() < 1.2 or ratios.max() > 1.2 * ratios.min():
            continue
        downsample = level_downsample(full.size_px, image.size_px)
        if np.abs(np.divide(full.size_px, downsample) - image.size_px).max() >= 2:
            # Some writers pad each level to whole tiles.
            unpadded = 2 ** round(math.log2(ratios.max()))
            if unpadded > 1 and shows_the_same(section.levels, other.levels[0], unpadded):
                return True
            continue
        is_declared = image.is_reduced or (
            full.mpp and image.mpp and math.isclose(image.mpp, full.mpp * downsample, rel_tol=0.02)
        )
        if (is_declared and len(sections) == 1) or shows_the_same(
            section.levels, other.levels[0], downsample, if_blank=True
        ):
            is_thumbnail = not (image.is_tiled or downsample.is_integer())
            if not is_thumbnail and downsample > section.levels[-1].downsample:
                section.levels += [
                    replace(level, downsample=level.downsample * downsample)
                    for level in other.levels
                ]
            return True
    return False


def _is_overview(image: StoredImage, main: StoredImage) -> bool:
    if not (image.mpp and main.mpp):
        return False
    return image.mpp >= max(3.9 * main.mpp, _MIN_OVERVIEW_MPP)


def _has_other_scale(image: StoredImage, main: StoredImage) -> bool:
    return bool(image.mpp and main.mpp and not math.isclose(image.mpp, main.mpp, rel_tol=0.02))


def _looks_like_label(image: StoredImage, main: StoredImage) -> bool:
    """A camera's picture is small, lacks the scan's pixel size, and is seldom stored in tiles."""
    if image.area_px > _MAX_PHOTO_PX:
        return False
    is_stored_otherwise = main.is_tiled and not image.is_tiled
    if image.mpp and not _has_other_scale(image, main):
        # Some programs give each page the tags of the first.
        return image.is_page and is_stored_otherwise
    return is_stored_otherwise or image.area_px < main.area_px / (4 if main.mpp else 20)


def _check_new_section(other: _Section, previous: _Section, main: StoredImage) -> None:
    image = other.image
    if _has_other_scale(image, main):
        raise UnusableError(
            f"holds scenes of different pixel sizes, {main.mpp:g} and {image.mpp:g} µm. "
            "Export each as a file."
        )
    is_like_previous = image.is_page and image.size_px == previous.image.size_px
    if is_like_previous and shows_the_same(previous.levels, other.levels[0], 1, if_blank=True):
        raise UnusableError("is a stack of planes that show one area. Export one of them.")
