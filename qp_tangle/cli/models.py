"""The models commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from qp_tangle.cli import console
from qp_tangle.cli.parameters import ModelName, PixelOptions, flat
from qp_tangle.training.options import TrainSettings

if TYPE_CHECKING:
    from qp_tangle.models.card import Card

app = App(name="models")

TrainOptions = Annotated[TrainSettings | None, flat("Training")]


@app.command(name="list")
def list_models() -> None:
    """List the bundled models."""
    from qp_tangle.methods.catalogue import bundled_names, load_model

    cards = [load_model(name, "cpu").card for name in bundled_names()]
    rows = [(card.name, ", ".join(card.classes), f"{card.mpp:g}", card.stain) for card in cards]
    console.show_table(rows, ("Name", "Finds", "µm/px", "Stain"))


@app.command
def show(model: ModelName, /, *, json: bool = False) -> None:
    """Show a model's card: what it finds, and what it was trained and tested on.

    Parameters
    ----------
    json
        Print the whole card as JSON.
    """
    from qp_tangle.methods.catalogue import load_model

    card = load_model(model, "cpu").card
    if json:
        console.out.print(card.model_dump_json(indent=2))
    else:
        show_card(card)


@app.command(name="import")
def import_model(
    checkpoint: Path,
    /,
    *,
    out: Path,
    mpp: Annotated[float, Parameter(validator=validators.Number(gte=0.05, lte=20))] = 0.11,
    label: tuple[str, ...] = (),
    stain: str = "AT8 with DAB",
) -> None:
    """Turn a tangle-tracer checkpoint or a YOLOv8 export into a model. No code in it is run.

    Parameters
    ----------
    checkpoint
        A Lightning .ckpt file that holds a ResNet U-Net, or a YOLOv8 detector as .onnx.
    out
        The model to write, an .onnx file.
    mpp
        The micrometres per pixel that it was trained at.
    label
        The class that it finds, repeated for each. Default: the file's own, or NFT.
    stain
        For the card: antibody and chromogen.
    """
    from qp_tangle.files import new_file
    from qp_tangle.training.job import check_new_model

    check_new_model(out)
    if checkpoint.suffix.lower() == ".onnx":
        from qp_tangle.training.foreign.yolo import import_yolo as convert
    else:
        from qp_tangle.training.foreign.lightning import import_checkpoint as convert
    with new_file(out) as draft:
        card = convert(checkpoint, draft, mpp, label, stain)
    show_card(card)
    console.out.print(f"Wrote {out}")


@app.command
def distill(
    model: str,
    slides: list[Path],
    /,
    *,
    out: Path,
    area_mm2: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=1e6))] = 40,
    size: PixelOptions = None,
    training: TrainOptions = None,
) -> None:
    """Train a fast model to imitate a slow one, on slides without labels.

    Parameters
    ----------
    model
        The model to imitate.
    slides
        Slides, or folders of them, like those that you will analyse.
    out
        The model to write, an .onnx file.
    area_mm2
        How much tissue the slow model labels, over all the slides.
    """
    from qp_tangle.training.job import check_new_model

    check_new_model(out)
    from qp_tangle.training.distill import distill

    training = training or TrainSettings()
    with console.showing_progress() as progress:
        card = distill(
            model, slides, out, training, area_mm2=area_mm2, size=size, progress=progress
        )
    conclude(card, out)


def conclude(card: "Card | None", out: Path) -> None:
    if card:
        show_card(card)
        console.out.print(f"Wrote {out}. Its report is {out.with_suffix('.html')}")


def show_card(card: "Card") -> None:
    from qp_tangle.methods.catalogue import method_of
    from qp_tangle.reports.page import format_number, score_name

    rows = [
        ("Name", card.name),
        *method_of(card).describe_card(),
        ("Resolution", f"{card.mpp:g} µm/px, on slides of {card.coarsest_mpp:g} or finer"),
        ("Stain", card.stain),
        ("Trained on", card.trained_on),
    ]
    for trial in card.tested_on:
        scores = (
            f"{score_name(name)} {format_number(value)}" for name, value in trial.scores.items()
        )
        rows += [("Tested on", trial.data), ("", ", ".join(scores))]
    rows += [("Caveat", caveat) for caveat in card.warnings]
    rows += [("Note", note) for note in card.notes]
    console.show_table(rows)
