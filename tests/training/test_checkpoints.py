import zipfile

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch

from qp_tangle import load_model
from qp_tangle.training.recipes import RECIPES


class AttributeDict(dict):
    pass


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_lightning_checkpoint_imports_without_running_its_code(cli, tmp_path):
    torch.manual_seed(0)
    unet = smp.Unet("resnet50", encoder_weights=None)
    pixels = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    normalised = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    image = torch.tensor(normalised, dtype=torch.float32).permute(2, 0, 1)[None]
    with torch.no_grad():
        for _ in range(30):  # settles the batch statistics, as training would
            unet(image)
        expected = unet.eval()(image).sigmoid()[0].numpy()
    state = {f"model.{name}": tensor for name, tensor in unet.state_dict().items()}
    extras = {
        "hyper_parameters": {
            "trap": Trap(tmp_path / "sprung"),
            "loss": smp.losses.TverskyLoss("binary"),
        }
    }
    torch.save(
        {
            "state_dict": state,
            "epoch": 3,
            "options": AttributeDict(alpha=np.float64(0.3)),
            **extras,
        },
        checkpoint := tmp_path / "a.ckpt",
    )

    code, text = cli("models", "import", checkpoint, "--out", tmp_path / "a.onnx")
    assert code == 0, text
    assert not (tmp_path / "sprung").exists()
    model = load_model(tmp_path / "a.onnx", "cpu")
    assert (model.card.architecture, model.card.mpp) == (RECIPES["paper"].architecture, 0.11)
    assert np.abs(model.session.run(pixels) - expected).max() < 1e-3


def small_unet():
    unet = smp.Unet("resnet18", encoder_weights=None)
    return {f"model.{name}": tensor for name, tensor in unet.state_dict().items()}


def cut_short(path):
    torch.save({"state_dict": {"model.a": torch.ones(1000)}}, path)
    path.write_bytes(path.read_bytes()[:-500])


def diverged(path):
    torch.save(small_unet() | {"model.segmentation_head.0.bias": torch.tensor([np.nan])}, path)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b""), "is not a checkpoint"),
        (lambda path: path.write_text("<html>Log in</html>"), "is not a checkpoint"),
        (cut_short, "is cut short"),
        (lambda path: torch.save({"state_dict": [1]}, path), "is not a checkpoint"),
        (lambda path: torch.save({"model.fc.weight": torch.ones(1)}, path), "one-class ResNet"),
        (diverged, "not numbers"),
    ],
)
def test_other_files_are_not_imported(cli, tmp_path, write, cause):
    write(path := tmp_path / "a.ckpt")
    code, text = cli("models", "import", path, "--out", tmp_path / "out/a.onnx")
    assert (code, "a.ckpt" in text, cause in text) == (2, True, True), text
    assert not list((tmp_path / "out").iterdir())


def test_files_beyond_the_limits_are_refused_under_a_memory_cap(tmp_path, assert_refused):
    for name, member, mebibytes in (("tensors", "a/data/0", 2049), ("pickle", "a/data.pkl", 17)):
        with zipfile.ZipFile(tmp_path / f"{name}.ckpt", "w") as archive:
            archive.writestr(member, b"")
            archive.getinfo(member).file_size = mebibytes * 2**20  # what it claims to unpack to
    wide = {"model.decoder.blocks.0.conv1.0.weight": torch.zeros(1).expand(10**6, 768, 3, 3)}
    torch.save({name: torch.zeros(1) for name in small_unet()} | wide, tmp_path / "wide.ckpt")
    with (tmp_path / "large.onnx").open("wb") as file:
        file.truncate(2**31 + 1)
    causes = {
        "tensors.ckpt": "limit of 2 GiB",
        "pickle.ckpt": "limit of 16 MiB",
        "wide.ckpt": "limit of 1024 channels",
        "large.onnx": "limit of 2 GiB",
    }
    assert_refused(
        "from qp_tangle.cli.main import run\n"
        "from qp_tangle.training.foreign import lightning, yolo",
        {f"run(['models', 'import', {n!r}, '--out', 'a.onnx'])": c for n, c in causes.items()},
        room_mb=500,
    )
