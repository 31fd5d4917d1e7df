"""Input beyond each stated limit is refused, by a process whose memory and time are capped."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from qp_tangle.annotations.java_stream import MAGIC

ARRAY = b"ur\0\x13[Ljava.lang.Object;" + bytes(8) + b"\2\0\0xp\0\0\0\1"
FILES = [
    ("big.qpdata", 2**31 + 1, "over the limit of 2 GiB"),
    ("deep.qpdata", MAGIC + ARRAY + b"uq\0~\0\0\0\0\0\1" * 100_000, "nested over 200 deep"),
    ("big.qpproj", 2**28 + 1, "over the limit of 256 MiB"),
    ("deep.qpproj", b"[" * 10**6, "nested too deeply"),
    ("big.json", 2**30 + 1, "over the limit of 1 GiB"),
    ("deep.json", b"[" * 10**6, "is damaged"),
]
READERS = {"qpdata": "qpdata.read", "qpproj": "project.open_project", "json": "State.load"}
FOLDER = {"_id": "1", "_modelType": "folder", "name": "Loop"}


class Endless(BaseHTTPRequestHandler):
    """A stand-in for an archive whose folders and annotations never end."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            while self.path.startswith("/annotation"):
                self.wfile.write(b" " * 2**20)
            is_token = self.path.startswith("/token")
            answer = {"expires": "2999-01-01T00:00:00+00:00"} if is_token else [FOLDER]
            self.wfile.write(json.dumps(answer).encode())


def test_files(tmp_path, assert_refused):
    for name, content, _ in FILES:
        with (tmp_path / name).open("wb") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)
    assert_refused(
        "from qp_tangle.annotations import project, qpdata; from qp_tangle.sync.state import State",
        {f"{READERS[name.partition('.')[2]]}(Path({name!r}))": cause for name, _, cause in FILES},
    )


def test_an_archives_answers(assert_refused):
    causes = {
        f"archive.walk({FOLDER})": "folders over 50 deep",
        "archive.annotation('1')": "over the limit of 1 GiB",
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Endless) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        setup = f"from qp_tangle.archive.client import Archive; archive = Archive({url!r})"
        try:
            assert_refused(setup, causes, room_mb=1500)
        finally:
            server.shutdown()
