"""What the archive's tasks and batches take each shape for, and where they put results."""

import pytest

from qp_tangle.archive.labels import download_dataset
from qp_tangle.archive.slides import find_slides
from qp_tangle.errors import SlideError
from qp_tangle.progress import silent
from qp_tangle.settings import LabelSettings
from qp_tangle.tables import read_table


@pytest.fixture
def styled(girder):
    """Draw annotations of a column of spots each, with a style selected."""

    def add(item, style):
        boxes = {"grey": (50, 150, 300), "white": (150, 150, 300), "Exclude": (50, 50, 100)}
        for name, (x, y, height) in boxes.items():
            box = {"type": "rectangle", "center": [x, y, 0], "width": 100, "height": height}
            content = {"name": name, "elements": [box | {"group": style}]}
            girder.post("annotation", {"itemId": item["_id"]}, json=content)
        return item

    return add


@pytest.mark.parametrize(
    ("style", "names", "counts"),
    [
        ("Red", "grey, white, Exclude", {"All": 5, "grey": 2, "white": 3}),
        ("Thick line", "grey, white", {"All": 5, "grey": 2, "white": 3}),
        ("Red", "", {"All": 8}),
    ],
)
def test_a_style_names_no_region_and_exclusions_always_apply(
    cli, call, results_of, folder, upload, spotted, styled, tmp_path, style, names, counts
):
    item = styled(upload(path := spotted()), style)
    options = "--model", "stain", "--tissue", "none", "--regions", names, "--out", tmp_path / "out"
    code, printed = cli("archive", "analyze", folder["_id"], *options)
    assert (code, "exclusions: 1 × Exclude" in printed) == (0, True)
    rows = read_table(tmp_path / "out/burden.csv", {"count"}.issubset, "a count").rows
    assert {row.text("region"): int(row.text("count")) for row in rows} == counts
    code, log = call("MeasureStain", path, item, tissue="none", annotations=names)
    assert (code, "exclusions: 1 × Exclude" in log) == (0, True)
    (metadata,) = results_of(item)
    assert {row["region"]: row["count"] for row in metadata["burden"]} == counts


def test_anatomy_is_neither_points_nor_fully_marked(
    call, archive, folder, upload, spotted, styled, draw, tmp_path
):
    item = styled(upload(path := spotted(), pixel_size_um=1.25), "Red")
    styled(upload(path, at="unmarked.tif"), "Red")
    code, log = call("PointsToMasks", path, item)
    assert (code, "has no points" in log) == (2, True)
    draw(item, "NFT", ("", 0, 0, 200, 200), points=[(125, 125)])
    slides = find_slides(archive, folder)
    (slide,) = download_dataset(slides, "NFT", LabelSettings(), tmp_path / "a", silent).slides
    (same,) = download_dataset(slides, "", LabelSettings(), tmp_path / "b", silent).slides
    assert slide.searched.area == same.searched.area == 200**2 - 100**2
    assert slide.mpp == 1.25


def test_private_points_get_no_public_masks(call, girder, folder, upload, spotted, draw, stored):
    item = upload(path := spotted())
    draw(item, "NFT", points=[(125, 125)])
    girder.put(f"folder/{folder['_id']}/access", {"access": "{}", "public": True})
    code, log = call("PointsToMasks", path, item)
    assert (code, "is private" in log, len(stored(item))) == (2, True, 1)


def test_scenes_that_the_viewer_shows_as_frames_are_refused(
    cli, call, archive, folder, upload, draw, stored, data, tmp_path
):
    item = upload(path := data / "cases/two-regions.scn")
    draw(item, "NFT", points=[(125, 125)])
    cause = "3024 by 2024 px, and the archive shows 1024 by 1024"
    options = "--model", "stain", "--out", tmp_path / "out"
    code, printed = cli("archive", "analyze", folder["_id"], *options)
    assert (code, cause in printed) == (1, True)
    for task in ("MeasureStain", "PointsToMasks"):
        assert cause in call(task, path, item)[1]
    with pytest.raises(SlideError, match=cause):
        download_dataset(find_slides(archive, folder), "", LabelSettings(), tmp_path / "w", silent)
    assert len(stored(item)) == 1
