"""The page that goes with a trained model: its curves, its split and its card."""

from pathlib import Path

from qp_tangle.reports.charts import chart
from qp_tangle.reports.page import write_page
from qp_tangle.training.fit import best_epoch
from qp_tangle.training.segmenter import Trained


def write_training_report(path: Path, trained: Trained) -> None:
    history = trained.history
    scores = {
        "Objects": [(epoch.step, epoch.validation.object_f1) for epoch in history],
        "Pixels": [(epoch.step, epoch.validation.pixel_f1) for epoch in history],
    }
    losses = {"Loss": [(epoch.step, epoch.loss) for epoch in history]}
    write_page(
        path,
        "training.html",
        card=trained.card,
        recipe=trained.recipe,
        best=best_epoch(history),
        loss=chart(losses, "Step", "Training loss", joined=True),
        scores=chart(scores, "Step", "Validation F1", joined=True),
        cases={
            part: sorted({slide.case.name for slide in slides})
            for part, slides in vars(trained.split).items()
        },
    )
