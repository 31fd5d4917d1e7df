"""Against the tangle paper's recipe: python -m benchmarks.whole_slide WORK [cuda]

The simulated slide takes about 2 GB of disk, and is kept for the next run.
"""

import math
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch

from benchmarks.measure import measure, measure_analysis
from benchmarks.simulated_accuracy import describe, object_counts
from qp_tangle import Annotation, read_annotations, write_annotations
from qp_tangle.simulation.fields import Look
from qp_tangle.simulation.slides import simulate_slide

SIZE_PX, MPP, TILE_PX, SEED = (160_000, 220_000), 0.11, 1024, 31
CLICKS = 2000


def baseline_seconds(device: str) -> float:
    """The ResNet-50 U-Net in fp32 torch on every tile, from a sample, without its reading."""
    batch, repeats = (8, 20) if device == "cuda" else (1, 8)
    network = smp.Unet("resnet50", encoder_weights=None).to(device).eval()
    tiles, seconds = torch.rand(batch, 3, TILE_PX, TILE_PX), []
    with torch.inference_mode():
        for _ in range(1 + repeats):
            start = time.perf_counter()
            (network(tiles.to(device)) > 0).cpu()
            seconds.append(time.perf_counter() - start)
    return (
        float(np.median(seconds[1:])) / batch * math.prod(-(-side // TILE_PX) for side in SIZE_PX)
    )


def main(work: Path, device: str) -> None:
    slide, truth = work / "paper-size.tif", work / "paper-size.geojson"
    if not truth.exists():
        look = replace(Look.random(np.random.default_rng(SEED)), thread_load=0.8)
        write_annotations(
            truth, simulate_slide(slide, SIZE_PX, MPP, SEED, look, distinct_fields=48).tangles
        )
    ours = measure_analysis(slide, "nft-simulated", work / "whole-slide", "--device", device)
    baseline, tangles = baseline_seconds(device), read_annotations(truth)
    found = read_annotations(work / "whole-slide" / slide.name / "objects.geojson")
    print(f"qp-tangle: {ours}; {describe(object_counts(found, tangles, MPP))}")
    print(f"The paper's recipe: {baseline:.0f} s; {baseline / ours.seconds:.0f}x", flush=True)

    clicks = [
        Annotation(item.geometry.centroid) for item in tangles[:: len(tangles) // CLICKS][:CLICKS]
    ]
    write_annotations(points := work / "clicks.geojson", clicks)
    masks = "masks", slide, "--points", points, "--out", work / "masks.geojson"
    print(f"Masks of {CLICKS} clicks: {measure(sys.executable, '-m', 'qp_tangle', *masks)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "cpu")
