"""The task's Slicer XML. Its settings come from the class that the command line uses."""

from collections.abc import Sequence
from typing import Literal, get_args, get_origin
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pydantic.fields import FieldInfo

from qp_tangle import __version__
from qp_tangle.models.names import bundled_files
from qp_tangle.settings import Settings

TASK = "FindLesions"
WHOLE_SLIDE = "-1,-1,-1,-1"
NO_MODEL = "Choose a model"


def task_xml() -> str:
    root = Element("executable")
    _fill(
        root,
        category="qp-tangle",
        title="Find lesions",
        description="Outline and count tangles or stained objects, on a slide or in regions.",
        version=__version__,
        license="Apache-2.0",
    )
    main = _fill(
        SubElement(root, "parameters"), label="Slide and model", description="What to analyse"
    )
    _parameter(main, "image", "slide", "Slide", "The slide to analyse.", channel="input", index="0")
    models = [NO_MODEL, "stain", *bundled_files()]
    about = "stain finds all DAB. A model named simulated has not learned from real lesions."
    _choices(
        _parameter(main, "string-enumeration", "model", "Model", about, default=NO_MODEL), models
    )
    about = "Draw regions to report each apart, or leave this for all the tissue."
    region = _parameter(main, "region", "regions", "Regions", about, default=WHOLE_SLIDE)
    region.set("shapes", "default,rectangle,polygon,multipolygon")

    outputs = _fill(SubElement(root, "parameters"), label="Results", description="Files to write")
    # The server ingests an output by the ending of its parameter's name.
    for index, (name, label, about, suffix) in enumerate(
        [
            ("objectsAnnotationFile", "Annotation", "The outlines, shown on the slide.", ".anot"),
            (
                "burdenItemMetadata",
                "Burden",
                "Counts and densities, added to the slide's metadata.",
                ".json",
            ),
        ],
        1,
    ):
        output = _parameter(outputs, "file", name, label, about, channel="output", index=str(index))
        output.attrib |= {"fileExtensions": suffix, "reference": "slide"}

    advanced = _fill(
        SubElement(root, "parameters", advanced="true"), label="Advanced", description="Settings"
    )
    for name, field in Settings.model_fields.items():
        _setting(advanced, name, field)
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "us-ascii").decode()


def _setting(group: Element, name: str, field: FieldInfo) -> None:
    label, about = field.title or name, field.description or ""
    if get_origin(field.annotation) is Literal:
        element = _parameter(group, "string-enumeration", name, label, about, default=field.default)
        _choices(element, get_args(field.annotation))
    elif get_origin(field.annotation) is tuple:
        _parameter(
            group, "double-vector", name, label, about, default=",".join(map(str, field.default))
        )
    else:  # Slicer has no empty number
        _parameter(group, "double", name, label, f"{about} 0 leaves it unset.", default="0")


def _parameter(group: Element, tag: str, name: str, label: str, about: str, **rest: str) -> Element:
    flag = {} if "index" in rest else {"longflag": name}
    return _fill(SubElement(group, tag), name=name, label=label, description=about, **flag, **rest)


def _choices(parameter: Element, values: Sequence[str]) -> None:
    for value in values:
        SubElement(parameter, "element").text = value


def _fill(parent: Element, **children: str) -> Element:
    for tag, text in children.items():
        SubElement(parent, tag).text = text
    return parent
