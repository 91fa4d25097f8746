"""Where tensors live, and the generators of their random numbers."""

import hashlib
import random

import numpy as np
import torch
from rollq_host.faults import FatalError

from .shared_memory import Values


def open_device(values: Values) -> torch.device:
    gpu = values["gpu"]
    if gpu < 0:
        return torch.device("cpu")
    if gpu >= torch.cuda.device_count():
        raise FatalError(
            f"PyTorch {torch.__version__} cannot use GPU {gpu}; install a build of it for CUDA, or "
            "ask for no GPU"
        )
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = values["tf32"]
    return torch.device("cuda", gpu)


def seed_torch(device: torch.device, seed: int) -> None:
    # torch.manual_seed would take longer than a small forward pass.
    torch.default_generator.manual_seed(seed)
    if device.index is not None:
        torch.cuda.default_generators[device.index].manual_seed(seed)


def seed_all(device: torch.device, *parts: int | str) -> None:
    """Each step is seeded by its number, so no generator has to be saved for a resume."""
    seed = int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=4).digest(), "little")
    if device.index is not None:
        torch.cuda.init()
    seed_torch(device, seed)
    random.seed(seed)
    np.random.seed(seed)
