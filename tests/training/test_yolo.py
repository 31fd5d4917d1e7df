"""With a stand-in for a YOLOv8 export: the same inputs, outputs and metadata, and no training."""

import numpy as np
import onnx
import pytest
import torch

from qp_tangle import Settings, analyze

SIDE, STRIDE = 384, 8


class StandIn(torch.nn.Module):
    """Each cell that is dark in red or in blue proposes a box on the dark pixels near it."""

    def forward(self, image):
        dark = (image[:, ::2] < 0.3).float()
        either, position = dark.amax(1, keepdim=True), torch.arange(SIDE) + 0.5
        layers = torch.cat([either * position, either * position[:, None], either], 1)
        sums = torch.nn.functional.avg_pool2d(layers, STRIDE)
        sums = torch.nn.functional.avg_pool2d(sums, 7, 1, 3)
        center = sums[:, :2] / sums[:, 2:].clamp(min=1e-6)
        scores = torch.nn.functional.avg_pool2d(dark, STRIDE) * 0.9
        return torch.cat([center, center * 0 + 24, scores], 1).flatten(2)


@pytest.fixture(scope="module")
def model():
    example = (torch.zeros(1, 3, SIDE, SIDE),)
    return torch.onnx.export(StandIn().eval(), example, verbose=False).model_proto


@pytest.fixture
def export(model, tmp_path):
    def write(**metadata):
        path = tmp_path / "best.onnx"
        onnx.helper.set_model_props(model, {"names": "{0: 'Pre-NFT', 1: 'iNFT'}"} | metadata)
        onnx.save(model, path)
        return path

    return write


def test_an_import_finds_each_object_once_wherever_the_seams_fall(
    cli, export, write_slide, tmp_path
):
    model = tmp_path / "tangles.onnx"
    assert cli("models", "import", export(), "--out", model, "--mpp", 1)[0] == 0
    pixels, spots = np.full((600, 700, 3), 220, np.uint8), [(256, 256), (100, 252), (515, 90)]
    for x, y in spots:
        pixels[y - 10 : y + 10, x - 10 : x + 10, 2] = 20
    pixels[500:520, 600:620, 0] = 20
    batch = analyze(
        [write_slide(pixels)], model, tmp_path / "out", settings=Settings(tissue="none")
    )
    found = {(o.label, *o.geometry.centroid.coords[0]) for o in batch.results[0].objects()}
    assert found == {("Pre-NFT", 610, 510), *(("iNFT", *spot) for spot in spots)}
    assert batch.results[0].summary.counts == {"Pre-NFT": 1, "iNFT": 3}


def test_other_files_are_refused(cli, export, tmp_path):
    def refusal(path, *options):
        code, text = cli("models", "import", path, "--out", tmp_path / "a.onnx", *options)
        assert (code, (tmp_path / "a.onnx").exists()) == (2, False)
        return text

    assert "finds 2 classes, and 1 are named" in refusal(export(), "--label", "NFT")
    assert "not a YOLOv8 detector" in refusal(export(task="segment"))
    assert "have one name" in refusal(export(names="{0: 'A', 1: 'A'}"))
    assert "not a YOLOv8 detector" in refusal(export(names="[" * 10**6))
    onnx.save(onnx.load(path := export()), path, save_as_external_data=True, size_threshold=0)
    assert "weights in another file" in refusal(path)
    path.write_bytes(export().read_bytes()[:-300])
    assert "cut short" in refusal(path)
    path.write_text("not a model")
    assert "not an ONNX model" in refusal(path)
