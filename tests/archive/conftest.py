import os
import time
import uuid
from pathlib import Path

import pytest
from girder_client import GirderClient


@pytest.fixture(scope="session")
def login(need):
    """The address and login of an archive that is for tests, with our task registered."""
    path = os.environ.get("QP_TANGLE_TEST_ARCHIVE")
    need(path, "a test archive, named by QP_TANGLE_TEST_ARCHIVE")
    return dict(line.split("=", 1) for line in Path(path).read_text().split())


@pytest.fixture(scope="session")
def girder(login):
    client = GirderClient(apiUrl=login["GIRDER_API_URL"])
    client.authenticate(apiKey=login["GIRDER_API_KEY"])
    return client


@pytest.fixture(scope="session")
def until():
    def wait(get, seconds=120):
        deadline = time.monotonic() + seconds
        while not (value := get()):
            assert time.monotonic() < deadline, "the archive did not get there in time"
            time.sleep(0.2)
        return value

    return wait


@pytest.fixture
def upload(girder, until):
    """Put a slide into a collection that lasts for one test, and return its item."""
    collection = girder.createCollection(f"qp-tangle test {uuid.uuid4().hex[:8]}", public=False)
    folder = girder.createFolder(collection["_id"], "Slides", parentType="collection")

    def put(path):
        item_id = girder.uploadFileToFolder(folder["_id"], str(path))["itemId"]
        until(lambda: girder.getItem(item_id).get("largeImage"))
        return girder.getItem(item_id)

    yield put
    girder.delete(f"collection/{collection['_id']}")
