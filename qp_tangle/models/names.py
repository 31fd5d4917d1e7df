"""The bundled models' files, found without loading a runtime."""

from importlib import resources
from pathlib import Path


def bundled_files() -> dict[str, Path]:
    folder = Path(str(resources.files("qp_tangle.onnx_models")))
    return {path.stem: path for path in sorted(folder.glob("*.onnx"))}
