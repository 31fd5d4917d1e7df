import pytest

from qp_tangle.methods.catalogue import STAIN
from qp_tangle.models.card import Card


@pytest.mark.parametrize(
    ("stored", "warns"),
    [
        ({"name": "nft-simulated"}, True),
        ({"name": "quick", "trained_on": "The objects were model-labelled by my-simulated."}, True),
        ({"name": "quick", "simulated": True}, True),
        ({"name": "was-simulated", "simulated": False}, False),
        ({"name": "ours"}, False),
    ],
)
def test_simulated_training_is_a_warning(stored, warns):
    card = Card(**STAIN.model_dump(exclude={"simulated"}) | stored | {"caveats": ["Only AT8."]})
    assert any("simulated lesions" in warning for warning in card.warnings) == warns
    assert card.warnings[-1] == "Only AT8."
