"""Stores other than the server's disk. A link file redirects just as an S3 assetstore does."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from qp_tangle.archive import client
from qp_tangle.archive.client import Archive
from qp_tangle.archive.slides import find_slides
from qp_tangle.errors import SlideError

CONTENT = np.random.default_rng(0).bytes(300_000)


class Store(BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers.get("Range")
        server.ranges.append(wanted)
        body = CONTENT
        if wanted and server.serves_ranges:
            first, last = map(int, re.findall(r"\d+", wanted))
            body = CONTENT[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(CONTENT)}")
        else:
            self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[: server.breaks.pop(0)] if server.breaks else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def linked(girder, folder, monkeypatch):
    """A store on loopback, and the archive's record of a file that is in it."""
    monkeypatch.setattr(client, "_FILE_CHUNK_BYTES", 10_000)
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as store:
        store.ranges, store.breaks = [], []
        threading.Thread(target=store.serve_forever, args=(0.01,), daemon=True).start()
        link = {"linkUrl": f"http://127.0.0.1:{store.server_port}/a", "size": len(CONTENT)}
        place = {"parentType": "folder", "parentId": folder["_id"], "name": "a.svs"}
        yield store, girder.post("file", place | link)
        store.shutdown()


@pytest.mark.parametrize("size", [len(CONTENT), None])
@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_resumed_download_and_a_part_are_exact(archive, linked, tmp_path, serves_ranges, size):
    store, file = linked
    store.serves_ranges, store.breaks, file["size"] = serves_ranges, [120_000, 50_000], size
    archive.download(file, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == CONTENT
    assert store.ranges[:2] == [None, size and "bytes=120000-299999"]
    for start, count in [(0, 65_536), (12_345, 20_000), (299_000, 5000), (300_000, 10)]:
        assert archive.read_range(file, start, count) == CONTENT[start : start + count]


def test_a_part_from_the_servers_own_disk(archive, upload, spotted):
    (file,) = archive.files(upload(path := spotted())["_id"])
    assert archive.read_range(file, 1000, 50) == path.read_bytes()[1000:1050]


def test_a_dicom_series_of_unknown_size_is_analysed(
    archive, folder, upload, data, cli, tmp_path, monkeypatch
):
    """As a stand-in for an import by DICOMweb, the files' sizes are struck from the listing."""
    upload(*sorted((data / "formats/slides/dicom-boxes").iterdir()), at="1.2.3")
    listed = Archive.files
    monkeypatch.setattr(
        Archive, "files", lambda self, item: [f | {"size": None} for f in listed(self, item)]
    )
    out = tmp_path / "out"
    code, said = cli("archive", "analyze", folder["_id"], "--model", "stain", "--out", out)
    assert code == 0, said
    assert len(list(out.glob("*/summary.json"))) == 1


def test_a_vsi_brings_its_folder_and_an_unread_format_fails(archive, folder, upload, tmp_path):
    parts = ["a.vsi", "_a_/stack1/frame_t.tif", "_a_/stack10001/frame_t.ets"]
    for part in [*parts, "b.isyntax"]:
        (file := tmp_path / part.rpartition("/")[2]).write_text(part)
        upload(file, at=part)
    vsi, isyntax = sorted(find_slides(archive, archive.folder(folder["_id"])), key=lambda s: s.name)
    vsi.fetch(tmp_path / "copy")
    assert [(tmp_path / "copy" / part).read_text() for part in parts] == parts
    with pytest.raises(SlideError, match=r"b\.isyntax .* isyntax2raw"):
        isyntax.fetch(tmp_path / "copy")
