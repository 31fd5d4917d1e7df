"""A slide's depth profile, as a table on disk and as charts for its report."""

from dataclasses import asdict
from pathlib import Path

from qp_tangle.burden.depth import BANDS, DepthProfile
from qp_tangle.burden.measures import MEASURES
from qp_tangle.reports.charts import Chart, chart
from qp_tangle.tables import write_table

_PLOTTED = "density_per_mm2", "area_percent"
_COLUMNS = "slide", "class", "band", "depth_from", "depth_to", "tissue_area_mm2", "count", *_PLOTTED


def write_depth_table(path: Path, slide: str, profile: DepthProfile) -> None:
    rows = [
        asdict(band)
        | {"slide": slide, "class": band.label}
        | {"depth_from": (band.band - 1) / BANDS, "depth_to": band.band / BANDS}
        for band in profile.bands
    ]
    write_table(path, _COLUMNS, rows)


def depth_charts(profile: DepthProfile) -> list[Chart]:
    charts = []
    for key in _PLOTTED:
        series: dict[str, list[tuple[float, float]]] = {}
        for band in profile.bands:
            if (value := getattr(band, key)) is not None:
                series.setdefault(band.label, []).append(((band.band - 0.5) / BANDS, value))
        if series:
            across = "Depth, from the pia to the white matter"
            charts.append(chart(series, across, MEASURES[key].title, joined=True, of_classes=True))
    return charts
