"""One slide, from its pixels to a result folder. Every interface comes through here."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import shapely

from qp_tangle import __version__
from qp_tangle.analysis.object_store import (
    GEOJSON,
    read_objects,
    write_objects,
)
from qp_tangle.analysis.quality import judge_quality
from qp_tangle.analysis.regions_file import REGIONS, read_regions, write_regions
from qp_tangle.analysis.report import write_reports
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.palette import colored
from qp_tangle.burden.counting import BurdenCounter
from qp_tangle.burden.depth import NO_DEPTH, count_by_depth, has_both_matters
from qp_tangle.burden.measures import Burden
from qp_tangle.burden.summary import Provenance, Setup, SlideFacts, Summary
from qp_tangle.detection.objects import Objects
from qp_tangle.detection.regions import WHOLE, Regions, is_exclusion, merged
from qp_tangle.errors import SlideError
from qp_tangle.files import sha256, staged, write_json
from qp_tangle.methods.catalogue import Model
from qp_tangle.methods.detect import detect, find_regions
from qp_tangle.methods.regions import NoRegionsError
from qp_tangle.progress import Progress, silent
from qp_tangle.reports.depth import write_depth_table
from qp_tangle.reports.names import REPORT, named_reports
from qp_tangle.settings import Settings
from qp_tangle.slides.calibration import calibrate
from qp_tangle.slides.discovery import fingerprint
from qp_tangle.slides.quality import inspect_slide
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains

SUMMARY = "summary.json"
DEPTH_TABLE = "depth.csv"
_MAX_WARNINGS = 5
_UNDIVIDED = "The model {} could not divide this tissue into regions, so it was measured whole."
_CONFLUENT = (
    "Stain is confluent over a wide area, and was outlined there in squares. Areas hold, but "
    "counts mean little. A higher --threshold separates objects."
)


@dataclass(frozen=True)
class Result:
    """One slide's folder of results, and what its summary.json holds."""

    folder: Path
    summary: Summary

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def objects(self) -> list[Annotation]:
        """All of them. For a table, read objects.parquet in `folder`, which is far faster."""
        colors = self.summary.method.colors
        return [item for batch in read_objects(self.folder) for item in colored(batch, colors)]

    def outlined_regions(self) -> list[Annotation]:
        """Those that a model of regions gave, if one ran."""
        classes = self.summary.provenance.outlined_classes
        return read_regions(self.folder, classes) if classes else []


@dataclass(frozen=True)
class Origin:
    """What a run knows of a slide beforehand. The summary explains the fields."""

    fingerprint: str = ""
    stamp: str = ""
    regions_id: str | None = None
    regions_request: str = ""
    settings_label: str = ""
    keeps_regions_file: bool = False
    """Whether the folder's regions.geojson is a person's, from which the regions come."""
    place: str = ""
    """The result's folder as a path from the index, to which the report links back."""
    needs_regions: bool = True
    """Whether the slide fails if the model of regions finds none on it."""


def analyze_slide(
    slide: Slide,
    model: Model,
    folder: Path,
    settings: Settings,
    drawn: Sequence[Annotation] = (),
    progress: Progress = silent,
    origin: Origin = Origin(),
    report: bool = True,
    region_model: Model | None = None,
) -> Result:
    """Analyse the tissue within the `drawn` regions. `folder` is written whole or not at all.

    `region_model` outlines further regions.
    """
    given = settings.model_copy(update={"mpp": None}) if slide.own_mpp else settings
    method, settings = model.method, model.method.resolve(given)
    method.check_resolution(slide)
    undivided = []
    if region_model:
        try:
            drawn = [*drawn, *find_regions(slide, region_model, progress)]
        except NoRegionsError:
            if origin.needs_regions:
                raise
            undivided.append(_UNDIVIDED.format(region_model.card.name))
            region_model = None
    wanted = merged([item for item in drawn if not is_exclusion(item)])
    inspection = inspect_slide(slide, settings.tissue, progress, wanted)
    regions, stains = Regions.within(inspection.usable, drawn), Stains.of(settings)
    calibration = calibrate(slide, stains).record
    quality, doubts = judge_quality(
        inspection, regions, slide.mpp, calibration, model.card, excludes=settings.tissue != "none"
    )
    is_out_of_focus = regions.analysed.is_empty and bool(quality.blur_mm2)
    warnings = doubts if is_out_of_focus else _check_regions(slide, regions) + doubts
    warnings = inspection.warnings + undivided + warnings
    section = inspection.usable if settings.tissue == "none" else inspection.tissue
    by_depth = count_by_depth(slide, regions, section)
    if not by_depth and has_both_matters(regions):
        warnings.append(NO_DEPTH)
    counter = BurdenCounter(method, regions, slide.mpp, settings.region, by_depth)
    with staged(folder, dropped=[DEPTH_TABLE, *named_reports(folder)]) as draft:
        draft.mkdir()
        found = detect(
            slide,
            model,
            regions,
            threshold=settings.threshold,
            stains=stains,
            region=settings.region,
            progress=progress,
        )
        with closing(found):
            template = counter.with_depth(Objects.empty(method.features))
            write_objects(
                draft, map(counter.with_depth, found), template, counter.add, method.colors
            )
        if counter.has_pieces:
            warnings.append(_CONFLUENT)
        warnings += counter.warnings
        warnings += method.caveats(slide)
        if region_model:
            warnings += [f"Regions: {text}" for text in region_model.method.caveats(slide)]
        if not origin.keeps_regions_file:
            write_regions(draft, regions)
        burden = counter.burden()
        summary = Summary(
            slide=SlideFacts(
                name=slide.name,
                format=slide.format,
                width_px=slide.width,
                height_px=slide.height,
                mpp=slide.mpp,
                fingerprint=origin.fingerprint or fingerprint(slide.path),
                stamp=origin.stamp,
            ),
            tissue_area_mm2=max(row.tissue_area_mm2 for row in burden),
            counts={} if is_out_of_focus else _counts(burden, model),
            regions=burden,
            calibration=calibration,
            quality=quality,
            depth=by_depth.profile(method) if by_depth else None,
            warnings=warnings,
            provenance=_provenance(model, given, drawn, origin, region_model),
            geojson_sha256=sha256(draft / GEOJSON),
            regions_geojson_sha256="" if origin.keeps_regions_file else sha256(draft / REGIONS),
        )
        write_json(draft / SUMMARY, summary.model_dump(mode="json"))
        if summary.depth:
            write_depth_table(draft / DEPTH_TABLE, slide.name, summary.depth)
        if report:
            progress("Writing the report", 0)
            write_reports(
                draft, slide, summary, regions, inspection.artefacts, counter, origin.place
            )
    return Result(folder, summary)


