"""What the archive adds: a task on 1 mm², folders of slides, and results of many objects."""

import os
import shutil
import statistics
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.inputs import mosaic, setting
from benchmarks.measure import measure, measure_analysis, measure_command
from benchmarks.qupath_writing import made_up_detections
from qp_tangle import open_slide
from qp_tangle.annotations.archive_json import elements
from qp_tangle.archive.client import Archive, Record, connect
from qp_tangle.archive.document import Document, checked
from qp_tangle.archive.results import Slot, publish
from qp_tangle.archive.slides import find_slides
from qp_tangle.progress import silent

MODEL, TASK_REPEATS = "tangles", 5


@contextmanager
def scratch_folder(slides: Sequence[Path]) -> Iterator[tuple[Archive, Record]]:
    """A folder of these slides, in a collection that is deleted afterwards."""
    login = Path(setting("QP_TANGLE_TEST_ARCHIVE", "the archive.env of an archive for tests"))
    os.environ.update(line.split("=", 1) for line in login.read_text().split())
    archive = connect()
    collection = archive.girder.createCollection(f"qp-tangle test {uuid.uuid4().hex[:8]}")
    try:
        folder = archive.girder.createFolder(collection["_id"], "Slides", "", "collection")
        for path in slides:
            archive.upload(archive.ensure_item(folder["_id"], path.name)["_id"], path)
        yield archive, folder
    finally:
        archive.request("DELETE", f"collection/{collection['_id']}")


def small_slides(folder: Path, count: int) -> list[Path]:
    """Of 128 px, with up to nine stained squares."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{seed:03}.tif" for seed in range(count)]
    for seed, path in enumerate(paths):
        random = np.random.default_rng(seed)
        pixels = random.integers(205, 220, (128, 128, 3), np.uint8)
        for x, y in random.integers(0, 120, (1 + seed % 9, 2)):
            pixels[y : y + 8, x : x + 8] = (120, 70, 40)
        tifffile.imwrite(path, pixels, resolution=(1e4, 1e4), resolutionunit="centimeter")
    return paths


def time_task(archive: Archive, file: Record, path: Path) -> None:
    with open_slide(path) as slide:
        side = 1000 / slide.mpp
        region = f"{(slide.width - side) / 2}, {(slide.height - side) / 2}, {side}, {side}"
    task = [shutil.which("qp-tangle-tasks"), "FindLesions", "--model", MODEL, "--regions", region]
    task += ["--girderApiUrl", archive.url, "--girderToken", archive.girder.token]
    costs = [measure(*task, "--slideId", file["_id"], path) for _ in range(TASK_REPEATS)]
    median = statistics.median_low(cost.seconds for cost in costs)
    print(f"A task on 1 mm² of {path.name}: {next(c for c in costs if c.seconds == median)}")


def time_folder(folder: Record, source: Path, model: str, out: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    command = "archive", "analyze", folder["_id"], "--model", model, "--out", out / "archive"
    print(f"{source.name} from disk: {measure_analysis(source, model, out / 'disk')}")
    print(f"  from the archive: {measure_command(*command)}")
    print(f"  again, with all done: {measure_command(*command)}", flush=True)


def documents(count: int) -> list[Document]:
    batch = made_up_detections(10_000, 7)
    return checked("Made up", "", (e for _ in range(count // len(batch)) for e in elements(batch)))


def run(work: Path) -> None:
    out = work / "results" / "archive"
    with scratch_folder([path := mosaic(work)]) as (archive, folder):
        (slide,) = find_slides(archive, folder)
        time_task(archive, slide.file, path)
        time_folder(folder, path, MODEL, out)
        for count in (100_000, 1_000_000):
            cost = measure(sys.executable, "-m", __spec__.name, count)
            print(f"{count:,} objects, encoded and checked: {cost}", flush=True)
        made, start = documents(100_000), time.perf_counter()
        publish(slide, Slot("Made up"), made, silent)
        print(f"100,000 objects, stored by the server: {time.perf_counter() - start:.1f} s")
    with scratch_folder(small_slides(source := work / "200 small slides", 200)) as (_, folder):
        time_folder(folder, source, "stain", out)


if __name__ == "__main__":
    for document in documents(int(sys.argv[1])):
        document.content(digest=document.digest)
