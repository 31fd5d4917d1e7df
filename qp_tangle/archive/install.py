"""Registering the container's image, so that its tasks appear in HistomicsUI."""

import time

from qp_tangle.archive.client import Archive
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.errors import InputError
from qp_tangle.progress import Progress, silent

_SUCCESS, _ENDED = 3, (3, 4, 5)
_TIMEOUT_S = 3600
"""The server may have to pull some gigabytes."""


def register_image(
    archive: Archive, image: str, pull: bool = False, progress: Progress = silent
) -> list[str]:
    """Returns the names of the image's tasks. Registering it again updates them."""
    if ":" not in image.rpartition("/")[2]:
        image += ":latest"
    try:
        # Girder 5 takes any value of `pull` for yes. None is not sent.
        job = archive.request("PUT", "slicer_cli_web/docker_image", name=image, pull=pull or None)
    except ArchiveError as error:
        if error.status in (401, 403):
            raise InputError(
                "Only an administrator's key, with full access, can do this."
            ) from None
        raise
    deadline = time.monotonic() + _TIMEOUT_S
    while job["status"] not in _ENDED and time.monotonic() < deadline:
        progress(f"Registering {image}", 0)
        time.sleep(0.5)
        job = archive.request("GET", f"job/{job['_id']}")
    tasks = archive.request("GET", "slicer_cli_web/cli")
    names = sorted(task["name"] for task in tasks if task["image"] == image)
    if job["status"] != _SUCCESS or not names:
        log = " ".join("".join(job.get("log", [])).partition("Traceback")[0].split())[-600:]
        raise InputError(
            f"The archive did not register {image}. Its Docker engine must hold that image, or be "
            f"able to pull it. The job's log ends: {log}"
        )
    return names
