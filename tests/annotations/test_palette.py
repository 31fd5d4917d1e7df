from itertools import combinations, product

import cv2
import numpy as np
import pytest

from qp_tangle.annotations.palette import VIVID, class_color, distinct_colors

# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
EYES = {
    "usual": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
LESIONS = "Tangle", "Coiled body", "Tufted astrocyte", "Fragment", "Cored plaque", "CAA", "DAB"
BROWN_RED_AND_GLASS = (120, 70, 40), (170, 120, 80), (190, 60, 70), (235, 235, 235)


@pytest.mark.parametrize("eye", EYES)
def test_classes_stay_apart_from_each_other_and_from_stain(eye):
    def lab(color):
        rgb = np.array(color) / 255
        linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        seen = (EYES[eye] @ linear).clip(0, 1).astype(np.float32)
        return cv2.cvtColor(seen[None, None], cv2.COLOR_LRGB2Lab)

    pairs = [
        *combinations(map(class_color, (*LESIONS, "Non-tau", "Ambiguous")), 2),
        *product(VIVID, BROWN_RED_AND_GLASS),
    ]
    assert min(np.linalg.norm(lab(a) - lab(b)) for a, b in pairs) > 25


def test_spellings_share_a_colour_and_a_models_classes_do_not():
    assert class_color("NFT") == class_color("Tau: tangles") == class_color("Tangle")
    colors = distinct_colors(["Lewy body", "Pick body", "GCI", "Pre-tangle", "TA", "NFT", "Grain"])
    assert sorted(colors.values()) == sorted(VIVID)
    assert colors["NFT"] == class_color("NFT")
