import os
import time
import uuid
from pathlib import Path

import numpy as np
import pytest
from girder_client import GirderClient

from qp_tangle.archive import transport
from qp_tangle.archive.client import connect


@pytest.fixture(scope="session")
def login(need):
    """The address and login of an archive that is for tests, with our task registered."""
    path = os.environ.get("QP_TANGLE_TEST_ARCHIVE")
    need(path, "a test archive, named by QP_TANGLE_TEST_ARCHIVE")
    return dict(line.split("=", 1) for line in Path(path).read_text().split())


@pytest.fixture(scope="session")
def girder(login):
    client = GirderClient(apiUrl=login["GIRDER_API_URL"])
    client.authenticate(apiKey=login["GIRDER_API_KEY"])
    return client


@pytest.fixture(scope="session")
def until():
    def wait(get, seconds=60):
        deadline = time.monotonic() + seconds
        while not (value := get()):
            assert time.monotonic() < deadline, "the archive did not get there in time"
            time.sleep(0.2)
        return value

    return wait


@pytest.fixture
def archive(login, monkeypatch):
    for name in ("GIRDER_API_URL", "GIRDER_API_KEY"):
        monkeypatch.setenv(name, login[name])
    monkeypatch.setattr(transport, "WAITS_S", (0, 0))
    return connect()


@pytest.fixture
def folder(girder):
    """A folder in a collection that lasts for one test."""
    collection = girder.createCollection(f"qp-tangle test {uuid.uuid4().hex[:8]}", public=False)
    made = girder.createFolder(collection["_id"], "Slides", parentType="collection")
    yield made | {"path": f"{collection['name']}/Slides"}
    girder.delete(f"collection/{collection['_id']}")


@pytest.fixture
def upload(girder, folder):
    """Put files into one item, at a path within the test's folder, and return the item."""

    def put(*paths, at=None, **metadata):
        *names, name = (at or paths[0].name).split("/")
        parent = folder
        for step in names:
            parent = girder.createFolder(parent["_id"], step, reuseExisting=True)
        item = girder.createItem(parent["_id"], name, metadata=metadata)
        for path in paths:
            girder.uploadFileToItem(item["_id"], str(path))
        return girder.getItem(item["_id"])

    return put


@pytest.fixture
def spotted(write_slide):
    """A slide at 1 µm/px, with a stained 10 µm square every 100 µm."""

    def write(name="slide.tif", side=300, mpp=1.0):
        pixels = np.random.default_rng(0).integers(205, 220, (side, side, 3), np.uint8)
        within = np.arange(side) % 100
        pixels[np.ix_(*[(within >= 20) & (within < 30)] * 2)] = (120, 70, 40)
        return write_slide(pixels, mpp, name)

    return write


@pytest.fixture
def stored(girder):
    """An item's annotations in full, oldest first. By default, without maps and hotspots."""

    def get(item, maps=False):
        listed = girder.get("annotation", {"itemId": item["_id"], "sort": "created", "limit": 0})
        wanted = [a for a in listed if (", qp-tangle" in a["annotation"]["name"]) == maps]
        return [girder.get(f"annotation/{record['_id']}") for record in wanted]

    return get


@pytest.fixture
def draw(girder):
    """Add an annotation of rectangles, each as its label, left, top, width and height."""

    def add(item, name, *boxes, points=()):
        elements = [
            {"type": "rectangle", "center": [x + w / 2, y + h / 2, 0], "width": w, "height": h}
            | ({"label": {"value": label}} if label else {})
            for label, x, y, w, h in boxes
        ] + [{"type": "point", "center": [x, y, 0], "group": "NFT"} for x, y in points]
        return girder.post(
            "annotation", {"itemId": item["_id"]}, json={"name": name, "elements": elements}
        )

    return add


@pytest.fixture
def correct(girder):
    """Delete an annotation's last shape, as a person would."""

    def edit(record):
        record["annotation"]["elements"].pop()
        girder.put(f"annotation/{record['_id']}", json=record["annotation"])

    return edit
