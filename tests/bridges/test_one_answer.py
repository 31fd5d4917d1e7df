"""One slide gives the same objects and burden through every interface.

The archive is real. Without PAQUO_QUPATH_DIR, a stand-in writes the project's data files.
"""

import csv

import numpy as np
import pytest
import shapely
import tifffile

import qp_tangle
from qp_tangle import Annotation, read_annotations, write_annotations
from qp_tangle.annotations import archive_json
from qp_tangle.annotations.project import open_project
from qp_tangle.simulation.slides import simulate_slide

NAME = "case 1.tif"
# As a mouse leaves them, with many decimals. The two of one name touch, and the rest overlap them.
OUTLINES = [
    ("Cortex", [(20, 30), (500, 10), (400, 1000), (10, 990)]),
    ("Cortex", [(500, 10), (900, 40), (800, 900), (400, 1000)]),
    ("Layer 5", [(100, 400), (1000, 300), (1000, 600), (90, 700)]),
    ("Fold", [(300, 100), (600, 150), (350, 300)]),
]
DRAWN = [
    Annotation(shapely.Polygon(np.array(xy) * 1.0012345 + 0.3141592), label)
    for label, xy in OUTLINES
]


@pytest.fixture(scope="module")
def pixels(tmp_path_factory):
    path = tmp_path_factory.mktemp("one") / NAME
    simulate_slide(path, (1024, 1024), 0.5, 500, tissue_share=0.9, distinct_fields=1)
    return tifffile.imread(path)


def described(objects):
    """To the precision of QuPath, which keeps detections as float32."""
    return {
        item.id: (
            item.label,
            shapely.get_coordinates(item.geometry.normalize()).round(2).tolist(),
            {name: np.float32(value) for name, value in item.measurements.items()},
        )
        for item in objects
        if item.kind == "detection"
    }


def burden(rows):
    """Without the rows that a project adds for each shape of a name."""
    keys = "tissue_area_mm2", "count", "area_percent", "stained_percent", "hotspot_count"
    return {
        (row["region"], row["class"], key): float(row[key])
        for row in rows
        for key in keys
        if row.get(key) not in (None, "") and "#" not in row["region"]
    }


def in_folder(out):
    with (out / "burden.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return described(read_annotations(out / NAME / "objects.geojson")), burden(rows)


@pytest.mark.parametrize("drawn", [[], DRAWN], ids=["whole", "regions"])
@pytest.mark.parametrize("model", ["stain", "tangles"])
def test_one_answer(
    model,
    drawn,
    pixels,
    write_slide,
    new_project,
    cli,
    call,
    upload,
    stored,
    girder,
    results_of,
    tmp_path,
):
    slide, file = write_slide(pixels, 0.5, NAME, tile=None), tmp_path / "regions.geojson"
    write_annotations(file, drawn)
    (result,) = qp_tangle.analyze(
        slide, model, tmp_path / "python", regions=file if drawn else None
    ).results
    objects, rows = described(result.objects()), burden(result.summary.rows())
    assert len(objects) == sum(result.summary.counts.values()) > 3
    answers = {}

    def run(name, *command, regions=None):
        options = ["--regions", regions] if drawn and regions else []
        code, printed = cli(*command, "--model", model, "--out", tmp_path / name, *options)
        assert code == 0, printed
        answers[name] = in_folder(tmp_path / name)

    def item_with_regions(at):
        item = upload(slide, at=f"{at}/{NAME}")
        elements = [
            {"type": "polyline", "closed": True, "group": area.label}
            | {"points": [[x, y, 0] for x, y in area.geometry.exterior.coords[:-1]]}
            for area in drawn
        ]
        girder.post(f"annotation/item/{item['_id']}", json={"name": "Areas", "elements": elements})
        return item

    def on_item(item):
        (metadata,) = results_of(item)
        return described(archive_json.read(stored(item), slide)), burden(metadata["burden"])

    run("command line", "analyze", slide, regions=file)

    item = item_with_regions("task")
    code, log = call("FindLesions", slide, item, model=model, annotations="Areas" * bool(drawn))
    assert code == 0, log
    answers["task"] = on_item(item)

    item = item_with_regions("batch")
    run("archive batch", "archive", "analyze", item["folderId"], regions="Areas")
    answers["archive batch, on the item"] = on_item(item)

    label = Annotation(shapely.box(950, 950, 990, 990), next(iter(result.summary.counts)))
    project = new_project((NAME, slide, [*drawn, label]))  # a person's lesion is no region
    run("project as input", "analyze", project, regions=project)
    run("project", "qupath", "analyze", project)
    saved = open_project(project).images[0].read()
    answers["project, in the image"] = described(saved.objects), answers["project"][1]

    for name, (found, measured) in answers.items():
        assert found == objects, name
        assert measured == pytest.approx(rows, rel=1e-6), name
