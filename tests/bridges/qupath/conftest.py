import json
import shutil

import pytest


@pytest.fixture
def example(data, tmp_path):
    """A copy of a project whose images have moved along with it."""

    def copy(version="0.4.3"):
        source = data / f"qupath/generated/v{version}/qupath-example"
        shutil.copytree(source, tmp_path / "example", copy_function=shutil.copyfile)
        for folder in (tmp_path / "example").glob("**/"):
            folder.chmod(0o755)
        return tmp_path / "example/project"

    return copy


@pytest.fixture
def edit_entry():
    """Change the first entry of a project's file."""

    def edit(project, change):
        record = json.loads((project / "project.qpproj").read_bytes())
        change(record["images"][0])
        (project / "project.qpproj").write_text(json.dumps(record))

    return edit


@pytest.fixture
def scenes_project(data, tmp_path):
    """A CZI of two overlapping scenes, as QuPath adds it through Bio-Formats."""

    def make(padding_px=0):
        builder = {
            "builderType": "uri",
            "providerClassName": "qupath.lib.images.servers.bioformats.BioFormatsServerBuilder",
            "uri": (data / "cases/overlapping-scenes.czi").as_uri(),
            "metadata": {"width": 1536 + padding_px, "height": 1536},
        }
        images = [
            {
                "entryID": series + 1,
                "imageName": f"overlapping-scenes.czi - Scene #{series + 1}",
                "serverBuilder": builder | {"args": ["--series", str(series)]},
            }
            for series in range(2)
        ]
        (tmp_path / "scenes").mkdir()
        (tmp_path / "scenes/project.qpproj").write_text(json.dumps({"images": images}))
        return tmp_path / "scenes"

    return make
