"""Where training runs: a CPU, a GPU, or one of several processes that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

from qp_tangle.errors import InputError
from qp_tangle.settings import Device

T = TypeVar("T")


@dataclass(frozen=True)
class Worker:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone writes files."""
        return self.rank == 0

    def autocast(self) -> torch.autocast:
        """bfloat16 where the hardware has it."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native)

    def agree(self, value: T) -> T:
        """The leader's value, in every process."""
        shared = [value]
        if self.count > 1:
            distributed.broadcast_object_list(shared)
        return shared[0]


@contextmanager
def join_workers(wanted: Device) -> Iterator[Worker]:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise InputError("torch finds no GPU. Use --device cpu.")
    device = torch.device("cpu")
    if wanted != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield Worker(device)
        return
    distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6)
    )
    try:
        yield Worker(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
