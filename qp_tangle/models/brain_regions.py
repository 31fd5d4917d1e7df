"""The groups of brain regions of Pansuwan et al., and the names by which people call them."""

import re

CORTEX, PUTAMEN, DENTATE = "Cortex", "Putamen", "Dentate nucleus"
STN_GP = "Subthalamic nucleus and globus pallidus"
_WORDS = {
    CORTEX: """cortex cortical neocortex ctx cx cerebral grey gray matter gm lobe gyrus frontal
        prefrontal pre pf pfc fc fcx mfg premotor pm pmc motor primary m mc somatosensory sensory s
        ss ssc temporal tc mtg stg parietal ipl occipital oc occ visual v cingulate cing acc""",
    PUTAMEN: "putamen put pu striatum str",
    STN_GP: "subthalamic stn globus pallidus pallidum gp gpi gpe internus externus interna externa",
    DENTATE: "dentate dn dent cerebellar cerebellum",
}
_NEVER_ALONE = "matter lobe gyrus cerebral primary pre m s v cerebellar cerebellum"
_FILLERS = """left right l r lh rh and of the nucleus internal external anterior posterior superior
    middle inferior region roi area annotation pathannotationobject field all drawn image root
    object"""


def region_group(name: str) -> str:
    """The group that a name means, or else the name without sides and numbers. It may be empty.

    Every word has to fit, so the dentate gyrus and the cerebellar cortex are in no group.
    """
    words = [w for w in re.findall(r"[^\W\d_]+", name.casefold()) if w not in _FILLERS.split()]
    for group, known in _WORDS.items():
        if {*words} <= {*known.split()} and {*words} - {*_NEVER_ALONE.split()}:
            return group
    # In `CA1` the digit is part of the name, and in `Hippocampus 2` it is not.
    own = [w for w in re.findall(r"[^\W_]+", name.casefold()) if w.rstrip("0123456789") in words]
    return " ".join(own).capitalize()
