"""Pointing a project at slides that have moved."""

from dataclasses import replace
from pathlib import Path

from qp_tangle.annotations.project import open_project
from qp_tangle.errors import InputError, SlideError
from qp_tangle.qupath.writer import Writer
from qp_tangle.slides.project_view import scene_boxes
from qp_tangle.slides.slide import open_slide


def relink(project: str | Path, folder: Path | None = None) -> tuple[dict[str, Path], list[str]]:
    """Store where moved slides are now. Returns their files, and why the rest were not found."""
    opened, files, failures = open_project(project), {}, []
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    among = opened.files_under(folder or opened.folder)
    for image in opened.images:
        try:
            if image.has_moved:
                with open_slide(file := image.find_file(among)) as slide:
                    moved = replace(image, uri=file.as_uri())
                    moved.corner_in((slide.width, slide.height), scene_boxes(slide.scenes))
                files[image] = file
        except SlideError as error:
            failures.append(str(error))
    if files:
        with Writer(opened.file) as writer:
            writer.relink({image.number: file for image, file in files.items()})
    return {image.name: file for image, file in files.items()}, failures
