import json
import os
import struct
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
from girder_client import GirderClient

from qp_tangle.annotations.project import open_project
from qp_tangle.files import write_bytes
from qp_tangle.qupath.changes import Changes, Plan
from qp_tangle.qupath.encoding import encode
from qp_tangle.qupath.writer import Writer


def write_without_qupath(writer, image, data, changes):
    """A stand-in for `Writer.write`. Its data file is flat, and only the product reads it."""
    plan = Plan(data, changes, image.project.class_colors())
    objects = {item.id: item for item in (*data.objects, *plan.put) if item.id in plan.parents}
    colors = {item.label: item.color for item in data.objects} | plan.class_colors
    texts = [t.encode() for pair in {**data.properties, **changes.properties}.items() for t in pair]
    properties = b"sr\0\7HashMap" + bytes(8) + b"\3\0\0xp"
    properties += b"".join(b"t" + struct.pack(">H", len(text)) + text for text in texts) + b"x"
    content = encode(list(objects.values()), colors)
    write_bytes(image.data_file, content[:-6] + properties + content[-6:])


class Lab:
    """A project, an archive folder, and people who work on both."""

    def __init__(self, project, girder, folder, cli, login):
        self.project, self.girder, self.folder = project, girder, folder
        self.cli, self.login = cli, login

    def sync(self, *options, code=0):
        got, printed = self.cli("sync", self.project, self.folder["_id"], *options)
        assert got == code, printed
        return printed

    @property
    def image(self):
        return open_project(self.project).images[0]

    def objects(self):
        return {item.name: item for item in self.image.read().objects}

    def in_qupath(self, delete=(), **edits):
        objects = self.objects()
        put = [replace(objects[name], **values) for name, values in edits.items()]
        changes = Changes(put, frozenset(objects[name].id for name in delete))
        with Writer(self.project) as writer:
            writer.write(self.image, self.image.read(), changes)

    @property
    def item(self):
        return next(self.girder.listItem(self.folder["_id"], name="ihc.tif"))["_id"]

    def documents(self):
        return {r["annotation"]["name"]: r for r in self.girder.get(f"annotation/item/{self.item}")}

    def elements(self, name):
        every = [
            e for record in self.documents().values() for e in record["annotation"]["elements"]
        ]
        return [element for element in every if element.get("label", {}).get("value") == name]

    def in_archive(self, delete=(), **edits):
        """As HistomicsUI saves: one operation for each element that changed, which is the first."""
        patch = [("replace", self.elements(name)[0] | values) for name, values in edits.items()]
        patch += [("remove", element) for name in delete for element in self.elements(name)]
        body = [{"op": op, "path": f"elements/id:{e['id']}", "value": e} for op, e in patch]
        document = self.documents()["QuPath annotations"]["_id"]
        self.girder.sendRestRequest("PATCH", f"annotation/{document}", json=body, jsonResp=False)

    def snapshot(self):
        saves = {name: record["_version"] for name, record in self.documents().items()}
        return self.image.read().sha256, saves


@pytest.fixture
def lab(need, data, tmp_path, monkeypatch, cli):
    """QuPath's example project, cut down to its first image, and an empty folder."""
    need(path := os.environ.get("QP_TANGLE_TEST_ARCHIVE"), "QP_TANGLE_TEST_ARCHIVE")
    login = dict(line.split("=", 1) for line in Path(path).read_text().split())
    for name in ("GIRDER_API_URL", "GIRDER_API_KEY"):
        monkeypatch.setenv(name, login[name])
    if not os.environ.get("PAQUO_QUPATH_DIR"):
        monkeypatch.setattr(Writer, "write", write_without_qupath)
    source = data / "qupath/generated/v0.4.3/qupath-example"
    for file in filter(Path.is_file, source.rglob("*")):
        write_bytes(tmp_path / file.relative_to(source), file.read_bytes())
    file = tmp_path / "project/project.qpproj"
    record = json.loads(file.read_bytes())
    file.write_text(json.dumps(record | {"images": record["images"][:1]}))
    girder = GirderClient(apiUrl=login["GIRDER_API_URL"])
    girder.authenticate(apiKey=login["GIRDER_API_KEY"])
    collection = girder.createCollection(f"qp-tangle test {uuid.uuid4().hex[:8]}", public=False)
    folder = girder.createFolder(collection["_id"], "Slides", parentType="collection")
    yield Lab(file.parent, girder, folder, cli, login)
    girder.delete(f"collection/{collection['_id']}")


@pytest.fixture
def synced(lab):
    lab.sync("--upload")
    return lab
