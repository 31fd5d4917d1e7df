"""The container's entry point, which speaks slicer_cli_web's protocol."""

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from qp_tangle.errors import InputError, QpTangleError, describe_invalid
from qp_tangle.settings import Settings

from .spec import NO_MODEL, TASK, WHOLE_SLIDE, task_xml


def run(arguments: Sequence[str]) -> int:
    match list(arguments):
        case ["--list_cli"]:
            print(json.dumps({TASK: {"type": "python"}}))
        case [name, "--xml"] if name == TASK:
            print(task_xml())
        case [name, *rest] if name == TASK:
            try:
                _find_lesions(_parse(rest))
            except (QpTangleError, OSError) as error:
                print(f"Error: {_in_panel_words(str(error))}", file=sys.stderr)
                return 2
        case _:
            print(
                f"Usage: qp-tangle-tasks --list_cli | {TASK} --xml | {TASK} --help", file=sys.stderr
            )
            return 2
    return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"qp-tangle-tasks {TASK}")
    for name in ("slide", "annotation", "metadata"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--model", default=NO_MODEL)
    parser.add_argument("--regions", default=WHOLE_SLIDE)
    for name, field in Settings.model_fields.items():
        parser.add_argument(f"--{name}", help=field.description)
    # argparse would take a value that starts with a minus, as regions can, for an option.
    words = iter(arguments)
    takes_value = {"--model", "--regions", *(f"--{name}" for name in Settings.model_fields)}
    return parser.parse_args([f"{w}={next(words, '')}" if w in takes_value else w for w in words])


def _settings(arguments: argparse.Namespace) -> Settings:
    given = {}
    for name, field in Settings.model_fields.items():
        text = getattr(arguments, name)
        if text and text.strip("0.") != "":
            given[name] = text.strip("[]").split(",") if isinstance(field.default, tuple) else text
    try:
        return Settings(**given)
    except ValidationError as error:
        raise InputError(describe_invalid(error)) from None


def _find_lesions(arguments: argparse.Namespace) -> None:
    from qp_tangle.analysis.slide import analyze_slide
    from qp_tangle.archive.document import item_metadata, write_annotation
    from qp_tangle.archive.drawn import parse_regions
    from qp_tangle.files import write_json
    from qp_tangle.models.catalogue import load_model
    from qp_tangle.slides.slide import open_slide

    if arguments.model == NO_MODEL:
        raise InputError("No model was chosen. Pick one under Model.")
    settings, drawn = _settings(arguments), parse_regions(arguments.regions)
    model = load_model(arguments.model, settings.device)
    with (
        open_slide(arguments.slide, settings.mpp) as slide,
        tempfile.TemporaryDirectory() as scratch,
    ):
        result = analyze_slide(
            slide, model, Path(scratch, "result"), settings, drawn, _Tags(), report=False
        )
        write_annotation(arguments.annotation, result)
        write_json(arguments.metadata, item_metadata(result.summary))
    found = ", ".join(f"{count} {label}" for label, count in result.summary.counts.items())
    print(f"Found {found}, on the {model.device}.")


class _Tags:
    """Progress as the tags that the worker reads, once per percent: each one is a request."""

    def __init__(self) -> None:
        self._shown = ("", -1)

    def __call__(self, stage: str, fraction: float) -> None:
        if (state := (stage, int(100 * fraction))) != self._shown:
            self._shown = state
            print(f"<filter-comment>{stage}</filter-comment>")
            print(f"<filter-progress>{fraction:.2f}</filter-progress>", flush=True)


def _in_panel_words(message: str) -> str:
    """Messages name command-line options, and here people see a form."""
    for name, field in Settings.model_fields.items():
        message = message.replace(f"--{name}", f"Advanced > {field.title}")
    return message


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))
