"""A model's classes as HistomicsUI's drawing styles, which it reads from a file in the folder."""

import logging
from collections.abc import Mapping

import orjson

from qp_tangle.annotations.annotation import Color
from qp_tangle.annotations.archive_json import style
from qp_tangle.archive.client import Archive

logger = logging.getLogger(__name__)

CONFIG = ".histomicsui_config.yaml"
_OURS = {"__inherit__": True, "written_by": "qp-tangle"}
"""With the first, the settings of the folders above still apply."""


def offer_styles(archive: Archive, folder_id: str, colors: Mapping[str, Color]) -> None:
    """Add the classes that the folder has no style for. A person's own file is left alone."""
    path = f"folder/{folder_id}/yaml_config/{CONFIG}"
    groups = ((archive.request("GET", path) or {}).get("annotationGroups") or {}).get("groups", [])
    known = {group.get("id") for group in groups}
    if not (missing := [label for label in colors if label not in known]):
        return
    if not _is_free(archive, folder_id):
        logger.info("To draw %s, add them to the folder's %s.", ", ".join(missing), CONFIG)
        return
    # A list replaces the inherited one, and so has to repeat it.
    groups += [{"id": label, "label": label, **style(label, colors[label])} for label in missing]
    archive.request("PUT", path, _OURS | {"annotationGroups": {"groups": groups}})


def _is_free(archive: Archive, folder_id: str) -> bool:
    """Whether the folder has no such file, or one that holds only what was written here."""
    items = archive.request("GET", "item", folderId=folder_id, name=CONFIG)
    for file in (file for item in items for file in archive.files(item["_id"])):
        try:
            content = orjson.loads(archive.content(f"file/{file['_id']}/download"))
        except orjson.JSONDecodeError:
            return False
        match content:
            case {"annotationGroups": {"groups": list(), **others}, **rest}:
                if others or rest != _OURS:
                    return False
            case _:
                return False
    return True
