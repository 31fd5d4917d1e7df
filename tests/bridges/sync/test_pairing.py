import json
from dataclasses import replace

import pytest

from qp_tangle.annotations.project import open_project
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.errors import InputError
from qp_tangle.sync.pairing import by_path, pair, read_mapping
from qp_tangle.sync.state import Entry, State

PATHS = "A.SVS", "b.tiff", "tau/c.svs", "amyloid/c.svs", "other.svs"
ITEMS = {at: {"_id": f"id{n}", "name": at.split("/")[-1]} for n, at in enumerate(PATHS)}


def all_alike(image, path):
    return True


@pytest.fixture
def project(tmp_path):
    images = [
        {"entryID": n, "imageName": name, "serverBuilder": {"uri": f"file:/x/{name}"}}
        for n, name in enumerate(["a.svs", "b.ome.tif", "c.svs", "d.svs"])
    ]
    (tmp_path / "project.qpproj").write_text(json.dumps({"images": images}))
    return open_project(tmp_path)


def test_accents_match_however_they_are_stored(project):
    image = replace(project.images[0], uri="file:/x/Mu%CC%88ller.svs")
    items = {"m": {"_id": "1", "name": "Müller.svs"}}
    assert pair([image], items, {}, {}, all_alike).items == {image: "m"}


def test_doubt_asks_for_a_mapping(project):
    with pytest.raises(InputError, match=r"c.svs could be .*c.svs or .*c.svs. Give --mapping"):
        pair(project.images, ITEMS, {}, {}, all_alike)


@pytest.mark.parametrize(
    "text", ["image,item\nc.svs,tau/c.svs", "Pairs\n\nImage;Item\nC.svs;id2\n"]
)
def test_a_mapping_and_names_pair_the_rest(project, tmp_path, text):
    (path := tmp_path / "pairs.csv").write_text(text)
    pairs = pair(project.images, ITEMS, {}, read_mapping(path, project, ITEMS), all_alike)
    assert list(pairs.items.values()) == ["A.SVS", "b.tiff", "tau/c.svs"]
    assert [image.name for image in pairs.lone_images] == ["d.svs"]
    assert pairs.lone_items == ["amyloid/c.svs", "other.svs"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("a.svs,nope", "not in the folder"), ("a.svs,id2\nc.svs,id2", "twice"), ("e,id2", "no image")],
)
def test_a_wrong_mapping_is_refused(project, tmp_path, rows, cause):
    (path := tmp_path / "pairs.csv").write_text(f"image,item\n{rows}")
    with pytest.raises(InputError, match=cause):
        read_mapping(path, project, ITEMS)


def test_pairs_outlast_names_and_a_lost_item_is_not_replaced(project):
    a, _, c, _ = project.images
    states = {i.number: State(entry=Entry.of(i), item=key) for i, key in [(c, "id4"), (a, "gone")]}
    pairs = pair(project.images, ITEMS, states, {}, all_alike)
    assert pairs.items[c] == "other.svs"
    assert a not in [*pairs.items, *pairs.lone_images]


def test_content_decides_among_namesakes(project, caplog):
    pairs = pair(project.images, ITEMS, {}, {}, lambda _, path: path == "amyloid/c.svs")
    assert list(pairs.items.values()) == ["amyloid/c.svs"]
    assert "a.svs is not paired with A.SVS, whose content differs" in caplog.text


def test_an_item_with_a_slash_in_its_name_is_not_hidden(project, tmp_path):
    slides = [
        ArchiveSlide(None, {"_id": "1", "name": "A/b.tif"}, {}),
        ArchiveSlide(None, {"_id": "2", "name": "b.tif"}, {}, subfolders=("A",)),
    ]
    items = {path: slide.item for path, slide in by_path(slides).items()}
    assert list(items) == ["A/b.tif (1)", "A/b.tif (2)"]
    (path := tmp_path / "pairs.csv").write_text("image,item\na.svs,A/b.tif")
    with pytest.raises(InputError, match="Give its id"):
        read_mapping(path, project, items)
