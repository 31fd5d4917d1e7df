"""YOLO text: per line a class number, then a box or an outline in fractions of the image."""

from pathlib import Path

import numpy as np

from qp_tangle.annotations.annotation import Annotation, Frame
from qp_tangle.errors import AnnotationError
from qp_tangle.geometry import shapes

CLASS_LIST = "classes.txt"


def is_yolo(text: str) -> bool:
    words = text.split(maxsplit=1)
    return not words or words[0].isdigit()


def read(text: str, path: Path, frame: Frame) -> list[Annotation]:
    if frame.size_px is None:
        raise AnnotationError(
            f"{path.name} gives fractions of an image's size. Name that image with --slide."
        )
    class_list = path.with_name(CLASS_LIST)
    names = class_list.read_text("utf-8-sig").splitlines() if class_list.is_file() else []
    annotations = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.split()):
            continue
        index, values = int(words[0]), np.array(words[1:], float)
        has_score = len(values) % 2 == 1
        pairs = values[: len(values) - has_score].reshape(-1, 2)
        if len(pairs) < 2 or not (np.abs(pairs - 0.5) <= 0.6).all():
            raise AnnotationError(
                f"{path.name}, line {number}: expected a class number and at least four "
                "fractions between 0 and 1."
            )
        xy = pairs * frame.size_px
        annotations.append(
            Annotation(
                shapes.rectangle(*xy.ravel()) if len(xy) == 2 else shapes.polygon(xy),
                label=names[index].strip() if index < len(names) else str(index),
                measurements={"Confidence": float(values[-1])} if has_score else {},
            )
        )
    return annotations
