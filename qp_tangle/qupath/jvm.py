"""The process that runs paquo and Java. It answers a line of JSON with one, and works on drafts."""

import json
import os
import sys
from pathlib import Path
from typing import Any


def version() -> str:
    from paquo.java import qupath_version

    return str(qupath_version)


def create(folder: str, slide: str) -> None:
    """A new project of the images in one file."""
    from paquo.images import QuPathImageType
    from paquo.projects import QuPathProject

    project = QuPathProject(Path(folder, "project.qpproj"), "x")
    for entry in project.add_image(slide, return_list=True):
        if entry.num_channels == 3:
            entry.image_type = QuPathImageType.BRIGHTFIELD_H_DAB
    project.save()


def change(folder: str) -> None:
    """Follow a plan in a project of one image, save it, and read it back."""
    from paquo.java import File, JClass, PathIO
    from paquo.projects import QuPathProject

    steps = json.loads(Path(folder, "steps.json").read_bytes())
    project = QuPathProject(Path(folder, "project.qpproj"), "r+")
    # paquo's own wrappers pass over a failure to open the image, and skip saves.
    entry = project.images[0].java_object
    data = entry.readImageData()
    objects = data.getHierarchy().getFlattenedObjectList(None)
    if objects.size() != steps["count"]:  # it starts afresh when it cannot read a file
        raise OSError("it does not see all the objects, perhaps since a later version saved them")
    for place, key in steps["ids"]:
        objects[place].setID(JClass("java.util.UUID").fromString(key))
    new = PathIO.readHierarchy(File(str(Path(folder, "new.qpdata")))).getRootObject()
    objects.addAll(new.getChildObjects())
    new.clearChildObjects()
    for parent, start, stop in steps["remove"]:
        objects[parent].removeChildObjects(objects.subList(start, stop))
    for parent, start, stop in steps["add"]:
        objects[parent].addChildObjects(objects.subList(start, stop))
    for place, names, values in steps["measurements"]:
        measurements = objects[place].getMeasurementList()
        measurements.clear()
        for name, value in zip(names, values, strict=True):
            measurements.put(name, float(value))
        measurements.close()
    for key, value in steps["properties"].items():
        data.setProperty(key, value)
    entry.saveImageData(data)
    data.getServer().close()
    objects.clear()
    data.getHierarchy().clearAll()  # to make room
    if entry.readHierarchy().nObjects() != steps["count_after"]:
        raise OSError("the file that it saved does not hold all the objects")


def main() -> None:
    # For one short job, these halve the time.
    tuning = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:InitialRAMPercentage=12"
    os.environ.setdefault("JAVA_TOOL_OPTIONS", tuning)
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Java logs there
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        answer: dict[str, Any]
        try:
            answer = {"value": {f.__name__: f for f in (version, create, change)}[name](*arguments)}
        except Exception as error:  # noqa: BLE001
            answer = {"error": str(error) or type(error).__name__}
        print(json.dumps(answer), file=answers)
    os._exit(0)  # Java's threads would hold it up


if __name__ == "__main__":
    main()
