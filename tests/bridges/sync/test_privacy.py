"""No object reaches anyone who could not read it before."""

import json
import shutil
import uuid

import pytest
from girder_client import GirderClient


@pytest.fixture
def lab(lab, draw):
    """A public item, with a private annotation of the shapes a, b and c."""
    girder, folder = lab.girder, lab.folder
    girder.put(f"folder/{folder['_id']}/access", {"access": "{}", "public": True})
    lab.sync("--upload")
    boxes = [(name, 10 * number, 0, 5, 5) for number, name in enumerate("abc")]
    lab.private = draw({"_id": lab.item}, "Private", *boxes)["_id"]
    girder.put(f"annotation/{lab.private}/access", {"access": "{}", "public": False})
    lab.sync()
    return lab


def shown(lab, reader=None):
    """The names that this client can read. By default, that is anyone."""
    reader = reader or GirderClient(apiUrl=lab.girder.urlBase)
    listed = reader.get("annotation", {"itemId": lab.item})
    documents = [reader.get(f"annotation/{record['_id']}")["annotation"] for record in listed]
    elements = [element for document in documents for element in document["elements"]]
    return {element["label"]["value"] for element in elements if "label" in element}


def restore(lab):
    for folder in (lab.project / "qp-tangle/deleted").iterdir():
        assert lab.cli("qupath", "import", lab.project, folder)[0] == 0


def test_conflicts_and_restores_stay_in_the_private_annotation(lab):
    public = shown(lab)
    assert "circle" in public
    lab.in_qupath(["c"], a={"label": "Ours"}, b={"label": "Kept"})
    lab.in_archive(["b"], "Private", a={"group": "Theirs"})
    lab.sync()
    shutil.rmtree(lab.project / "qp-tangle/sync")
    restore(lab)
    lab.sync()
    assert shown(lab) == public
    elements = lab.documents()["Private"]["annotation"]["elements"]
    names = sorted(element["label"]["value"] for element in elements)
    assert names == ["a [conflict: QuPath]", "a [conflict: archive]", "b", "c"]


def test_objects_of_a_deleted_annotation_come_back_to_its_readers_alone(lab, request):
    girder, readers = lab.girder, []
    for _ in range(2):
        name = f"reader{uuid.uuid4().hex[:8]}"
        user = girder.createUser(name, f"{name}@example.invalid", "A", "Reader", "long enough")
        request.addfinalizer(lambda user=user: girder.delete(f"user/{user['_id']}"))
        readers.append(GirderClient(apiUrl=girder.urlBase))
        readers[-1].authenticate(name, "long enough")
    access = json.dumps({"users": [{"id": user["_id"], "level": 0}]})
    girder.put(f"annotation/{lab.private}/access", {"access": access, "public": False})
    public = shown(lab)
    girder.delete(f"annotation/{lab.private}")
    lab.in_qupath(a={"label": "Kept"})
    lab.sync()
    restore(lab)
    lab.sync()
    assert shown(lab) == shown(lab, readers[0]) == public
    assert shown(lab, readers[1]) == public | {"a", "b", "c"}


def test_an_object_of_unknown_readers_is_the_users_alone(lab):
    """As one that was deleted by a release that kept no origins."""
    public = shown(lab)
    lab.in_archive(["a"], "Private")
    lab.sync()
    lab.sync()
    shutil.rmtree(lab.project / "qp-tangle/origins")
    restore(lab)
    assert "Only you may read" in lab.sync()
    assert shown(lab) == public
    assert lab.elements("a")


def test_a_key_that_cannot_restrict_an_annotation_publishes_nothing(lab, monkeypatch, request):
    scope = json.dumps(["core.data.read", "core.data.write"])
    key = lab.girder.post("api_key", {"name": uuid.uuid4().hex, "scope": scope})
    request.addfinalizer(lambda: lab.girder.delete(f"api_key/{key['_id']}"))
    monkeypatch.setenv("GIRDER_API_KEY", key["key"])
    lab.girder.delete(f"annotation/{lab.private}")
    lab.in_qupath(a={"label": "Kept"})
    before = lab.documents().keys()
    assert "Use a key with full access" in lab.sync(code=1)
    assert lab.documents().keys() == before
    assert "a" not in shown(lab)
    assert "a" in lab.objects()
