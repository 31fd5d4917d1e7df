"""What only a real process shows: input beyond the limits, a disk that fills, and Ctrl-C."""

import gzip
import json
import signal
import struct
import subprocess
import sys
import time
import zlib
from functools import partial

import numpy as np
import pytest
import shapely
import tifffile

from qp_tangle import Annotation, write_annotations


def analyze(slide, *more, model="stain"):
    return ["analyze", slide, "--model", model, "--force-mpp", "1", "--out", "out", *more]


def write_declaring(path, width, height):
    """A tiny TIFF of one strip that claims another size."""
    tifffile.imwrite(path, np.zeros((8, 8, 3), np.uint8), compression="zlib", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag, value in ("ImageWidth", width), ("ImageLength", height), ("RowsPerStrip", height):
            tiff.pages[0].tags[tag].overwrite(value)


def png_declaring(side):
    chunks = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_input_beyond_each_limit_is_refused_under_a_memory_cap(
    tmp_path, write_slide, assert_refused
):
    write_slide(np.full((64, 64, 3), 200, np.uint8), name="good.tif")
    write_declaring(tmp_path / "wide.tif", 3_000_000, 8)
    write_declaring(tmp_path / "strip.tif", 100_000, 100_000)
    (tmp_path / "large.png").write_bytes(png_declaring(20_000))
    (tmp_path / "larger.png").write_bytes(png_declaring(200_000))
    shape = [100_000, 100_000, 3]
    array = {"zarr_format": 2, "shape": shape, "chunks": shape, "dtype": "|u1", "order": "C"}
    (tmp_path / "chunk.zarr").mkdir()
    empty = dict.fromkeys(["compressor", "filters", "fill_value"])
    (tmp_path / "chunk.zarr/.zarray").write_text(json.dumps(array | empty))
    tmp_path.joinpath("deep", *"d" * 120).mkdir(parents=True)
    for name in ("large.geojson", "large.onnx"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(2**32 + 1)
    (tmp_path / "packed.gz").write_bytes(gzip.compress(bytes(2**24)) * 500)
    (tmp_path / "deep.json").write_text("[" * 1_000_000)
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    (tmp_path / "laughs.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><a>&e12;</a>')
    piled = [Annotation(shapely.box(n, n, 9000 + n, 9000), str(n)) for n in range(5000)]
    write_annotations(tmp_path / "piled.geojson", piled)

    expected = [
        (analyze("wide.tif"), "limit of 2,000,000"),
        *((analyze(name), "one piece") for name in ("strip.tif", "large.png", "chunk.zarr")),
        (analyze("larger.png"), "one piece"),
        (analyze("deep"), "nested beyond the limit"),
        (analyze("good.tif", model="large.onnx"), "limit of 2 GiB"),
        (analyze("good.tif", "--regions", "large.geojson"), "limit of 4 GiB"),
        (analyze("good.tif", "--regions", "packed.gz"), "limit of 1 GiB"),
        (analyze("good.tif", "--regions", "deep.json"), "nested too deeply"),
        (analyze("good.tif", "--regions", "laughs.xml"), "EntitiesForbidden"),
        (analyze("good.tif", "--regions", "piled.geojson"), "overlap in more pairs"),
    ]
    assert_refused(
        "from qp_tangle.cli.main import run; import qp_tangle.analysis.disk",
        {f"assert run({command!r})": cause for command, cause in expected},
        room_mb=500,
    )
    assert not [path for path in (tmp_path / "out").iterdir() if path.is_dir()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_write_that_fails_keeps_the_earlier_result(
    cli, simulated, tmp_path, monkeypatch, full_disk
):
    monkeypatch.chdir(tmp_path)
    command = analyze(str(simulated[0]), "--redo")
    assert cli(*command)[0] == 0
    before = contents(tmp_path)
    with full_disk(20_000):
        code, message = cli(*command)
    assert (code, "too large" in message) == (2, True), message
    assert contents(tmp_path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_batch_keeps_whole_results_and_resumes(cli, write_slide, tmp_path, stop):
    for number in range(40):
        write_slide(np.full((200, 200, 3), (120, 70, number), np.uint8), name=f"in/{number}.tif")
    command = ["analyze", tmp_path / "in", "--model", "stain", "--out", (out := tmp_path / "out")]
    heed = partial(signal.signal, stop, signal.SIG_DFL)  # a background job ignores Ctrl-C
    with subprocess.Popen(
        [sys.executable, "-m", "qp_tangle", *command], preexec_fn=heed
    ) as running:
        while running.poll() is None and not any(out.glob("*.tif")):
            time.sleep(0.005)
        running.send_signal(stop)
    done = list(out.glob("*.tif"))
    assert (running.returncode, list(out.glob(".partial*"))) == (130, [])
    assert {len(list(folder.iterdir())) for folder in done} == {7}
    assert len((out / "burden.csv").read_text().splitlines()) == 1 + len(done)
    assert f"{40 - len(done)} analysed, {len(done)} already done" in cli(*command)[1]
