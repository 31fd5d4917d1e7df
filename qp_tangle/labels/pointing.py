"""The stained objects that clicks and boxes point at."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.detection.regions import Regions
from qp_tangle.geometry import shapes
from qp_tangle.methods.catalogue import QUPATH_STAIN, load_model
from qp_tangle.methods.detect import detect
from qp_tangle.names import class_key
from qp_tangle.settings import ExampleSettings
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains

logger = logging.getLogger(__name__)

_CLICK_UM = 3
"""How far beside an object a click may land."""


def pointed_at(
    slide: Slide,
    pointers: Sequence[Annotation],
    outlined: Sequence[Annotation],
    regions: Regions,
    settings: ExampleSettings,
) -> list[Annotation]:
    """The stained object nearest each click, and the one that fills most of each box.

    Parameters
    ----------
    slide
        On which the marks lie.
    pointers
        Classed clicks and upright boxes.
    outlined
        Objects that have their outlines already, within which nothing counts as unlabelled.
    regions
        Where unlabelled objects are sought, if `settings` gives them a class.
    settings
        The threshold and stain vectors.
    """
    marks, reach = shapes.as_array(item.geometry for item in pointers), _CLICK_UM / slide.mpp
    if not settings.unlabelled:
        regions = Regions.within(
            shapes.area_of(shapely.union_all(shapely.buffer(marks, 30 * reach)))
        )
    batches = detect(
        slide,
        load_model(QUPATH_STAIN.name),
        regions,
        threshold=settings.threshold,
        stains=Stains.of(settings),
    )
    outlines = np.concatenate([np.empty(0, object), *(batch.outlines for batch in batches)])
    mark, found = shapely.STRtree(outlines).query(marks, "dwithin", reach)
    shared = shapely.area(shapely.intersection(marks[mark], outlines[found]))
    order = np.argsort(shared - shapely.distance(marks[mark], outlines[found]), kind="stable")
    chosen = dict(zip(mark[order], found[order], strict=True))
    if missed := len(marks) - len(chosen):
        logger.warning("%s: %d labels are on no stained object.", slide.name, missed)
    votes = {(index, pointers[number].label) for number, index in chosen.items()}
    claims = Counter(index for index, _ in {(i, class_key(label)) for i, label in votes})
    if disputed := sum(count > 1 for count in claims.values()):
        logger.warning("%s: %d objects have two classes, and are not used.", slide.name, disputed)
    labels = {index: label for index, label in sorted(votes) if claims[index] == 1}
    if settings.unlabelled:
        # The lesser pieces of a boxed lesion are neither that lesion nor something else.
        areas = [item.geometry for item in (*pointers, *outlined) if item.geometry.area]
        inside = shapely.STRtree(areas).query(shapely.point_on_surface(outlines), "within")[0]
        rest = np.setdiff1d(np.arange(len(outlines)), [*claims, *inside])
        labels |= dict.fromkeys(rest, settings.unlabelled)
    return [Annotation(outlines[index], label) for index, label in labels.items()]
