"""The groups of brain regions of Pansuwan et al., and the names by which people call them."""

import re
from string import digits

CORTEX, PUTAMEN, DENTATE = "Cortex", "Putamen", "Dentate nucleus"
STN_GP = "Subthalamic nucleus and globus pallidus"
_WORDS = {
    CORTEX: """cortex cortical neocortex ctx cx cerebral grey gray matter gm lobe gyrus frontal
        prefrontal pre pf pfc fc fcx mfg premotor pm pmc motor primary m1 mc somatosensory sensory s1
        ss ssc temporal tc mtg stg parietal ipl occipital oc occ visual v1 cingulate cing acc""",
    PUTAMEN: "putamen put pu striatum str",
    STN_GP: "subthalamic stn globus pallidus pallidum gp gpi gpe internus externus interna externa",
    DENTATE: "dentate dn dent cerebellar cerebellum",
}
_NEVER_ALONE = "matter lobe gyrus cerebral primary pre cerebellar cerebellum"
_FILLERS = """left right l r lh rh and of the nucleus internal external anterior posterior superior
    middle inferior region roi area annotation pathannotationobject field all drawn image root
    object"""


def region_group(name: str) -> str:
    """The group that a name means, or else the name without sides and numbers. It may be empty.

    Every word has to fit, so the dentate gyrus and the cerebellar cortex are in no group.
    """
    # In `CA1` the digit is part of the name, and in `Hippocampus 2` it is not.
    words = re.findall(r"[^\W\d_]+\d*", name.casefold())
    words = [word for word in words if word.rstrip(digits) not in _FILLERS.split()]
    for group, text in _WORDS.items():
        known = text.split()
        fits = all(word in known or word.rstrip(digits) in known for word in words)
        if fits and {*words} - {*_NEVER_ALONE.split()}:
            return group
    return " ".join(words).capitalize()
