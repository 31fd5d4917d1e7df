"""A task's form, from which come both its Slicer XML and the reading of its arguments."""

import argparse
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar, get_args, get_origin
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pydantic import ValidationError

from qp_tangle import __version__
from qp_tangle.errors import InputError, describe_invalid
from qp_tangle.settings import Options

T = TypeVar("T", bound=Options)

ADVANCED, CONNECTION = "Advanced", "Connection"
"""Sections that start folded."""


@dataclass(frozen=True)
class Input:
    tag: str
    name: str
    label: str
    about: str
    default: str | None = None
    choices: Sequence[str] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)
    flag: str = ""
    """Where it is not the name."""
    is_output: bool = False
    more: Callable[[], str] | None = None
    """Further help, which is too slow to find out for every run of a task."""

    @property
    def is_positional(self) -> bool:
        return self.tag in ("image", "directory")


@dataclass(frozen=True)
class Form:
    title: str
    description: str
    sections: Mapping[str, Sequence[Input]]

    @property
    def inputs(self) -> list[Input]:
        return [item for section in self.sections.values() for item in section]

    def xml(self) -> str:
        root = _fill(
            Element("executable"),
            category="qp-tangle",
            title=self.title,
            description=self.description,
            version=__version__,
            license="Apache-2.0",
        )
        for label, inputs in self.sections.items():
            folded = {"advanced": "true"} if label in (ADVANCED, CONNECTION) else {}
            group = _fill(SubElement(root, "parameters", folded), label=label, description=label)
            for item in inputs:
                _describe(SubElement(group, item.tag, dict(item.attributes)), item)
        indent(root)
        return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "us-ascii").decode()

    def parse(self, task: str, arguments: Sequence[str]) -> argparse.Namespace:
        parser = argparse.ArgumentParser(f"qp-tangle-tasks {task}", description=self.description)
        flags = set()
        for item in self.inputs:
            about = item.about.replace("%", "%%")
            if item.is_positional:
                parser.add_argument(item.name, help=about)
            else:
                flags.add(flag := f"--{item.flag or item.name}")
                parser.add_argument(flag, default=item.default or "", help=about)
        # argparse would take a value that starts with a minus, as regions can, for an option.
        words = iter(arguments)
        return parser.parse_args([f"{w}={next(words, '')}" if w in flags else w for w in words])

    def in_own_words(self, message: str) -> str:
        """Messages name command-line options, and here people see a form."""
        labels = {}
        for title, section in self.sections.items():
            for item in section:
                label = f"{ADVANCED} > {item.label}" if title == ADVANCED else item.label
                labels[f"--{item.name.replace('_', '-')}"] = label
        if "--regions" in labels:  # drawn ones have no names, and are rarely what is meant
            labels["--regions"] = labels["--annotations"]
        for option in sorted(labels, key=len, reverse=True):
            message = message.replace(option, labels[option])
        return message


def inputs_of(options: type[Options], names: Collection[str]) -> list[Input]:
    """Inputs for some fields of a class of settings, in the order of `names`."""
    inputs = []
    for name in names:
        info = options.model_fields[name]
        label = info.title or name.replace("_", " ").capitalize()
        about, default, kinds = info.description or "", info.default, get_args(info.annotation)
        if get_origin(info.annotation) is Literal:
            inputs.append(Input("string-enumeration", name, label, about, default, kinds))
        elif get_origin(info.annotation) is tuple and float in kinds:
            inputs.append(Input("double-vector", name, label, about, ",".join(map(str, default))))
        elif {str, Path} & {info.annotation, *kinds}:
            inputs.append(Input("string", name, label, about, default or ""))
        elif default is None:  # Slicer has no empty number
            inputs.append(Input("string", name, label, f"{about} May be left empty.", ""))
        else:
            inputs.append(Input("double", name, label, about, str(default)))
    return inputs


def settings_from(options: type[T], arguments: argparse.Namespace) -> T:
    given: dict[str, object] = {}
    for name, info in options.model_fields.items():
        text = getattr(arguments, name, "").strip()
        if get_origin(info.annotation) is tuple and text:
            given[name] = [word.strip() for word in text.strip("[]").split(",") if word.strip()]
        elif text and (info.default is not None or text.strip("0.")):
            given[name] = text
    try:
        return options(**given).without_defaults()  # a form sends every value
    except ValidationError as error:
        raise InputError(describe_invalid(error)) from None


def _describe(element: Element, item: Input) -> None:
    about = f"{item.about} {item.more()}" if item.more else item.about
    _fill(element, name=item.name, label=item.label, description=about)
    _fill(element, channel="output" if item.is_output else "input")
    _fill(element, **{"index": "0"} if item.is_positional else {"longflag": item.flag or item.name})
    if item.default is not None:
        _fill(element, default=item.default)
    for choice in item.choices:
        _fill(element, element=choice)


def _fill(parent: Element, **children: str) -> Element:
    for tag, text in children.items():
        SubElement(parent, tag).text = text
    return parent
