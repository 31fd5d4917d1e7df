"""The page that goes with a trained model: its curves, its split and its card."""

from pathlib import Path

from qp_tangle.reports.charts import chart
from qp_tangle.reports.page import write_page
from qp_tangle.training.cards import Trained
from qp_tangle.training.networks.fit import best_epoch


def write_training_report(path: Path, trained: Trained) -> None:
    history = trained.history
    validated = {epoch.step: epoch.validation for epoch in history if epoch.validation}
    scores = {
        "Objects": [(step, result.object_f1) for step, result in validated.items()],
        "Pixels": [(step, result.pixel_f1) for step, result in validated.items()],
    }
    losses = {"Loss": [(epoch.step, epoch.loss) for epoch in history]}
    write_page(
        path,
        "training.html",
        card=trained.card,
        recipe=trained.recipe,
        best=best_epoch(history),
        loss=chart(losses, "Step", "Training loss", joined=True),
        scores=validated and chart(scores, "Step", "Validation F1", joined=True),
        cases={
            part: sorted({slide.case.name for slide in slides})
            for part, slides in vars(trained.split).items()
        },
    )
