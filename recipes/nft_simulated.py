"""Make `nft-simulated`: python -m recipes.nft_simulated AMYLOID_DATA WORK OUT.onnx

Simulated lesions are painted on simulated tissue and on real tangle-free fields. The real fields
also appear unpainted, since their nuclei, plaques and edges are what the model must leave alone.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from qp_tangle.cli.console import showing_progress
from qp_tangle.geometry.shapes import rasterize
from qp_tangle.geometry.tracing import trace_mask
from qp_tangle.parallel import ordered_map
from qp_tangle.settings import LabelSettings
from qp_tangle.simulation.canvas import turned
from qp_tangle.simulation.fields import Field, Look, simulate_field
from qp_tangle.tables import write_table
from qp_tangle.training.job import train
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.options import TrainSettings
from recipes.amyloid import read_rows

SEED, MPP, SIDE_PX, SIMULATED_FIELDS = 2027, 0.5, 1024, 400
CLICK_ERROR_UM = 1.2
CREDIT = (
    "Backgrounds and negatives are amyloid fields of Wong et al. (doi:10.17605/OSF.IO/FCPMW); "
    "no licence text was seen for those images. All tangles and their clicks are simulated."
)
NOTES = (
    "Simulated scores show that the code works, and nothing about accuracy on real slides.",
    "On seven real tau images, judged by a model's eye, it made no find on a bare nucleus, on "
    "threads alone or on an edge. The simulator was revised with these images in view.",
    "In 48 PSP fields it outlined the one tangle that their source had boxed, three other solid "
    "brown bodies, and the body of one tufted astrocyte.",
    "In a field of dense threads it found three stained neurons and missed about as many, and its "
    "outlines ran well into the threads. Without a counterstain it found nothing.",
)


def with_edge(field: Field, look: Look, rng: np.random.Generator) -> Field:
    """Cut the tissue off with glass, sometimes with a stained rim."""
    ys, xs = np.mgrid[:SIDE_PX, :SIDE_PX]
    border = rng.uniform(100, 400) + 30 * np.sin(ys / rng.uniform(60, 300))
    rim = np.exp(-np.abs(xs - border) / rng.uniform(2, 8)) * rng.choice([0, 1, 2.5])
    pixels = (field.pixels * 10 ** (-0.5 * rim[..., None] * look.stains[1])).astype(np.uint8)
    pixels[xs < border] = look.glass
    return _covered(field, pixels, xs < border)


def with_bars(field: Field, rng: np.random.Generator) -> Field:
    """Flat grey or black strips and wedges: gaps between frames, coverslips, borders."""
    pixels, cover = field.pixels.copy(), np.zeros(field.pixels.shape[:2], bool)
    for _ in range(rng.integers(5, 14)):
        length, widths = rng.uniform(30, 400), rng.uniform([0, 4], [60, 70])
        bar = [(-length, 0), (length, 0), (length, widths[0]), (-length, widths[1])]
        placed = turned(np.array(bar), rng.uniform(0, 7)) + rng.uniform(0, len(pixels), 2)
        shape, grey = shapely.Polygon(placed), rng.choice([0, 255, 255, *rng.uniform(60, 150, 5)])
        mask = rasterize(shape if grey == 255 else shape - _surroundings(field), *cover.shape[::-1])
        pixels[mask] = grey
        cover |= mask
    return _covered(field, pixels, cover)


def _surroundings(field: Field) -> shapely.Geometry:
    """Grey is partly DAB to the deconvolution, so a click's mask would run into a bar this near."""
    return shapely.union_all(
        shapely.buffer(shapely.envelope(field.tangles), 15 / MPP, join_style="mitre")
    )


def _covered(field: Field, pixels: np.ndarray, cover: np.ndarray) -> Field:
    """A tangle is clicked on what shows of it, if that is a good part."""
    hidden = shapely.union_all(trace_mask(cover))
    visible = [(tangle, tangle - hidden) for tangle in field.tangles]
    return Field(pixels, [part for whole, part in visible if part.area > 0.4 * whole.area])


def make_field(index: int, real: Path | None) -> Field:
    rng = np.random.default_rng([SEED, index])
    look = Look.random(rng)
    if real is None:
        field = simulate_field(SIDE_PX, MPP, look, rng, tangles_per_mm2=60)
        field = with_edge(field, look, rng) if rng.random() < 0.15 else field
    elif rng.random() < 0.4:
        field = Field(np.asarray(Image.open(real)), [])
    else:
        pixels = np.asarray(Image.open(real))
        side = min(SIDE_PX, *pixels.shape[:2])
        sparse = replace(look, thread_load=look.thread_load**2)
        field = simulate_field(side, MPP, sparse, rng, 60, background=pixels[:side, :side])
    return with_bars(field, rng) if rng.random() < 0.35 else field


def write_fields(amyloid: Path, work: Path) -> None:
    rows = [
        {
            "case": f"simulated {index}",
            "split": {0: "validation", 1: "test"}.get(index % 16, "train"),
        }
        for index in range(SIMULATED_FIELDS)
    ]
    tiles = read_rows(amyloid / "tiles.csv")
    held_out = sorted({tile["slide"] for tile in tiles if tile["fold"] == "3"})
    for tile in tiles:
        split = "train"
        if tile["slide"] in held_out:
            split = "validation" if held_out.index(tile["slide"]) % 2 else "test"
        rows.append({"case": tile["slide"], "split": split, "real": tile["image"]})

    def write(index: int) -> None:
        row, rng = rows[index], np.random.default_rng([SEED, index, 1])
        field = make_field(index, amyloid / "images" / row["real"] if "real" in row else None)
        row["image"] = f"field-{index}.jpg"
        Image.fromarray(field.pixels).save(
            work / "fields" / row["image"], quality=int(rng.integers(60, 96))
        )
        clicks = shapely.get_coordinates(shapely.centroid(field.tangles))
        clicks += rng.normal(0, CLICK_ERROR_UM / MPP, clicks.shape)
        points = [{"x": x, "y": y, "class": "NFT"} for x, y in clicks.tolist()]
        write_table(work / "clicks" / f"field-{index}.csv", ["x", "y", "class"], points)

    (work / "fields").mkdir(parents=True, exist_ok=True)
    list(ordered_map(write, range(len(rows))))
    write_table(work / "cases.csv", ["image", "case", "split"], rows)


def main(amyloid: Path, work: Path, out: Path) -> None:
    if not (work / "cases.csv").exists():
        write_fields(amyloid, work)
    labels = LabelSettings(mpp=MPP, cases=work / "cases.csv")
    settings = TrainSettings(
        seed=SEED,
        stain="Tau with DAB and haematoxylin (simulated)",
        credit=CREDIT,
        simulated=True,
        work=work / "training",
    )
    with showing_progress() as progress:
        card = train(
            work / "fields", work / "clicks", out, settings, reading=labels, progress=progress
        )
    rewrite_card(out, card.model_copy(update={"notes": NOTES, "seen_images": ()}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
