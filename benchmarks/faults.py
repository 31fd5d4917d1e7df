"""An archive run with its client killed, its server restarted and a Dask worker killed."""

import csv
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from distributed import Client, LocalCluster

from benchmarks.archive import scratch_folder, small_slides
from benchmarks.inputs import setting
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.document import encode

SLIDES = 50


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


def disturb(start: Callable[..., subprocess.Popen], out: Path, restart: str) -> None:
    def wait_for(condition: Callable[[], object]) -> None:
        while not condition():
            assert client.poll() is None, "the run ended before its fault"
            time.sleep(0.02)

    def wait_for_share(share: float) -> None:
        wait_for(lambda: len(list(out.glob("*.tif"))) >= share * SLIDES)

    client = start()
    wait_for_share(0.2)
    client.kill()
    print(f"Killed the client: exit {client.wait()}", flush=True)

    client = start()
    wait_for_share(0.35)
    subprocess.run(restart, shell=True, check=True)
    wait_for_share(0.8)
    client.kill()
    print(f"Restarted the server, and the run went on. Killed it: exit {client.wait()}", flush=True)

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as dask,
    ):
        workers, client = dask.run(os.getpid), start("--scheduler", cluster.scheduler_address)
        wait_for(lambda: any(dask.processing().values()))
        busy = next(address for address, tasks in dask.processing().items() if tasks)
        os.kill(workers[busy], signal.SIGKILL)
        print(f"Killed a busy Dask worker: exit {client.wait()}", flush=True)


def outcome(paths: list[Path], out: Path, restart: str = "") -> list[object]:
    def start(*more: str) -> subprocess.Popen:
        command = "archive", "analyze", folder["_id"], "--model", "stain", "--out", out, *more
        return subprocess.Popen(
            [sys.executable, "-m", "qp_tangle", *command], stdout=subprocess.DEVNULL
        )

    shutil.rmtree(out, ignore_errors=True)
    with scratch_folder(paths) as (archive, folder):
        if restart:
            disturb(start, out, restart)
        assert start().wait() == 0
        return state(archive, folder, out)


def run(work: Path) -> None:
    restart = setting("QP_TANGLE_RESTART_ARCHIVE", "a command that restarts the archive for tests")
    paths, out = small_slides(work / "faults", SLIDES), work / "results" / "faults"
    pairs = zip(outcome(paths, out), outcome(paths, out, restart), strict=True)
    print(f"{sum(a == b for a, b in pairs)} of {SLIDES} slides have an undisturbed run's result.")
