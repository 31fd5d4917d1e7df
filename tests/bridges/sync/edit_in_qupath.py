"""Open a project, edit its first image and save, all with QuPath's own classes."""

import json
import os
import sys

from paquo.java import PathClass
from paquo.projects import QuPathProject

path, (deleted, edits) = sys.argv[1], json.loads(sys.argv[2])
project = QuPathProject(path, "r+")
project.update_image_paths(try_relative=True)
entry = project.images[0].java_object
data = entry.readImageData()
hierarchy = data.getHierarchy()
for item in list(hierarchy.getFlattenedObjectList(None)):
    key = str(item.getID())
    if key in deleted:
        hierarchy.removeObject(item, True)
    for field, value in edits.get(key, {}).items():
        if field == "label":
            item.setPathClass(PathClass.fromString(value))
        elif field == "measurements":
            item.getMeasurementList().clear()
            for name, number in value.items():
                item.getMeasurementList().put(name, float(number))
        else:
            getattr(item, f"set{field.title()}")(value)
entry.saveImageData(data)
project.java_object.syncChanges()
os._exit(0)
