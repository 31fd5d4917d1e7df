"""Trying a graph on blank inputs with little memory, before it is given all that it asks for."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime as ort

from qp_tangle.errors import ModelError
from qp_tangle.limits import MIB

_MAX_BYTES = 512 * MIB
"""Beside the weights, which do not count."""
_SIDE_PX = 256
_OUT_OF_MEMORY = "is smaller than requested bytes"


def check_memory(path: Path) -> None:
    """Refuse a graph that needs far more memory than any real model. Other faults show later."""
    _limit_shared_memory()
    options, running = ort.SessionOptions(), ort.RunOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.enable_mem_pattern = 1, False
    options.log_severity_level = running.log_severity_level = 4
    options.add_session_config_entry("session.use_env_allocators", "1")
    running.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    try:
        session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
        inputs = {wanted.name: blank_input(wanted, _SIDE_PX) for wanted in session.get_inputs()}
        session.run(None, inputs, running)
    except Exception as error:  # noqa: BLE001
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY in str(error):
            raise ModelError(
                f"{path.name} needs more memory than the limit of {_MAX_BYTES // MIB} MiB for one "
                "small image. Train or export it again."
            ) from None


def blank_input(wanted: ort.NodeArg, side_px: int) -> np.ndarray:
    """One image, of that side where the graph leaves it free, or else a table of no rows."""
    is_image = wanted.type == "tensor(uint8)"
    free = side_px if is_image else 0
    shape = [n if isinstance(n, int) else free for n in wanted.shape]
    if is_image:
        shape[:1] = [1]
    if math.prod(shape) > _MAX_BYTES // 4:
        raise MemoryError
    return np.zeros(shape, np.uint8 if is_image else np.float32)


@cache
def _limit_shared_memory() -> None:
    """Only the sessions that ask for the process's shared allocator get it."""
    cpu = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    as_requested = 1  # the other strategy grows by powers of two
    limit = ort.OrtArenaCfg({"max_mem": _MAX_BYTES, "arena_extend_strategy": as_requested})
    ort.create_and_register_allocator(cpu, limit)
