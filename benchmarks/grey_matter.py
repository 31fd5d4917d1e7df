"""Learning grey and white matter.

A model learns from the upper half of the section and is scored on the lower half. The outline is
model-labelled, from a 16 µm/px overview, so the score is agreement and not accuracy.
"""

from pathlib import Path

import shapely

from benchmarks.inputs import DATA
from qp_tangle import Annotation, open_slide, write_annotations
from qp_tangle.methods.catalogue import load_region_model
from qp_tangle.methods.detect import find_regions
from qp_tangle.slides.tissue import find_tissue
from qp_tangle.training.job import train
from qp_tangle.training.options import TrainSettings

WHITE_MATTER = shapely.from_wkt("""POLYGON ((
    0 910, 4370 820, 4400 1190, 4420 1740, 4610 2080, 5110 2300, 5750 2390, 6480 2360,
    7220 2220, 7760 1960, 8270 1690, 8540 1740, 8490 2280, 8420 2830, 8360 3290, 7950 3450,
    7310 3310, 6580 3090, 5660 2960, 4840 2980, 4110 3120, 3560 3450, 3200 3930, 3060 4570,
    2970 5300, 2740 5750, 2580 6120, 2690 6480, 3010 6740, 3520 6830, 4110 6710, 4610 6480,
    4840 6120, 4890 5570, 5070 5280, 5390 5280, 5620 5620, 6030 6030, 6580 6260, 7310 6240,
    8040 6100, 8450 6160, 8400 6480, 7760 6710, 6940 6830, 6300 6990, 5660 7230, 4930 7490,
    4480 7810, 4270 8220, 4200 8720, 4160 9460, 0 9460, 0 910
))""")


def run(work: Path) -> None:
    section = DATA / "tau" / "psp-section.tif"
    labels, model = work / "upper.geojson", work / "grey-matter.onnx"
    with open_slide(section) as slide:
        tissue, upper = find_tissue(slide), shapely.box(0, 0, slide.width, slide.height / 2)
        drawn = {"Grey matter": tissue - WHITE_MATTER, "White matter": tissue & WHITE_MATTER}
        items = [Annotation(area & upper, name) for name, area in drawn.items()]
        write_annotations(labels, [Annotation(upper, "Region"), *items])
        if not model.exists():
            train(section, labels, model, TrainSettings(recipe="regions"))
        for item in find_regions(slide, load_region_model(model, "auto")):
            found, truth = (item.geometry & tissue) - upper, drawn[item.label] - upper
            dice = 2 * (found & truth).area / (found.area + truth.area)
            print(f"{item.label}: Dice {dice:.3f}, area {found.area / truth.area - 1:+.1%}")
