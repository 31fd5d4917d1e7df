"""What the words of a class or a name say that a shape is."""

import re
from enum import Enum, auto
from functools import lru_cache

from PIL import ImageColor

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.names import name_key


class Meaning(Enum):
    EXCLUSION = auto()
    REGION = auto()
    """An area that was drawn to be searched, such as an ROI."""
    ANATOMY = auto()
    LESION = auto()


_DEFECT = (
    r"(?:art[ei]fact(?:s|ual)?|fold(?:s|ed|ing)?|tears?|torn|bubbles?|pen marks?|blur(?:red|ry)?"
    r"|out of focus)"
)
_LEAVE_OUT = r"(?:exclu(?:de[ds]?|sions?)|ignored?|do not (?:analy[sz]e|count|use))"
_DEFECTS = rf"{_DEFECT}(?: (?:and |or )?{_DEFECT})*"
_EXCLUSION = re.compile(rf"\b(?:{_DEFECT}|{_LEAVE_OUT})\b")
_DENIAL = re.compile(rf"\b(?:(?:no|non|not) (?:{_DEFECTS}|{_LEAVE_OUT})|{_DEFECTS} free)\b")
_ASIDE = re.compile(rf"\([^()]*{_DEFECT}[^()]* (?:excluded|ignored|removed)\)", re.I)
_QUALIFIER = re.compile(
    r" (?:in|within|on|with|without|w o|near|next to|beside|around|away from|free of|free from"
    r"|minus|except|excluding|excl|avoiding) .*"
)
"""`Cortex without folds` is cortex, and `Fold in cortex` is a fold."""
_WORDS = {
    Meaning.REGION: "region roi",
    Meaning.ANATOMY: """grey gray white matter gm wm cortex cortical neocortex ctx layer lamina lobe
        gyrus sulcus frontal prefrontal premotor motor temporal parietal occipital cingulate insula
        entorhinal transentorhinal hippocampus hippocampal subiculum ca dentate dg amygdala thalamus
        subthalamic stn putamen caudate striatum pallidus pallidum gp ganglia cerebellum midbrain
        nigra pons medulla brainstem coeruleus meninges leptomeninges tissue section""",
    Meaning.LESION: """tangle pretangle nft inft prenft plaque cored diffuse neuritic caa deposit
        body bodies cb astrocyte ta thread fragment tf lesion inclusion dab ambiguous rejected
        candidate""",
}
_MEANING_OF_WORD = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_MAX_LETTERS = 200


@lru_cache(2**12)
def meaning_of(text: str) -> Meaning | None:
    """The last word that is known decides: `Cortical plaque` is a lesion, `Tau ROI` a region."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _ASIDE.sub("", text[:_MAX_LETTERS]))
    words = " ".join(re.findall(r"[^\W\d_]+", name_key(spaced)))
    words = _DENIAL.sub("", _QUALIFIER.sub("", words))
    if _EXCLUSION.search(words):
        return Meaning.EXCLUSION
    for word in reversed(words.split()):
        if meaning := _MEANING_OF_WORD.get(word) or _MEANING_OF_WORD.get(word.removesuffix("s")):
            return meaning
    return None


def meaning_of_shape(item: Annotation) -> Meaning | None:
    """Its class decides, or without one its name. Either can make it an exclusion."""
    by_name = meaning_of(item.name)
    return by_name if by_name is Meaning.EXCLUSION or not item.label else meaning_of(item.label)


def is_color_name(text: str) -> bool:
    """Grey and white are left out, since in a brain they are anatomy."""
    return name_key(text).replace(" ", "") in ImageColor.colormap and not meaning_of(text)
