"""What the archive adds to an analysis: python -m benchmarks.archive MODEL SLIDE...

Needs the archive for tests, named by QP_TANGLE_TEST_ARCHIVE. The slides are uploaded into a
collection, which is deleted afterwards. The task runs on the middle of the first slide.
"""

import os
import resource
import shutil
import statistics
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import measure
from qp_tangle import open_slide
from qp_tangle.archive.client import Archive, Record, connect

COMMAND = sys.executable, "-m", "qp_tangle"
FOLDER_REPEATS, TASK_REPEATS = 2, 7


@contextmanager
def scratch_folder() -> Iterator[tuple[Archive, Record]]:
    login = Path(os.environ["QP_TANGLE_TEST_ARCHIVE"]).read_text()
    os.environ.update(line.split("=", 1) for line in login.split())
    archive = connect()
    collection = archive.girder.createCollection(f"qp-tangle test {uuid.uuid4().hex[:8]}")
    try:
        yield archive, archive.girder.createFolder(collection["_id"], "Slides", "", "collection")
    finally:
        archive.request("DELETE", f"collection/{collection['_id']}")


def timed(*command: object) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return measure(*command).seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def medians(times: list[tuple[float, float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*times, strict=True)]


def time_task(archive: Archive, file: Record, path: Path, model: str) -> None:
    with open_slide(path) as slide:
        side = 1000 / slide.mpp
        region = f"{(slide.width - side) / 2}, {(slide.height - side) / 2}, {side}, {side}"
    task = (
        *(shutil.which("qp-tangle-tasks"), "FindLesions", "--model", model, "--regions", region),
        *("--girderApiUrl", archive.url, "--girderToken", archive.girder.token),
        *("--slideId", file["_id"], path),
    )
    clock, cpu = medians([timed(*task) for _ in range(TASK_REPEATS)])
    print(f"A task on 1 mm² of {path.name}: {clock:.2f} s ({cpu:.2f} s of CPU)", flush=True)


def time_folder(folder: Record, paths: list[Path], model: str, work: Path) -> None:
    local, remote, options = [], [], ("--model", model, "--redo", "--out")
    for _ in range(FOLDER_REPEATS):
        local.append(timed(*COMMAND, "analyze", *paths, *options, work / "local"))
        remote.append(
            timed(*COMMAND, "archive", "analyze", folder["_id"], *options, work / "remote")
        )
    for kind, ours, disk in zip(("Clock", "CPU"), medians(remote), medians(local), strict=True):
        print(f"{kind}: {ours:.1f} s from the archive, {disk:.1f} s from disk; {ours / disk:.2f}x")


def main(model: str, paths: list[Path]) -> None:
    with scratch_folder() as (archive, folder), tempfile.TemporaryDirectory() as work:
        items = [archive.ensure_item(folder["_id"], path.name)["_id"] for path in paths]
        files = list(map(archive.upload, items, paths))
        time_task(archive, files[0], paths[0], model)
        if paths[1:]:
            time_folder(folder, paths, model, Path(work))


if __name__ == "__main__":
    main(sys.argv[1], list(map(Path, sys.argv[2:])))
