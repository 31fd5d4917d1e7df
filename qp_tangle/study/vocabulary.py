"""What the names of stains and brain regions mean for the choice of models."""

import re

from qp_tangle.models.brain_regions import CORTEX, region_group
from qp_tangle.names import name_key

TAU, AMYLOID, OTHER = "tau", "amyloid", "other"
_ANTIBODIES = {
    TAU: r"at-?(?:8|100|180|270)|phf(?:-?(?:1|6|13))?|cp-?13|mc-?1|alz-?50|tg-?3|ht-?7|rd-?[34]"
    r"|12e8|gt-?38|p[st]-?(?:181|202|205|217|231|262|396|404|422)|(?:p|phospho|[34]r)?-?tau-?\d*",
    AMYLOID: r"4g8|6e10|nab-?228|6f-?3d|10d5|82e1|12f4|3d6|(?:a-?(?:beta|β|ß|ss)|ab)-?(?:4[023])?"
    r"|(?:(?:beta|β|b)-?)?amyloid(?:-?(?:beta|β|b))?",
}
"""A hyphen stands for any mark between two parts of a name."""
_PATTERNS = {target: names.replace("-", "[-_ /]") for target, names in _ANTIBODIES.items()}
ANTIBODY = "|".join(_PATTERNS.values())
"""A regular expression for the names of all of them."""
_NOT_IMMUNOSTAIN = re.compile(r"precursor|serum|congo|thioflavin|silver|gallyas|bielschowsky")
_MORE_NEOCORTEX = re.compile(
    r"(?:left |right )?(?:mf|smt|smtg|sfg|ifg|itg|ip|dlpfc|ofc|mid-?frontal|orbitofrontal"
    r"|dorsolateral prefrontal|angular|supramarginal|calcarine|striate|precuneus|isocortex"
    r"|(?:ba|brodmann area) ?(?:[1-9]|1[0789]|2[0-2]|3[79]|4[0-7]))(?: cortex| gyrus)?"
)
_MEDIAL_TEMPORAL = re.compile(r"medial\W*temporal")


def stain_target(stain: str) -> str:
    """`TAU`, `AMYLOID`, or `OTHER`, which a double stain is too: no model tells its two apart."""
    name = re.sub(r"[\u2010-\u2013]", "-", name_key(stain))
    found = [
        target
        for target, pattern in _PATTERNS.items()
        if re.search(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", name)
    ]
    return found[0] if len(found) == 1 and not _NOT_IMMUNOSTAIN.search(name) else OTHER


def is_neocortex(region: str) -> bool:
    """The hippocampus, the entorhinal and cerebellar cortex and the deep nuclei are not."""
    name = name_key(region.replace("_", " "))
    if _MEDIAL_TEMPORAL.search(name):
        return False
    return region_group(name) == CORTEX or bool(_MORE_NEOCORTEX.fullmatch(name))
