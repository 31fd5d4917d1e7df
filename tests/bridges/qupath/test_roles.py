"""Which of an image's shapes bound its analysis."""

import pytest
import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.pairing import AnnotationSource
from qp_tangle.annotations.project import open_project
from qp_tangle.files import write_bytes
from qp_tangle.qupath.encoding import encode
from qp_tangle.slides.slide import open_slide

OPTIONS = "--model", "stain", "--tissue", "none"
AROUND_A_SPOT = shapely.box(115, 115, 135, 135)


@pytest.mark.parametrize(
    ("label", "shape", "count", "role"),
    [
        ("Tangle", AROUND_A_SPOT, 9, "not used: 1 × Tangle"),
        ("", shapely.box(121, 121, 129, 129), 9, "not used: 1 × without a class"),
        ("Tissue fold", AROUND_A_SPOT, 8, "exclusions: 1 × Tissue fold"),
        ("Artefact-free cortex", AROUND_A_SPOT, 1, "regions: 1 × Artefact-free cortex"),
    ],
)
def test_a_shape_gets_the_role_that_its_class_says(
    cli, new_project, spotted, label, shape, count, role
):
    project = new_project(("a", spotted(tile=None), [Annotation(shape, label)]))
    code, printed = cli("qupath", "analyze", project, *OPTIONS)
    assert (code, role in printed) == (0, True)
    assert sum(i.label == "DAB" for i in open_project(project).images[0].read().objects) == count


def test_an_exclusion_applies_wherever_the_project_gives_the_slides(
    cli, new_project, spotted, tmp_path
):
    project = new_project(("a", spotted(tile=None), [Annotation(AROUND_A_SPOT, "Ignore*")]))
    assert cli("analyze", project, *OPTIONS, "--out", tmp_path / "out")[0] == 0
    assert (tmp_path / "out/a/objects.geojson").read_text().count('"Feature"') == 8


def test_the_shapes_of_each_scene_are_placed_on_the_file(scenes_project, data):
    project = scenes_project()
    for image in open_project(project).images:
        write_bytes(image.data_file, encode([Annotation(shapely.Point(1, 2))], {}))
    with open_slide(data / "cases/overlapping-scenes.czi") as slide:
        points = [item.geometry for item in AnnotationSource(project).read(slide.name, slide.frame)]
    assert [(point.x, point.y) for point in points] == [(1, 2), (513, 514)]
