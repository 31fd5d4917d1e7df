"""Slide formats that are recognised and not read, so that each is a failure and not passed over."""

from pathlib import PurePath

_BIO_FORMATS = "Convert it with `bioformats2raw FILE FILE.zarr`, or QuPath's export to OME-TIFF"
_PHILIPS = "Convert it with isyntax2raw, or export it as TIFF from Philips' viewer"
_VIEWER = "Export it as SVS or TIFF from the scanner's own software"
_LIBVIPS = "Convert it with `vips tiffsave FILE FILE.tif --tile --pyramid --compression lzw`"
_UNPACK = "Unpack it into a folder"

_REMEDIES = {
    _BIO_FORMATS: ".vsi .nd2 .lif .lof .oir .oib .oif .zvi .lsm .ims .afi .ndpis .im3",
    _PHILIPS: ".isyntax .i2syntax",
    _VIEWER: ".kfb .sdpc .tmap .mds .mdsx .tron .ibl .zyp .dyqx .rts .zif .szi",
    _LIBVIPS: ".jp2 .j2k .jpx .jpf .jxl",
    _UNPACK: ".ozx .zarr.zip",
}
_REMEDY_BY_SUFFIX = {
    suffix: text for text, listed in _REMEDIES.items() for suffix in listed.split()
}


def conversion_advice(name: str) -> str | None:
    """How to make a file of this name readable, if it is a slide of a format that may need it."""
    suffixes = PurePath(name.lower()).suffixes
    for suffix in ("".join(suffixes[-2:]), "".join(suffixes[-1:])):
        if remedy := _REMEDY_BY_SUFFIX.get(suffix):
            return f"{remedy}, and analyse the result in its place."
    return None


def unread_cause(name: str) -> str | None:
    """Why a slide is not read, following on from its name. None if its format can be."""
    if (advice := conversion_advice(name)) and not name.lower().endswith(".vsi"):
        return f"is in a format that cannot be read. {advice}"
    return None
