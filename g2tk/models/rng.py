"""Random sampling in training. Each thread has its own generator, so that sharded updates are reproducible."""

import threading

import torch
from torch import Tensor

_thread_state = threading.local()


def set_seed(seed: int, device: torch.device) -> None:
    """Seed the calling thread's generator, and torch's global ones for the CPU and `device`."""
    _thread_state.generator = torch.Generator().manual_seed(seed)
    torch.default_generator.manual_seed(seed)  # Hugging Face layers use it.
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def _get_generator(like: Tensor) -> torch.Generator | None:
    return getattr(_thread_state, "generator", None) if like.is_cpu else None


def sample_uniform(like: Tensor, *shape: int) -> Tensor:
    """Sample from [0, 1) on the device of `like`, and in its shape unless `shape` is given."""
    return torch.rand(shape or like.shape, generator=_get_generator(like), device=like.device)


def sample_normal(like: Tensor) -> Tensor:
    """Sample from the standard normal distribution, on the device and in the shape of `like`."""
    return torch.randn(like.shape, generator=_get_generator(like), device=like.device)
