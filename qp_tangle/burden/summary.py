"""The record of one slide's analysis, stored as summary.json."""

from dataclasses import asdict
from typing import Any

from pydantic import BaseModel, ConfigDict

from qp_tangle.burden.measures import MEASURES, Burden
from qp_tangle.detection.regions import WHOLE
from qp_tangle.methods.base import Method
from qp_tangle.methods.catalogue import method_of
from qp_tangle.models.card import Card
from qp_tangle.settings import Settings

FORMAT_VERSION = 1


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class SlideFacts(_Record):
    name: str
    format: str
    width_px: int
    height_px: int
    mpp: float
    fingerprint: str


class Provenance(_Record):
    version: str
    model: Card
    model_sha256: str
    method_revision: int = 1
    device: str
    """The one that ran, whatever the settings asked for."""
    settings: Settings
    regions_sha256: str | None
    finished: str


class Summary(_Record):
    format_version: int = FORMAT_VERSION
    slide: SlideFacts
    tissue_area_mm2: float
    """What was analysed: the tissue within any regions, less any exclusions."""
    counts: dict[str, int]
    regions: list[Burden]
    warnings: list[str]
    provenance: Provenance
    geojson_sha256: str
    """Tells whether someone has edited objects.geojson since."""

    @property
    def method(self) -> Method:
        return method_of(self.provenance.model)

    def headline(self) -> str:
        """The main result in a line, such as `53 NFT in 1.22 mm²` or `2.5% DAB in 273 mm²`."""
        key, found = self.method.headline[0], []
        for row in self.regions:
            value = getattr(row, key)
            if row.region == WHOLE and row.label in self.counts and value is not None:
                number = f"{value:,}" if isinstance(value, int) else f"{value:.3g}"
                found.append(f"{number}{MEASURES[key].unit} {row.label}")
        return f"{', '.join(found) or 'nothing'} in {self.tissue_area_mm2:.3g} mm²"

    def rows(self) -> list[dict[str, Any]]:
        """This slide's rows of burden.csv."""
        model = self.provenance.model.name
        return [
            {"slide": self.slide.name, "region": row.region, "class": row.label, "model": model}
            | {key: value for key, value in asdict(row).items() if key != "label"}
            | {"status": _status(row)}
            for row in self.regions
        ]


def _status(row: Burden) -> str:
    if row.count is None:
        return "not sought in this region" if row.tissue_area_mm2 else "no tissue"
    return "measured"
