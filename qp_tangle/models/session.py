"""Running a network with ONNX Runtime: on the CPU, or on CUDA in half precision."""

import ctypes
import logging
import sys
import threading
from pathlib import Path

import numpy as np
import onnxruntime as ort

from qp_tangle.errors import InputError, ModelError, require_extra
from qp_tangle.models.names import bundled_files
from qp_tangle.models.trial_run import blank_input, check_memory
from qp_tangle.parallel import core_count
from qp_tangle.settings import Device

logger = logging.getLogger(__name__)

WINDOW_PX = 1536
"""A tile with its margins. Larger wastes less on margins, and misses the processor's cache more."""
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_MAX_CPU_WORKERS = 6
"""Each holds a tile's activations. Further cores work within tiles, which costs no memory."""


class Session:
    """A model's graph, which any thread may run. Networks take uint8 RGB (n, h, w, 3) `pixels`."""

    def __init__(self, path: Path, device: Device) -> None:
        self.path = path
        self.workers = min(core_count(), _MAX_CPU_WORKERS)
        if path not in bundled_files().values():
            check_memory(path)
        self._session = _open(path, path, [_CPU], core_count() - self.workers + 1)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.inputs = [item.name for item in self._session.get_inputs()]
        is_network = "pixels" in self.inputs
        if is_network and (device == "cuda" or (device == "auto" and _has_nvidia_driver())):
            try:
                self._session, self.workers = _open_on_cuda(path), min(core_count(), 16)
            except InputError as error:
                if device == "cuda":
                    raise
                logger.warning("Using the CPU. %s", error)
        # ONNX Runtime wants every input of a file that holds several models.
        self._blanks = {item.name: blank_input(item, 32) for item in self._session.get_inputs()}
        self._turns = threading.Semaphore(self.workers)  # when several slides run at once
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The output for one (h, w, 3) tile, without the batch axis."""
        height, width = pixels.shape[:2]
        if self.device != "cuda" or len(self._session.get_outputs()[0].shape) != 4:
            return self.call(pixels=pixels[None])[0][0]
        # ONNX Runtime plans each convolution for cuDNN anew whenever the input's shape changes.
        missing = [(0, max(0, WINDOW_PX - side)) for side in (height, width)]
        padded = np.pad(pixels, [*missing, (0, 0)], constant_values=255)
        output = self.call(pixels=padded[None])[0][0]
        stride = len(padded) // output.shape[1]
        return output[:, : height // stride, : width // stride]

    def call(self, **inputs: np.ndarray) -> list[np.ndarray]:
        try:
            with self._turns:
                outputs = self._session.run(None, self._blanks | inputs)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise ModelError(f"{self.path.name} failed to run ({error}).") from error
        # NaN would pass for no lesions.
        if any(np.isnan(output.max(initial=0)) for output in outputs):
            remedy = "Use --device cpu." if self.device == "cuda" else "Train it again."
            raise ModelError(f"{self.path.name} gives values that are not numbers. {remedy}")
        return outputs


def half_precision(path: Path) -> bytes:
    """The model with float16 weights and arithmetic, and the same inputs and outputs."""
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(convert_float_to_float16(onnx.load(path), keep_io_types=True))
    model.topological_sort()
    return model.model.SerializeToString()


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _open_on_cuda(path: Path) -> ort.InferenceSession:
    if not _has_nvidia_driver() or _CUDA not in ort.get_available_providers():
        raise ModelError("CUDA is not available: no NVIDIA driver was found. Use --device cpu.")
    require_extra("gpu", "onnx")
    ort.preload_dlls()
    options = {"cudnn_conv_algo_search": "HEURISTIC", "prefer_nhwc": "1"}
    session = _open(path, half_precision(path), [(_CUDA, options)], threads=1)
    # A provider can be listed and still fail to start, and ONNX Runtime then takes the CPU.
    if _CUDA not in session.get_providers():
        raise ModelError("CUDA did not start. In the qp-tangle folder, run: pip install '.[gpu]'")
    return session


def _open(path: Path, model: Path | bytes, providers: list, threads: int) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Tiles vary in size, and a plan for each size would keep memory of its own.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Folding would compute, with no limit, what the trial run held only one at a time.
    skipped = ["ConstantFolding"] if providers == [_CPU] else []
    try:
        return ort.InferenceSession(
            model, options, providers, enable_fallback=0, disabled_optimizers=skipped
        )
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise ModelError(f"{path.name} cannot be loaded as an ONNX model ({error}).") from error
