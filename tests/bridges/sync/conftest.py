import json
import os
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from qp_tangle.annotations.project import open_project
from qp_tangle.files import write_bytes
from qp_tangle.qupath.changes import Changes
from qp_tangle.qupath.writer import Writer


class Lab:
    """A project, an archive folder, and people who work on both."""

    def __init__(self, project, girder, folder, cli):
        self.project, self.girder, self.folder, self.cli = project, girder, folder, cli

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
        """Edit objects, by name or id, and save the project: with QuPath, or else a stand-in."""
        objects = self.objects() | {item.id: item for item in self.image.read().objects}
        deleted = [objects[name].id for name in delete]
        edits = {objects[name].id: values for name, values in edits.items()}
        if os.environ.get("PAQUO_QUPATH_DIR"):
            script = Path(__file__).with_name("edit_in_qupath.py")
            arguments = self.image.project.file, json.dumps([deleted, edits])
            subprocess.run([sys.executable, script, *arguments], check=True)
            return
        put = [replace(objects[key], **values) for key, values in edits.items()]
        with Writer(self.project) as writer:
            writer.write(self.image, self.image.read(), Changes(put, frozenset(deleted)))
        self.save_project_as_qupath_does()

    def save_project_as_qupath_does(self):
        images = open_project(self.project).images
        with self.project_record() as record:
            record.update(version="0.7.0", uri=(self.project / "project.qpproj").as_uri())
            record["modifyTimestamp"] += 1
            for entry, image in zip(record["images"], images, strict=True):
                entry["randomizedName"] = str(uuid.uuid4())
                entry["serverBuilder"]["uri"] = f"file:{image.find_file().as_uri()[7:]}"

    @contextmanager
    def project_record(self):
        file = self.project / "project.qpproj"
        yield (record := json.loads(file.read_bytes()))
        write_bytes(file, json.dumps(record).encode())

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

    def in_archive(self, delete=(), document="QuPath annotations", **edits):
        """As HistomicsUI saves: one operation for each element that changed, which is the first."""
        patch = [("replace", self.elements(name)[0] | values) for name, values in edits.items()]
        patch += [("remove", element) for name in delete for element in self.elements(name)]
        body = [{"op": op, "path": f"elements/id:{e['id']}", "value": e} for op, e in patch]
        document = self.documents()[document]["_id"]
        self.girder.sendRestRequest("PATCH", f"annotation/{document}", json=body, jsonResp=False)

    def snapshot(self):
        saves = {name: record["_version"] for name, record in self.documents().items()}
        return self.image.read().sha256, saves


@pytest.fixture
def lab(archive, girder, folder, writing, data, tmp_path, cli):
    """QuPath's example project, cut down to its first image, and an empty folder."""
    source = data / "qupath/generated/v0.4.3/qupath-example"
    for file in filter(Path.is_file, source.rglob("*")):
        write_bytes(tmp_path / file.relative_to(source), file.read_bytes())
    file = tmp_path / "project/project.qpproj"
    record = json.loads(file.read_bytes())
    file.write_text(json.dumps(record | {"images": record["images"][:1]}))
    return Lab(file.parent, girder, folder, cli)


@pytest.fixture
def synced(lab):
    lab.sync("--upload")
    return lab
