"""The brain regions of Pansuwan et al., their groups, and the names by which people call them."""

import re
from string import digits

from qp_tangle.names import name_key

CORTEX, PUTAMEN, DENTATE = "Cortex", "Putamen", "Dentate nucleus"
STN_GP = "Subthalamic nucleus and globus pallidus"
PLACES = (
    (STN_GP, "stn, subthalamic"),
    (STN_GP, "gp, globus pallidus, pallidum"),
    (PUTAMEN, "pu, putamen, str, striatum"),
    (DENTATE, "dn, dentate"),
    (CORTEX, "pf, prefrontal, frontal"),
    (CORTEX, "pm, premotor"),
    (CORTEX, "1m, m1, primary motor, motor"),
    (CORTEX, "1s, s1, primary somatosensory, somatosensory"),
    (CORTEX, "t, temporal"),
    (CORTEX, "p, parietal"),
    (CORTEX, "oc, occipital"),
    (CORTEX, "c, cingulate"),
)
"""The group and the names of each region, in the paper's order."""
_OTHER_WORDS = {
    CORTEX: """cortex cortical neocortex ctx cx cerebral grey gray matter gm lobe gyrus pre pfc fc
        fcx mfg pmc mc sensory ss ssc tc mtg stg ipl occ visual v1 cing acc precentral
        postcentral""",
    PUTAMEN: "put",
    STN_GP: "gpi gpe internus externus interna externa",
    DENTATE: "dent cerebellar cerebellum",
}
# A single letter may be a block's label, and must not choose a forest.
_WORDS = {
    group: {*others.split()}.union(*(re.findall(r"\w\w+", n) for g, n in PLACES if g == group))
    for group, others in _OTHER_WORDS.items()
}
_PLACE_OF = {
    name.replace(" ", "") + ending: place
    for place, (_, names) in enumerate(PLACES)
    for name in names.split(",")
    for ending in ("", "cortex", "lobe", "nucleus")
}
_NEVER_ALONE = "matter lobe gyrus cerebral primary pre cerebellar cerebellum"
_FILLERS = """left right l r lh rh and of the nucleus internal external anterior posterior superior
    middle medial lateral inferior region roi area annotation pathannotationobject field all drawn
    image root object"""


def region_group(name: str) -> str:
    """The group that a name means, or else the name without sides and numbers. It may be empty.

    Every word has to fit, so the dentate gyrus and the cerebellar cortex are in no group.
    """
    # In `CA1` the digit is part of the name, and in `Hippocampus 2` it is not.
    words = re.findall(r"[^\W\d_]+\d*", name_key(name).replace("sub-", "sub"))
    words = [word for word in words if word.rstrip(digits) not in _FILLERS.split()]
    for group, known in _WORDS.items():
        fits = all(word in known or word.rstrip(digits) in known for word in words)
        if fits and {*words} - {*_NEVER_ALONE.split()}:
            return group
    return " ".join(words).capitalize()


def region_place(name: str) -> int | None:
    """Which of `PLACES` a name such as `PF` or `Frontal: Grey matter` means, if any."""
    keys = [re.sub(r"[\W_]", "", part) for part in name_key(name).split(": ")]
    if any(key.startswith("white") or key == "wm" for key in keys):
        return None
    return next((_PLACE_OF[key] for key in reversed(keys) if key in _PLACE_OF), None)
