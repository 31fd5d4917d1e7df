"""Lengths and pixel sizes, as scanners and programs spell them."""

import re

from qp_tangle.slides.source import PixelSize

_MICRONS_PER_UNIT = {
    r"å|\\u00c5|angstroms?": 1e-4,
    r"pm|picomet(er|re)s?": 1e-6,
    r"nm|nanomet(er|re)s?": 1e-3,
    # The micro sign comes escaped, and as the bytes of any encoding.
    r"(u|\?|\\u00b5|\\u03bc|[^\x00-\x7f]+) ?m|microns?|micro ?met(er|re)s?": 1.0,
    r"mm|millimet(er|re)s?": 1e3,
    r"cm|centimet(er|re)s?": 1e4,
    r"dm|decimet(er|re)s?": 1e5,
    r"m|met(er|re)s?": 1e6,
    r"thou|mils?": 25.4,
    r"in|inch(es)?": 25_400.0,
}
_IN_MICRONS = r"mpp|microns?[ _]?per[ _]?pixel|pixel[ _]?size[ _]?microns"
_WITH_UNIT = r"pixel[ _]?(?:size|spacing)|resolution"
_STATEMENT = re.compile(
    rf"(?<![a-z])(?:(?P<in_microns>{_IN_MICRONS})|{_WITH_UNIT})(?:[ _-]?(?P<axis>[xy]))?"
    r"[\"']?\s*[=:]\s*[\"']?(?P<number>\d*[.,]?\d+(?:e[-+]?\d+)?)"
    r"[ \t]*(?P<unit>[^ \t\r\n|;,/\"'<}]*)",
    re.IGNORECASE,
)


def microns_per(unit: str) -> float | None:
    """The length of a unit in µm, or None if it is no unit of length."""
    for spelling, microns in _MICRONS_PER_UNIT.items():
        if re.fullmatch(spelling, unit.strip(), re.IGNORECASE):
            return microns
    return None


def described_pixel_size(description: str) -> PixelSize | None:
    """From a statement such as `MPP = 0.4990`, `mpp_x=0,25` or `Resolution: 250 nm`."""
    statements = sorted(_STATEMENT.finditer(description), key=lambda s: not s["in_microns"])
    sizes: dict[str, float] = {}
    for statement in statements:
        unit = microns_per(statement["unit"]) or (1 if statement["in_microns"] else 0)
        if size := float(statement["number"].replace(",", ".")) * unit:
            for axis in (statement["axis"] or "xy").lower():
                sizes.setdefault(axis, size)
    return (sizes["x"], sizes.get("y", sizes["x"])) if "x" in sizes else None
