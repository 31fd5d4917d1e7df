import json
import os
import struct
import time
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from girder_client import GirderClient
from qp_tangle.slicer_cli import main as tasks

from qp_tangle.annotations.project import open_project
from qp_tangle.archive import transport
from qp_tangle.archive.client import connect
from qp_tangle.files import write_bytes
from qp_tangle.qupath.changes import Changes, Plan
from qp_tangle.qupath.encoding import encode
from qp_tangle.qupath.process import QuPath
from qp_tangle.qupath.writer import Writer

PATIENCE_MS = 150_000  # without a GPU, Chromium draws slowly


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

    def write(name="slide.tif", side=300, mpp=1.0, **options):
        pixels = np.random.default_rng(0).integers(205, 220, (side, side, 3), np.uint8)
        within = np.arange(side) % 100
        pixels[np.ix_(*[(within >= 20) & (within < 30)] * 2)] = (120, 70, 40)
        return write_slide(pixels, mpp, name, **options)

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
def results_of(girder):
    """The results in an item's metadata, without their short values."""

    def get(item):
        metadata = girder.getItem(item["_id"])["meta"]
        return [value for key, value in metadata.items() if key.startswith("qp-tangle ")]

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


@pytest.fixture
def call(archive, capsys):
    """Run a task with the arguments that the worker would give. Returns its code and its log."""

    def task(name, first, item=None, /, **options):
        options |= {"girderApiUrl": archive.url + "/", "girderToken": archive.girder.token}
        if item:
            options["slideId"] = archive.files(item["_id"])[0]["_id"]
        flags = [word for key, value in options.items() for word in (f"--{key}", str(value))]
        return tasks.run([name, *flags, str(first)]), "".join(capsys.readouterr())

    return task


@pytest.fixture
def page(login, browser):
    """HistomicsUI, logged in."""
    from playwright.sync_api import expect

    with browser.new_page(viewport={"width": 1440, "height": 860}) as page:
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.goto(f"{login['ARCHIVE_URL']}/histomics")
        page.click(".g-login")
        page.wait_for_selector("#g-login:focus")
        page.fill("#g-login", login["ARCHIVE_USER"])
        page.fill("#g-password", login["ARCHIVE_PASSWORD"])
        page.click("#g-login-button")
        expect(page.locator("#g-login-button")).to_be_hidden()
        yield page


def write_without_qupath(writer, image, data, changes):
    """A stand-in for `Writer._save`. Its data file is flat, and only the product reads it."""
    plan = Plan(data, changes, image.project.class_colors())
    objects = {item.id: item for item in (*data.objects, *plan.put) if item.id in plan.parents}
    for key in changes.measurements.keys() & objects.keys():
        objects[key] = replace(objects[key], measurements=changes.measurements[key])
    colors = {item.label: item.color for item in data.objects} | plan.class_colors
    texts = [t.encode() for pair in {**data.properties, **changes.properties}.items() for t in pair]
    properties = b"sr\0\7HashMap" + bytes(8) + b"\3\0\0xp"
    properties += b"".join(b"t" + struct.pack(">H", len(text)) + text for text in texts) + b"x"
    content = encode(list(objects.values()), colors)
    write_bytes(image.data_file, content[:-6] + properties + content[-6:])


@pytest.fixture
def writing(monkeypatch):
    """Projects can be written to: by QuPath if PAQUO_QUPATH_DIR is set, or else by a stand-in."""
    if not os.environ.get("PAQUO_QUPATH_DIR"):
        monkeypatch.setattr(Writer, "_save", write_without_qupath)
        monkeypatch.setattr(QuPath, "start", lambda _: None)


@pytest.fixture
def new_project(writing, data, tmp_path):
    """A project of plain TIFFs, each given as its image's name, its file and its objects."""
    example = data / "qupath/generated/v0.4.3/qupath-example/project/project.qpproj"

    def make(*images):
        record, file = json.loads(example.read_bytes()), tmp_path / "study/project.qpproj"
        entries, builder = [], record["images"][0]["serverBuilder"]
        del builder["metadata"]
        for number, (name, path, _) in enumerate(images, 1):
            entry = {"entryID": number, "imageName": name, "randomizedName": str(uuid.uuid4())}
            entries.append(entry | {"serverBuilder": builder | {"uri": path.as_uri()}})
        record.update(uri=file.as_uri(), lastID=len(entries), images=entries)
        write_bytes(file, json.dumps(record).encode())
        with Writer(file) as writer:
            for image, (*_, objects) in zip(open_project(file).images, images, strict=True):
                if objects:
                    writer.write(image, image.read(), Changes(objects))
        return file.parent

    return make


@pytest.fixture(scope="session")
def qupath():
    """No registry has QuPath, so these are the one kind of test that may skip in CI."""
    if not (folder := os.environ.get("PAQUO_QUPATH_DIR")):
        pytest.skip("needs QuPath, named by PAQUO_QUPATH_DIR")
    return folder
