"""A table of scans: regional SUVRs, meta-ROIs and visual reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from qp_tangle.cohort.ids import ID_KEYS, VISIT_KEYS
from qp_tangle.cohort.options import Join
from qp_tangle.cohort.rows import Cohort
from qp_tangle.cohort.sheets import Column
from qp_tangle.errors import InputError
from qp_tangle.names import listing, name_key
from qp_tangle.pet.regions import META_ROIS, MetaRoi, Name, parse_name
from qp_tangle.tables import read_table

MAX_SUVR = 20
_VOLUME_KEYS = ("voxels", "nvoxels", "volume", "volumemm3")
_VISIT_KEYS = (*VISIT_KEYS, "date", "scandate")
_POSITIVE = ("1", "1.0", "positive", "pos", "yes", "true", "+", "t+")
_NEGATIVE = ("0", "0.0", "negative", "neg", "no", "false", "t-")
_READS = dict.fromkeys(_POSITIVE, 1.0) | dict.fromkeys(_NEGATIVE, 0.0)


@dataclass
class Scans(Cohort):
    headers: dict[Name, list[str]] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path, join: Join, regions: Sequence[str]) -> "Scans":
        scans = cls.open(path, join, [name + side for side in ("", "_l") for name in regions])
        for header in scans.tables[0].headers.values():
            scans.headers.setdefault(parse_name(header), []).append(header)
        scans.drop_repeats(zip(scans.cases(), scans.slides(), *scans.names().values(), strict=True))
        return scans

    def slide_columns(self) -> list[Column]:
        visits = [column for column in self.find(*_VISIT_KEYS) if column.source == 0]
        return super().slide_columns() or (visits if self.case_column else [])

    def names(self) -> dict[str, np.ndarray]:
        """The columns that tell the scans apart, or else their lines."""
        columns = [
            column
            for column in self.find(*self.tables[0].headers)
            if column.source == 0 and column.key in {*ID_KEYS, *_VISIT_KEYS}
        ]
        if self.case_column:
            columns.append(self.case_column)
        named = {column.header: self.cells(column) for column in columns}
        is_named = self.case_column or self.slide_columns()
        return named if is_named else {"scan": self.slides()} | named

    def sides(self, region: str) -> list[str]:
        """The region's own column, or its left and right ones, or none."""
        key = parse_name(region).region
        for sides in ([""], ["l", "r"]):
            found = [self.headers.get(Name(key, side, False), []) for side in sides]
            if all(found):
                if twice := next((headers for headers in found if headers[1:]), None):
                    raise InputError(f"The columns {listing(twice)} name one region. Keep one.")
                return [headers[0] for headers in found]
        return []

    def suvrs(self, regions: Sequence[str]) -> pd.DataFrame:
        """Left and right are averaged. Scans that lack a plausible value are left out."""
        if absent := [region for region in regions if not self.sides(region)]:
            raise InputError(
                f"{self.tables[0].path.name} lacks the regions {listing(absent)}. Each needs a "
                "column of its own, or a left and a right one."
            )
        headers = [header for region in regions for header in self.sides(region)]
        values = pd.DataFrame({header: self._suvr(header) for header in headers})
        gaps = values.isna()
        reasons = f"no SUVR of up to {MAX_SUVR} in " + gaps.idxmax(axis=1)
        self.leave_out(reasons.where(gaps.any(axis=1), "").tolist())
        complete = values.dropna(ignore_index=True)
        return pd.DataFrame({name: complete[self.sides(name)].mean(axis=1) for name in regions})

    def meta_rois(self, volumes: Path | None) -> tuple[pd.DataFrame, list[str]]:
        """The meta-ROIs that the table allows, and why each other one is left out."""
        shared = _read_volumes(volumes) if volumes else {}
        found, causes = {}, []
        for key, roi in META_ROIS.items():
            headers = [header for region in roi.regions for header in self.sides(region)]
            weights = [self._weight(roi, header, shared) for header in headers]
            if absent := [region for region in roi.regions if not self.sides(region)]:
                causes.append(f"{roi.title}: left out, as the table lacks {listing(absent)}.")
            elif lacking := [h for h, w in zip(headers, weights, strict=True) if np.isnan(w).all()]:
                causes.append(
                    f"{roi.title}: left out, as it is weighted by voxels and there is no volume "
                    f"for {listing(lacking, 3)}. Pass --volumes, or add columns such as "
                    f"{lacking[0]}_voxels."
                )
            else:
                found[key] = np.average([*map(self._suvr, headers)], axis=0, weights=weights)
        return pd.DataFrame(found, range(len(self))), causes

    def reads(self, name: str) -> np.ndarray:
        """1 for a positive visual read, 0 for a negative one, and NaN for none."""
        column = self.column(name)
        rows = self.rows(column.source)
        texts = [name_key(row.text(column.key)) for row in rows]
        known = _READS | ({"-": 0.0, "–": 0.0} if "+" in texts else {})  # or a dash is no read
        for text, row, cell in zip(texts, rows, self.cells(column), strict=True):
            if text not in known and cell:
                raise row.error(f"{column.header} is {text!r}, and not positive, negative, 1 or 0")
        return np.array([known.get(text, np.nan) for text in texts])

    def _suvr(self, header: str) -> np.ndarray:
        values = self.numbers(header, below_1000=True)
        return np.where((values > 0) & (values <= MAX_SUVR), values, np.nan)

    def _weight(self, roi: MetaRoi, header: str, shared: dict[Name, float]) -> np.ndarray:
        region, side, _ = parse_name(header)

        def volume(of_side: str) -> np.ndarray:
            name = Name(region, of_side, True)
            if not roi.weighted:
                return np.full(len(self), 1 if of_side else 2)
            if name in self.headers:
                return self.numbers(self.headers[name][0])
            return np.full(len(self), shared.get(name, np.nan))

        derived = volume("") / 2 if side else volume("l") + volume("r")
        weight = np.where(np.isnan(volume(side)), derived, volume(side))
        return np.where(weight > 0, weight, np.nan)


def _read_volumes(path: Path) -> dict[Name, float]:
    table = read_table(
        path,
        lambda keys: "region" in keys and not keys.isdisjoint(_VOLUME_KEYS),
        "the columns region and volume",
    )
    key = table.first_key(_VOLUME_KEYS)
    volumes: dict[Name, float] = {}
    for row in table.rows:
        name = parse_name(row.text("region"))._replace(is_volume=True)
        if volumes.setdefault(name, row.number(key)) != row.number(key):
            raise row.error(f"{row.text('region')} is listed before with another volume")
    return volumes
