import numpy as np
import pytest

import qp_tangle
from qp_tangle import Settings


@pytest.fixture
def slide(write_slide):
    pixels = np.random.default_rng(0).integers(205, 220, (200, 200, 3), np.uint8)
    pixels[20:40, 20:40] = (120, 70, 40)
    return lambda name, mpp: write_slide(pixels, mpp, f"in/{name}.tif")


def sizes(batch):
    return {r.summary.slide.name: r.summary.slide.mpp for r in batch.results}


def test_following_the_advice_spoils_no_other_slide(slide, tmp_path):
    def analyze(**given):
        return qp_tangle.analyze(folder, "stain", tmp_path / "out", settings=Settings(**given))

    folder = slide("good", 0.5).parent
    slide("bare", None)
    assert "--mpp 0.25" in analyze().failures["bare.tif"]
    filled = analyze(mpp=0.25)
    assert (filled.analysed, sizes(filled)) == (["bare.tif"], {"bare.tif": 0.25, "good.tif": 0.5})
    assert not analyze(mpp=0.25).analysed
    assert analyze(mpp=0.3).analysed == ["bare.tif"]

    table = filled.table.read_bytes()
    assert list(analyze().failures) == ["bare.tif"]  # with --mpp forgotten, its result stays
    assert filled.table.read_bytes() == table
    assert 'href="bare.tif/bare.tif.stain.' in filled.index.read_text("utf-8")

    assert sizes(analyze(force_mpp=1)) == {"bare.tif": 1, "good.tif": 1}


@pytest.mark.parametrize(
    "command",
    [
        "analyze {slide} --model stain --out out",
        "evaluate {slide} --labels clicks.csv --model stain --out out",
        "masks {slide} --points clicks.csv --out out.geojson",
        "measure {slide} --objects clicks.csv --out out.geojson",
        "candidates {slide} --out out.geojson",
        "convert clicks.csv out.geojson --slide {slide}",
    ],
)
def test_a_size_that_no_slide_needs_and_one_contradicts(cli, slide, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clicks.csv").write_text("x,y,class\n30,30,NFT\n")
    words = command.format(slide=slide("good", 0.5)).split()
    code, text = cli(*words, "--mpp", 0.25)
    assert (code, "--force-mpp" in text, list(tmp_path.glob("out*"))) == (2, True, [])
    assert cli(*words, "--force-mpp", 0.25)[0] == 0


def test_a_size_that_agrees_is_no_fault(slide, tmp_path):
    batch = qp_tangle.analyze(
        slide("a", 0.499), "stain", tmp_path / "o", settings=Settings(mpp=0.5)
    )
    assert sizes(batch) == {"a.tif": 0.499}
