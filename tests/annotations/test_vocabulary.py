from pathlib import Path

import pytest

from qp_tangle.annotations import archive_json
from qp_tangle.annotations.vocabulary import Meaning, meaning_of

EXAMPLES = {
    Meaning.EXCLUSION: """Tissue fold; Folded tissue; Ignore*; EXCLUDED; exclude_2; Fold1;
        TissueFold; Staining artifact; Tear in cortex; Torn; Air bubbles; To exclude;
        Non-tau artefact; Exclude: meninges; Cortex, excluded; Out-of-focus; Do not analyse""",
    Meaning.ANATOMY: """Artefact-free cortex; Fold free cortex; Cortex without folds; grey; WM; CA1;
        Cortex (no artefacts); Cortex (folds excluded); Cortex excluding folds; Unfolded cortex;
        Artefact- and fold-free cortex; Grey matter next to fold; Tangle-rich cortex; Layer 3""",
    Meaning.LESION: "Tangle; NFTs; Tau: NFT; Cortical plaque; Coiled bodies; Tangles in cortex",
    Meaning.REGION: "Region*; ROI 2; Tangle ROI; Cortex region",
    None: "; Red; Teardrop; Folder 1; Not excluded; Block A; Artefact-free",
}


@pytest.mark.parametrize("meaning", EXAMPLES)
def test_names_as_people_type_them(meaning):
    names = [name.strip() for name in EXAMPLES[meaning].split(";")]
    assert {name: meaning_of(name) for name in names} == dict.fromkeys(names, meaning)


@pytest.mark.parametrize(
    ("document", "group", "label"),
    [
        ("grey", "Red", "grey"),
        ("NFT", "Dark blue", "NFT"),
        ("Exclude", "Cortex", "Exclude"),
        ("Exclude", "Fold", "Fold"),
        ("Cortex", "White", "White"),
        ("NFT", "Ghost", "Ghost"),
        ("case12", "Red", "Red"),
    ],
)
def test_a_style_does_not_hide_what_an_annotation_is(document, group, label):
    elements = [{"type": "point", "center": [0, 0, 0], "group": group}]
    (item,) = archive_json.read({"name": document, "elements": elements}, Path("a.json"))
    assert item.label == label
