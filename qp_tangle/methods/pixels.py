"""The pixels that a network is shown: those that it was trained on."""

from qp_tangle.models.card import Card
from qp_tangle.settings import Vector
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.white_balance import white_balance


def network_raster(slide: Slide, card: Card, background: Vector | None = None) -> Raster:
    """The slide at the model's resolution, and white-balanced if its card says so.

    `background` is the colour of the glass, where the user gave it.
    """
    raster = slide.at(card.mpp)
    return white_balance(slide, background).raster(raster) if card.white_balanced else raster
