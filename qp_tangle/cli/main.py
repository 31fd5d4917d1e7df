"""The list of commands, and the one place where errors become messages and exit codes."""

from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Group, Parameter
from pydantic import ValidationError

from qp_tangle import __version__
from qp_tangle.cli import (
    analysis,
    archive,
    cohort,
    labels,
    models,
    pet,
    qupath,
    scoring,
    sync,
    train,
)
from qp_tangle.cli.console import err, show_warnings
from qp_tangle.errors import QpTangleError, describe_invalid, describe_os_error
from qp_tangle.program import run_program


def _as_typed(default: object) -> str | None:
    if default is False or default in (None, (), ""):
        return None
    return " ".join(map(str, default)) if isinstance(default, tuple) else str(default)


app = App(
    name="qp-tangle",
    help="Find and measure tau and amyloid lesions in whole-slide images of brain.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=_as_typed),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
_train = App(name="train", help="Train a model on your own labels.")
_train.command(train.segmenter)
_train.command(train.detector)
_train.command(train.classifier)
_review = App(name="review", help="Check a model's finds in a viewer, and improve the labels.")
_review.command(scoring.review_export, name="export")
_review.command(scoring.review_import, name="import")
_models = App(name="models", help="List, inspect, import and distil models.")
_models.command(models.list_models, name="list")
_models.command(models.show)
_models.command(models.import_model, name="import")
_models.command(models.distill)
_COMMANDS: dict[str, list[Callable[..., object]]] = {
    "Analyse slides": [analysis.demo, analysis.analyze, analysis.info, _models],
    "QuPath and the archive": [qupath.app, archive.app, sync.app],
    "Prepare labels": [
        labels.convert,
        labels.masks,
        labels.candidates,
        labels.measure,
        labels.regions,
    ],
    "Train and test": [_train, scoring.evaluate, _review, scoring.raters],
    "Statistics": [cohort.app, pet.app],
}
for _title, _commands in _COMMANDS.items():
    _group = Group.create_ordered(_title)
    for _position, _command in enumerate(_commands):
        if isinstance(_command, App):
            _command.group, _command.sort_key = _group, _position
            app.command(_command)
        else:
            app.command(_command, group=_group, sort_key=_position)
app["--help"].group = app["--version"].group = Group.create_ordered("Options")


def run(arguments: Sequence[str]) -> int:
    """Returns 0 when all went well, 1 when some slides failed, and 2 for bad usage or input."""
    show_warnings()
    try:
        return app(list(arguments), exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        cause = error.__cause__
        message = describe_invalid(cause) if isinstance(cause, ValidationError) else str(error)
    except QpTangleError as error:
        message = str(error)
    except OSError as error:
        message = describe_os_error(error)
    except MemoryError:
        message = "This needs more memory than the machine has. Nothing was half written."
    except KeyboardInterrupt:
        err.print("Stopped. Finished results are kept.")
        return 130
    err.print(f"Error: {message}", style="red")
    return 2


def main() -> None:
    run_program(run)
