"""THETA's regions, the ways in which tables and atlases name them, and the meta-ROIs."""

import re
from typing import NamedTuple

from qp_tangle.names import name_key
from qp_tangle.tables import column_key

_LOBES = (
    "amygdala entorhinal parahippocampal fusiform temporal_inf temporal_mid",
    "temporal_pole_mid temporal_pole_sup herschl insula",
    "angular supramarginal parietal_inf parietal_sup precuneus",
    "cingulum_post retrosplenial cingulum_mid cingulum_ant",
    "occipital_inf occipital_mid occipital_sup lingual cuneus calcarine",
    "frontal_inf_oper frontal_inf_orb frontal_inf_tri frontal_med_orb frontal_mid",
    "frontal_mid_orb frontal_sup frontal_sup_medial frontal_sup_orb olfactory rectus",
    "supp_motor_area paracentral precentral postcentral rolandic_oper",
)
REGIONS = tuple(region for lobe in _LOBES for region in lobe.split())
"""The 41 of Gebre et al., from the MCALT ADIR122 atlas, spelled as theirs are and set by lobe."""


class MetaRoi(NamedTuple):
    title: str
    cut_point: float
    regions: tuple[str, ...]
    weighted: bool


META_ROIS = {
    "meta_temporal": MetaRoi("Temporal meta-ROI", 1.23, REGIONS[:6], weighted=True),
    "meta_mtl": MetaRoi("MTL meta-ROI", 1.30, REGIONS[:2], weighted=False),
    "meta_neocortical": MetaRoi("Neocortical meta-ROI", 1.37, REGIONS[4:6], weighted=True),
}

_SIDES = {"l": "l", "lh": "l", "left": "l", "r": "r", "rh": "r", "right": "r"}
_VOLUME = {"volume", "vol", "voxels", "nvoxels", "mm3"}
_FILLER = {"suvr", "median", "ctx", "cortex", "lobule"}


class Name(NamedTuple):
    region: str
    """A key that is the same for every spelling."""
    side: str
    """`l`, `r`, or empty for both."""
    is_volume: bool


def parse_name(header: str) -> Name:
    """`Entorhinal_Cortex_L`, `left entorhinal SUVR` and `entorhinal.lh` are all the same."""
    words = re.findall(r"[^\W_]+", name_key(header))
    side = next((_SIDES[word] for word in words if word in _SIDES), "")
    region = column_key("".join(w for w in words if w not in {*_SIDES, *_VOLUME, *_FILLER}))
    return Name(region.replace("heschl", "herschl"), side, not _VOLUME.isdisjoint(words))
