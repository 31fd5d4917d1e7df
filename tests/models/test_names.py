import pytest

from qp_tangle.models.brain_regions import CORTEX, DENTATE, PUTAMEN, STN_GP, region_group
from qp_tangle.models.classes import find_class

GROUPS = {
    CORTEX: ["cortex", "CTX", "Pre-frontal", "Grey matter", "GM_2", "M1", "Annotation (Occipital)"],
    PUTAMEN: ["Left putamen", "PU", "STR"],
    STN_GP: ["STN", "gpi", "Globus Pallidus (external)", "STN & GP", STN_GP],
    DENTATE: ["DN", "dentate", "Cerebellar dentate nucleus"],
    "Dentate gyrus": ["dentate gyrus"],
    "Cerebellar cortex": ["Cerebellar cortex"],
    "Frontal white matter": ["frontal white matter"],
    "Ca1": ["CA1", "left CA1"],
    "Hippocampus": ["HIPPOCAMPUS 2"],
    "": ["", "Region*", "ROI 3", "All", "Root object (Image)"],
}


@pytest.mark.parametrize("group", GROUPS)
def test_regions_as_people_name_them(group):
    assert {region_group(name) for name in GROUPS[group]} == {group}


def test_classes_as_people_name_them():
    classes = ["Coiled body", "Tangle", "Pre-NFT", "Non-tau", "Cored plaque"]
    labels = ["coiled bodies", "Tau: NFT", "pre_nfts", "Non_tau", "cored", "Coiled", "tau"]
    assert [find_class(label, classes) for label in labels] == [*classes, None, None]


def test_a_decomposed_accent_does_not_split_a_region():
    assert region_group("Re\u0301gion ce\u0301re\u0301brale") == region_group("Région cérébrale")
