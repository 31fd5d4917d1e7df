import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from statsmodels.stats.inter_rater import cohens_kappa

from qp_tangle import Annotation, load_model, write_annotations
from qp_tangle.evaluation.agreement import cohen_interval, fleiss_interval, fleiss_kappa
from qp_tangle.evaluation.raters import agreement_from_boxes
from qp_tangle.slides.discovery import fingerprint


def test_cohens_interval_is_that_of_statsmodels():
    counts = np.array([[40, 9, 2], [3, 25, 8], [1, 4, 12]])
    reference = cohens_kappa(counts)
    expected = reference.kappa_low, reference.kappa_upp
    assert cohen_interval(counts) == pytest.approx(expected, abs=1e-4)


def test_fleiss_interval_is_that_of_a_bootstrap():
    rng = np.random.default_rng(0)
    yes = rng.binomial(5, rng.choice([0.1, 0.8], 400))
    votes = np.column_stack([yes, 5 - yes])
    kappas = [fleiss_kappa(votes[rng.integers(0, 400, 400)]) for _ in range(1000)]
    assert fleiss_interval(votes) == pytest.approx(np.percentile(kappas, [2.5, 97.5]), abs=0.01)


def test_raters_warn_of_a_models_training_images(write_slide, tmp_path):
    slide, model = write_slide(np.full((200, 200, 3), 225, np.uint8)), load_model("stain")
    seen = replace(model, card=model.card.model_copy(update={"seen_images": [fingerprint(slide)]}))
    folders, out = [tmp_path / "ann", tmp_path / "bo"], tmp_path / "out"
    for folder in folders:
        write_annotations(folder / "slide.geojson", [Annotation(shapely.box(9, 9, 40, 40), "NFT")])
    agreement_from_boxes([slide], folders, out, model=seen)
    (warning,) = json.loads((out / "agreement.json").read_bytes())["warnings"]
    assert "used to train" in warning
    assert warning in (out / "report.html").read_text("utf-8")
