"""Adding up batches of objects into each region's burden."""

from dataclasses import dataclass, replace

import numpy as np

from qp_tangle.burden.grades import cerad_like_grade, is_tangle, nftdetector_score
from qp_tangle.burden.hotspot import find_hotspot
from qp_tangle.detection.objects import AREA, Objects
from qp_tangle.detection.regions import WHOLE, Regions
from qp_tangle.geometry.indexing import ranges
from qp_tangle.methods.classifier import choose_forests
from qp_tangle.models.card import Card

_RECORD = np.dtype([("center", "f8", 2), ("area_um2", "f8"), ("zone", "i8")])


@dataclass(frozen=True)
class Burden:
    """One class in one region. A value is None where it was not measured or has no meaning."""

    region: str
    label: str
    tissue_area_mm2: float
    count: int | None = None
    density_per_mm2: float | None = None
    area_percent: float | None = None
    stained_percent: float | None = None
    hotspot_count: int | None = None
    hotspot_x: float | None = None
    hotspot_y: float | None = None
    cerad_like_grade: str | None = None
    nftdetector_score: float | None = None


class Census:
    """Keeps a few numbers per object, so that their outlines need not stay in memory."""

    def __init__(self, card: Card, regions: Regions, mpp: float, region: str | None = None) -> None:
        self._card, self._regions, self._mpp = card, regions, mpp
        self._records = {label: [np.empty(0, _RECORD)] for label in card.classes + card.uncounted}
        self._forests = choose_forests(card, regions, region) if card.forests else []
        self._stained_px2 = np.zeros(len(regions.zones))
        self.has_pieces = False

    def add(self, objects: Objects) -> None:
        records = np.empty(len(objects.outlines), _RECORD)
        records["center"], records["area_um2"] = objects.centers, objects.measurements[AREA]
        records["zone"] = objects.zones
        self._records[objects.label].append(records)
        self.has_pieces |= objects.are_pieces
        if objects.stained_px2 is not None:
            self._stained_px2 += objects.stained_px2

    def centers(self, label: str) -> np.ndarray:
        return self._within(self._regions.zones_of(WHOLE), label)["center"]

    def burden(self) -> list[Burden]:
        """Everything analysed first, then each region."""
        return [
            self._measure(region, label)
            for region in (WHOLE, *self._regions.drawn)
            for label in (*self._card.classes, *self._card.totals, *self._card.uncounted)
        ]

    def _all(self, label: str) -> np.ndarray:
        """Sorted by zone."""
        if len(self._records[label]) > 1:
            records = np.concatenate(self._records[label])
            self._records[label] = [records[np.argsort(records["zone"], kind="stable")]]
        return self._records[label][0]

    def _within(self, zones: list[int], label: str) -> np.ndarray:
        if parts := self._card.totals.get(label):
            return np.concatenate([self._within(zones, part) for part in parts])
        records = self._all(label)
        starts, stops = (np.searchsorted(records["zone"], zones, s) for s in ("left", "right"))
        return records[ranges(starts, stops - starts)]

    def _measure(self, region: str, label: str) -> Burden:
        zones = sought = self._regions.zones_of(region)
        if self._forests and label in self._card.classes:  # some forests lack some classes
            sought = [zone for zone in zones if label in self._forests[zone].classes]
        tissue_px2 = self._regions.tissue_px2(sought or zones)
        tissue_mm2 = tissue_px2 * self._mpp**2 / 1e6
        if not (tissue_px2 and sought):
            return Burden(region, label, tissue_mm2)
        records = self._within(zones, label)
        if label in self._card.uncounted:
            return Burden(region, label, tissue_mm2, count=len(records))
        hotspot, density = find_hotspot(records["center"], self._mpp), len(records) / tissue_mm2
        stained = float(100 * self._stained_px2[zones].sum() / tissue_px2)
        covered = float(100 * records["area_um2"].sum() / 1e6 / tissue_mm2)
        burden = Burden(
            region,
            label,
            tissue_mm2,
            count=len(records),
            density_per_mm2=density,
            area_percent=None if self._card.kind == "detector" else covered,
            stained_percent=stained if self._card.kind == "stain" else None,
            hotspot_count=hotspot.count if hotspot else 0,
            hotspot_x=hotspot.x if hotspot else None,
            hotspot_y=hotspot.y if hotspot else None,
        )
        if self._forests or not is_tangle(label):
            return burden
        return replace(
            burden,
            cerad_like_grade=cerad_like_grade(burden.hotspot_count or 0, tissue_mm2),
            nftdetector_score=nftdetector_score(density, self._card.median_tissue_area_mm2),
        )
