"""A folder run survives faults: python -m benchmarks.faults 'COMMAND THAT RESTARTS THE ARCHIVE'

Needs the archive for tests, named by QP_TANGLE_TEST_ARCHIVE. One run over 200 small slides is
left alone. Another has its client killed, its server restarted, and a Dask worker killed.
"""

import csv
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from distributed import Client, LocalCluster

from benchmarks.archive import COMMAND, scratch_folder
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.document import encode

SLIDES = 200


def write_slide(path: Path, seed: int) -> Path:
    random = np.random.default_rng(seed)
    pixels = random.integers(205, 220, (128, 128, 3), np.uint8)
    for x, y in random.integers(0, 120, (1 + seed % 9, 2)):
        pixels[y : y + 8, x : x + 8] = (120, 70, 40)
    tifffile.imwrite(path, pixels, resolution=(1e4, 1e4), resolutionunit="centimeter")
    return path


def state(archive: Archive, folder: Record, out: Path) -> list[object]:
    """Each slide's annotations with their shapes, its metadata, and its row of the table."""
    with (out / "burden.csv").open(encoding="utf-8") as file:
        rows = {row["slide"]: row | {"item_id": ""} for row in csv.DictReader(file)}
    slides = []
    for item in archive.items(folder):
        stored = [
            archive.annotation(a["_id"])["annotation"] for a in archive.annotations(item["_id"])
        ]
        shapes = [(a["name"], sorted(map(encode, a["elements"]))) for a in stored]
        local = (out / item["name"] / "objects.geojson").read_bytes()
        slides.append(
            (shapes, item["meta"]["qp-tangle stain"]["burden"], rows[item["name"]], local)
        )
    return slides


def start(folder: Record, out: Path, *more: str, until_share: float = 0) -> subprocess.Popen:
    command = *COMMAND, "archive", "analyze", folder["_id"], "--model", "stain", "--out", out
    process = subprocess.Popen([*command, *more])
    wait_for(process, out, until_share)
    return process


def wait_for(process: subprocess.Popen, out: Path, share: float) -> None:
    while len(list(out.glob("*.tif"))) < share * SLIDES:
        assert process.poll() is None, "the run ended before its fault"
        time.sleep(0.2)


def disturb(folder: Record, out: Path, restart: str) -> None:
    client = start(folder, out, until_share=0.2)
    client.kill()
    print(f"Killed the client: exit {client.wait()}", flush=True)

    client = start(folder, out, until_share=0.4)
    subprocess.run(restart, shell=True, check=True)
    wait_for(client, out, 0.6)
    client.kill()
    print(f"Restarted the server, and the run went on. Killed it: exit {client.wait()}", flush=True)

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as dask,
    ):
        workers = dask.run(os.getpid)
        client = start(folder, out, "--scheduler", cluster.scheduler_address, until_share=0.62)
        busy = [address for address, tasks in dask.processing().items() if tasks]
        os.kill(workers[busy[0]], signal.SIGKILL)
        print(f"Killed a busy Dask worker: exit {client.wait()}", flush=True)
    print(f"Ran it again: exit {start(folder, out).wait()}", flush=True)


def main(restart: str, work: Path) -> None:
    paths = [write_slide(work / f"{seed:03}.tif", seed) for seed in range(SLIDES)]
    states = []
    for out in (work / "undisturbed", work / "disturbed"):
        with scratch_folder() as (archive, folder):
            for path in paths:
                archive.girder.uploadFileToFolder(folder["_id"], str(path))
            if states:
                disturb(folder, out, restart)
            else:
                assert start(folder, out).wait() == 0
            states.append(state(archive, folder, out))
    equal = sum(a == b for a, b in zip(*states, strict=True))
    print(f"{equal} of {SLIDES} slides have exactly the undisturbed run's result.")
    sys.exit(equal != SLIDES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
