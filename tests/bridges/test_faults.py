"""Awkward names, twins, a full disk and Ctrl-C.

The archive is real. Without PAQUO_QUPATH_DIR, a stand-in writes the project's data files.
"""

import csv
import os
import signal
import subprocess
import sys
import time

import pytest
import shapely

from qp_tangle import Annotation, read_annotations
from qp_tangle.analysis.destination import claimed
from qp_tangle.annotations.project import open_project
from qp_tangle.qupath.writer import Writer

NAMES = ["../up", "=1+1", "<b>Müller & 'co'", "a: b?", "A: B|", "Ü" * 200]
BOX = shapely.box(0, 0, 200, 200)


def start(*arguments, file_bytes=-1):
    """The real command, in a group of its own as in a terminal, with a limit on files' size."""
    resource = pytest.importorskip("resource")

    def prepare():
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, -1))
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores Ctrl-C

    return subprocess.Popen(
        # -B, or the limit would cut short the bytecode that later processes load.
        [sys.executable, "-B", "-m", "qp_tangle", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
        preexec_fn=prepare,
    )


def interrupt(process, folder, pattern):
    """Press Ctrl-C once such a file exists."""
    while not any(folder.glob(pattern)):
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode == 130


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in paths}


def test_names_in_the_archive_stay_text(cli, archive, folder, girder, spotted, draw, tmp_path):
    for name in NAMES:
        item = girder.createItem(girder.createFolder(folder["_id"], name)["_id"], f"{name}.tif")
        file = archive.upload(item["_id"], spotted())
        girder.put(f"file/{file['_id']}", {"name": f"{name}.tif"})
        draw(item, "Areas", (name, 0, 0, 200, 200))
    options = "--model", "stain", "--regions", "Areas", "--out", tmp_path / "deep/out"
    code, printed = cli("archive", "analyze", folder["_id"], *options)
    assert code == 0, printed
    assert len(list(tmp_path.glob("deep/out/*/*/summary.json"))) == len(NAMES)
    with (tmp_path / "deep/out/burden.csv").open(encoding="utf-8") as table:
        rows = {(r["folder"], r["slide"], r["region"], r["count"]) for r in csv.DictReader(table)}
    cells = [f"'{name}" if name[0] == "=" else name for name in NAMES]
    assert rows >= {(cell, f"{cell}.tif", cell, "4") for cell in cells}
    assert "<b>M" not in (tmp_path / "deep/out/index.html").read_text("utf-8")


def test_names_in_a_project_stay_text(cli, archive, folder, new_project, spotted, stored, tmp_path):
    images = [
        (name, spotted(f"{number}.tif", tile=None), [Annotation(BOX, name, name)])
        for number, name in enumerate([*NAMES, NAMES[0]])
    ]
    project = new_project(*images)
    assert cli("qupath", "analyze", project, "--model", "stain")[0] == 0
    assert cli("qupath", "export", project, "--out", tmp_path / "out")[0] == 0
    assert cli("sync", project, folder["_id"], "--upload")[0] == 0
    items = archive.items(folder)
    for (name, *_), image, item in zip(images, open_project(project).images, items, strict=True):
        region, *found = read_annotations(tmp_path / "out" / f"{image.name}.geojson")
        assert (region.name, region.label, len(found)) == (name, name, 4)
        assert [record["groups"] for record in stored(item)] == [[name], ["DAB"]]


def test_two_images_never_share_an_item(cli, archive, folder, new_project, spotted, stored):
    """Their files have one name and one size."""
    project = new_project(
        *((name, spotted(f"{name}/tau.tif", tile=None), [Annotation(BOX, name)]) for name in "AB")
    )
    for _ in range(2):
        code, printed = cli("sync", project, folder["_id"], "--upload")
        assert (code, "tau.tif is another image's" in printed) == (1, True)
    assert [record["groups"] for record in stored(*archive.items(folder))] == [["A"]]
    assert [len(image.read().objects) for image in open_project(project).images] == [1, 1]


def test_a_second_run_is_turned_away(cli, archive, folder, upload, new_project, spotted, tmp_path):
    upload(slide := spotted())
    project, stain = new_project(("a", slide, [])), ("--model", "stain")
    with Writer(project), claimed(tmp_path / "out"):
        for command in [
            ("qupath", "analyze", project, *stain),
            ("sync", project, folder["_id"]),
            ("archive", "analyze", folder["_id"], *stain, "--out", tmp_path / "out"),
        ]:
            code, printed = cli(*command)
            assert (code, "Another run is writing" in printed) == (2, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"image": "1', "is damaged"),
        ('{"a": 1}', "is damaged"),
        ('{"format_version": 3}', "later"),
    ],
)
def test_a_bad_sync_state_is_named(cli, archive, folder, new_project, spotted, content, cause):
    project = new_project(("a", spotted(), []))
    (state := project / "qp-tangle/sync" / folder["_id"] / "1.json").parent.mkdir(parents=True)
    state.write_text(content)
    code, printed = cli("sync", project, folder["_id"])
    assert (code, "1.json" in printed, cause in printed) == (2, True, True)


def test_a_full_disk_stops_a_download(archive, folder, upload, spotted, stored, tmp_path):
    item, out = upload(spotted()), tmp_path / "out"
    command = "archive", "analyze", folder["_id"], "--model", "stain", "--out", out
    process = start(*command, file_bytes=100_000)
    assert ("too large" in process.communicate()[0], process.returncode) == (True, 2)
    assert {path.name for path in files_in(out)} == {".batch.json", "burden.csv", "index.html"}
    assert stored(item) == []


def test_a_sync_survives_a_full_disk_and_ctrl_c(
    cli, archive, folder, upload, new_project, spotted, stored
):
    images = [(f"{n}", spotted(f"{n}.tif", tile=None), [Annotation(BOX, "A")]) for n in range(6)]
    project, items = new_project(*images), [upload(slide) for _, slide, _ in images]
    command, before = ("sync", project, folder["_id"]), files_in(project)
    process = start(*command, file_bytes=100)
    assert ("too large" in process.communicate()[0], process.returncode) == (True, 2)
    assert (files_in(project), stored(items[0])) == (before, [])
    interrupt(start(*command), project, "qp-tangle/sync/*/2.json")
    assert cli(*command)[0] == 0
    assert [[record["_elementCount"] for record in stored(item)] for item in items] == [[1]] * 6


def test_a_write_survives_a_full_disk_and_ctrl_c(qupath, cli, new_project, spotted, tmp_path):
    many = [Annotation(shapely.Point(x, 1).buffer(9)) for x in range(3000)]
    project = new_project(("a", spotted(tile=None), many))
    (file := tmp_path / "a.csv").write_text("x,y\n" + "5,5\n" * 2000)
    command, before = ("qupath", "import", project, file), files_in(project)
    # Room for the copy of the data file, and not for what QuPath then saves.
    process = start(*command, file_bytes=max(map(len, before.values())) + 1000)
    printed = process.communicate()[0]
    assert ("The project is as it was" in printed, process.returncode) == (True, 1), printed
    assert files_in(project) == before
    interrupt(start(*command), project, "qp-tangle/.draft/*/new.qpdata")
    assert files_in(project) == before
    assert cli(*command)[0] == 0
    assert len(open_project(project).images[0].read().objects) == 5000
