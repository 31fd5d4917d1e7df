import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import settings

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.cli.main import run
from qp_tangle.simulation.fields import Look
from qp_tangle.simulation.slides import simulate_slide

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
QUIET = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def need():
    """Skip for want of something outside the repository. In CI, that is a failure."""

    def check(available, what):
        if not available:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture(scope="session")
def data(need):
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    need(folder.is_dir(), "../shared/data")
    return folder


@pytest.fixture(scope="module")
def browser(need):
    """Chromium. It ends with each file, as its event loop would be in the way of Dask's."""
    from playwright.sync_api import sync_playwright

    need(chromium := shutil.which("chromium"), "chromium on PATH")
    with sync_playwright() as playwright:
        yield (started := playwright.chromium.launch(executable_path=chromium, args=QUIET))
        started.close()


@pytest.fixture
def cli(capsys):
    """Run the real command. Returns its exit code and all that it printed."""

    def call(*arguments):
        code = run([str(argument) for argument in arguments])
        return code, " ".join("".join(capsys.readouterr()).split())

    return call


@pytest.fixture
def write_slide(tmp_path):
    """Store pixels without loss as a tiled TIFF."""

    def write(pixels, mpp=1.0, name="slide.tif", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"} if mpp else {}
        tifffile.imwrite(
            path, pixels, **{"tile": (128, 128), "photometric": "rgb", **scale} | options
        )
        return path

    return write


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A 1.5 by 1 mm simulated slide at 0.5 µm/px, and its truth."""
    path = tmp_path_factory.mktemp("simulated") / "section.tif"
    look = replace(Look.random(np.random.default_rng(8)), thread_load=0.3)
    return path, simulate_slide(path, (3072, 2048), 0.5, seed=77, look=look, distinct_fields=6)


@pytest.fixture(scope="session")
def clicked(tmp_path_factory):
    """Folders of four small simulated slides, and of a click on each of their tangles."""
    root = tmp_path_factory.mktemp("clicked")
    for number in range(4):
        path = root / "slides" / f"case{number}.tif"
        truth = simulate_slide(
            path, (1024, 1024), 0.5, 500 + number, tissue_share=1, distinct_fields=1
        )
        clicks = [Annotation(item.geometry.centroid, "NFT") for item in truth.tangles]
        write_annotations(root / "clicks" / f"case{number}.geojson", clicks)
    return root / "slides", root / "clicks"


@pytest.fixture
def full_disk(monkeypatch):
    """Within `with full_disk(size):`, no file can grow beyond that many bytes."""
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # which the limit would cut short

    @contextmanager
    def limited(size):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return limited


_CAPPED = """
import resource, sys
from pathlib import Path
import psutil
from qp_tangle.errors import QpTangleError
setup, room_mb, *calls = sys.argv[1:]
exec(setup)
used = psutil.Process()
resource.setrlimit(resource.RLIMIT_DATA, (used.memory_info().data + int(room_mb) * 10**6, -1))
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(used.cpu_times()[:2])) + 60, -1))
for call in calls:
    try:
        exec(call)
    except QpTangleError as error:
        print(error, file=sys.stderr)
    print("\\f", file=sys.stderr)
"""


@pytest.fixture
def assert_refused(tmp_path):
    """Each call must name its cause, in a process with `room_mb` to spare once `setup` has run."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's limits on memory")

    def check(setup, causes, room_mb=256):
        command = sys.executable, "-c", _CAPPED, setup, str(room_mb), *causes
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        for (call, cause), said in zip(causes.items(), done.stderr.split("\f")[:-1], strict=True):
            assert cause in said, call

    return check