def _counts(burden: list[Burden], model: Model) -> dict[str, int]:
    """Without totals, and without the classes that were not sought."""
    rows = (row for row in burden if row.region == WHOLE and row.label not in model.method.totals)
    return {r.label: r.count or 0 for r in rows if r.count is not None or not r.tissue_area_mm2}


def _check_regions(slide: Slide, regions: Regions) -> list[str]:
    """Regions that miss the tissue were probably drawn on another slide, or in another frame."""
    bounds = shapely.box(0, 0, slide.width, slide.height)
    on_slide = {name: (area & bounds).area for name, area in regions.drawn.items()}
    if on_slide and not any(area.area for area in regions.drawn.values()):
        raise SlideError(f"The regions for {slide.name} enclose no area. Draw them again.")
    if on_slide and not any(on_slide.values()):
        raise SlideError(
            f"The regions for {slide.name} lie off the slide, which is {slide.width} by "
            f"{slide.height} px. Check that they were drawn on it, in full-resolution pixels."
        )
    warnings = []
    for name, area in regions.drawn.items():
        tissue = regions.tissue_px2(regions.zones_of(name))
        if not tissue:
            warnings.append(f"The region {name} holds no tissue, and was not measured.")
        elif on_slide[name] < 0.9 * area.area:
            warnings.append(
                f"{1 - on_slide[name] / area.area:.0%} of the region {name} is off the slide."
            )
        elif (share := tissue / (area - regions.excluded).area) < 0.25:
            warnings.append(f"Only {share:.0%} of the region {name} is tissue.")
    if len(warnings) > _MAX_WARNINGS + 1:
        more = len(warnings) - _MAX_WARNINGS
        warnings[_MAX_WARNINGS:] = [f"{more:,} more regions lie wholly or partly off the tissue."]
    if not all(bounds.intersects(part) for part in shapely.get_parts(regions.excluded)):
        warnings.append("An exclusion lies off the slide.")
    if not regions.drawn and regions.analysed.is_empty:
        place = "" if regions.excluded.is_empty else " outside the exclusions"
        warnings.append(f"No tissue was found{place}, so nothing was measured. See --tissue.")
    return warnings


def regions_sha256(drawn: Sequence[Annotation]) -> str | None:
    shapes = repr([(item.label, item.name, item.geometry.wkb) for item in drawn])
    return hashlib.sha256(shapes.encode()).hexdigest() if drawn else None


def _provenance(
    model: Model,
    settings: Settings,
    drawn: Sequence[Annotation],
    origin: Origin,
    region_model: Model | None,
) -> Provenance:
    return Provenance(
        version=__version__,
        model=model.card.model_copy(update={"seen_images": ()}),
        model_sha256=model.sha256,
        model_is_bundled=model.is_bundled,
        method_revision=model.method.revision,
        device=model.device,
        settings=model.method.resolve(settings),
        given_defaults=model.method.resolve(settings).given_defaults,
        settings_label=origin.settings_label
        or Setup(model.sha256, model.method.revision, settings).label,
        regions_sha256=regions_sha256(drawn),
        regions_id=origin.regions_id,
        regions_request=origin.regions_request,
        region_model=region_model.card.name if region_model else "",
        region_model_sha256=region_model.sha256 if region_model else "",
        outlined_classes=region_model.method.classes if region_model else (),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
    )
