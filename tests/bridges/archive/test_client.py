import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from qp_tangle import read_annotations
from qp_tangle.archive import client, transport
from qp_tangle.archive.client import Archive, connect
from qp_tangle.archive.transport import ArchiveError, DisconnectedError
from qp_tangle.errors import InputError

POINT = {"name": "One", "elements": [{"type": "point", "center": [1, 2, 0]}]}


@pytest.fixture
def lose_answers(monkeypatch):
    """The server acts on requests to a path, and the first answers do not arrive."""

    def lose(method, path, times=1):
        send, lost = transport.Session.send, []

        def flaky(self, request, **options):
            response = send(self, request, **options)
            if request.method == method and path in request.url and len(lost) < times:
                lost.append(request)
                raise requests.ConnectionError
            return response

        monkeypatch.setattr(transport.Session, "send", flaky)
        return lost

    return lose


def test_a_folder_by_id_path_or_address(archive, folder, login):
    address = f"{login['ARCHIVE_URL']}/#collection/{folder['parentId']}/folder/{folder['_id']}"
    for where in (folder["_id"], folder["path"], f"/collection/{folder['path']}/", address):
        assert archive.folder(where)["_id"] == folder["_id"]
    assert archive.walk(archive.folder(folder["path"].partition("/")[0])) == []
    with pytest.raises(InputError, match="no folder"):
        archive.folder(folder["path"] + "s")


def test_listings_go_past_the_page_limit(archive, folder, girder):
    for number in range(53):
        item = girder.createItem(folder["_id"], f"item {number}")
    girder.post(f"annotation/item/{item['_id']}", json=[POINT] * 53)
    assert len(archive.walk(folder)) == len(archive.annotations(item["_id"])) == 53


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_dead_token_is_an_error_and_not_a_shorter_listing(archive, folder, girder, login, end):
    girder.put(f"folder/{folder['_id']}/access", {"access": "{}", "public": True})
    girder.createFolder(folder["_id"], "Hidden", public=False)
    if end == "revoked":
        archive.girder.delete("token/session")
    else:
        brief = {"key": login["GIRDER_API_KEY"], "duration": 1e-6}
        archive.girder.setToken(girder.post("api_key/token", data=brief)["authToken"]["token"])
        time.sleep(0.1)
    assert list(archive.girder.listFolder(folder["_id"])) == []
    with pytest.raises(DisconnectedError, match="expired"):
        archive.subfolders(folder)


def test_retried_writes_leave_one_copy(archive, folder, lose_answers, spotted):
    paths = ("/item?", "annotation/item", "file/chunk")
    lost = [lose_answers("POST", path) for path in paths] + [lose_answers("DELETE", "annotation")]
    item = archive.ensure_item(folder["_id"], "slide")
    record = archive.create_annotation(item["_id"], POINT)
    archive.upload(item["_id"], spotted())
    listings = archive.items(folder), archive.annotations(item["_id"]), archive.files(item["_id"])
    assert list(map(len, listings)) == [1, 1, 1]
    archive.delete_annotation(record)
    assert archive.annotations(item["_id"]) == []
    assert all(lost)


def test_a_download_goes_on_where_it_broke(archive, upload, spotted, tmp_path, monkeypatch):
    (file,), fractions = archive.files(upload(path := spotted())["_id"]), []

    def break_once(stage, fraction):
        fractions.append(fraction)
        if len(fractions) == 2:
            raise requests.exceptions.ChunkedEncodingError

    monkeypatch.setattr(client, "_FILE_CHUNK_BYTES", 50_000)
    archive.download(file, tmp_path / "copy", break_once)
    assert (tmp_path / "copy").read_bytes() == path.read_bytes()
    assert fractions == sorted(set(fractions))


def test_one_file_that_never_comes_is_not_a_server_down(
    archive, upload, spotted, lose_answers, tmp_path
):
    (file,) = archive.files(upload(spotted())["_id"])
    lose_answers("GET", "download", times=9)
    with pytest.raises(ArchiveError, match="failed each time to send slide"):
        archive.download(file, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr(transport, "TIMEOUT_S", 0.05)
    monkeypatch.setattr(transport, "WAITS_S", (0,))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        archive = Archive(f"http://127.0.0.1:{silent.getsockname()[1]}/api/v1")
        with pytest.raises(DisconnectedError, match="timed out"):
            archive.item("any")


def test_the_token_does_not_follow_a_link_to_another_server(archive, folder, girder, tmp_path):
    seen = []

    class Elsewhere(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers.get("Girder-Token"))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nabc")

    with HTTPServer(("127.0.0.1", 0), Elsewhere) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        link = {"linkUrl": f"http://127.0.0.1:{server.server_port}/a", "name": "a", "size": 3}
        file = girder.post("file", {"parentType": "folder", "parentId": folder["_id"], **link})
        archive.download(file, tmp_path / "a")
    assert seen == [None]


def test_a_wrong_key_or_address_is_named_without_the_key(archive, login, monkeypatch):
    assert connect(login["ARCHIVE_URL"] + "/histomics#?image=1").url == archive.url
    with pytest.raises(InputError, match="not an archive"):
        connect(login["ARCHIVE_URL"] + "/elsewhere")
    monkeypatch.setenv("GIRDER_API_KEY", "mistyped")
    with pytest.raises(InputError, match="Check GIRDER_API_KEY") as caught:
        connect()
    assert "mistyped" not in str(caught.value)


def test_the_archives_geojson_export_reads_as_its_json_does(girder, upload, spotted, tmp_path):
    elements = [
        {"type": "circle", "center": [50, 50, 0], "radius": 10},
        {"type": "ellipse", "center": [90, 50, 0], "width": 30, "height": 10, "rotation": 0.5},
        {"type": "point", "center": [5, 6, 0], "group": "NFT", "label": {"value": "First"}},
        {"type": "polyline", "closed": True, "points": [[0, 0, 0], [9, 0, 0], [9, 9, 0]]},
    ]
    document = {"name": "Cortex", "elements": elements}
    made = girder.post("annotation", {"itemId": upload(spotted())["_id"]}, json=document)
    found = []
    for ending in ("", "/geojson"):
        (path := tmp_path / "a.json").write_text(
            json.dumps(girder.get(f"annotation/{made['_id']}{ending}"))
        )
        items = read_annotations(path)
        found.append([(i.label, i.name, [round(v, 3) for v in i.geometry.bounds]) for i in items])
    assert [label for label, *_ in found[0]] == ["Cortex", "Cortex", "NFT", "Cortex"]
    assert found[1] == found[0]
