"""Select the device and the number of threads. torch is imported only on a machine that may have a GPU."""

import os
import warnings
from dataclasses import dataclass

from g2tk.errors import UsageError
from g2tk.settings import define_setting

_GPU_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, NVIDIA under WSL, AMD.


def get_torchrun_variable(name: str, default: int) -> int:
    """Return the environment variable `name` under torchrun, and otherwise `default`.

    A cluster's scheduler may set the same variables for a job that belongs to no process group.
    """
    return int(os.environ[name]) if "TORCHELASTIC_RUN_ID" in os.environ else default


@dataclass(frozen=True)
class DeviceSettings:
    device: str = define_setting("auto", "Device; auto selects a GPU if there is one.", choices=("auto", "cpu", "cuda"))
    devices: int = define_setting(
        None, "Index of the GPU to use. It implies --device cuda.", int, minimum=0, aliases=("-d",),
        default_help="the first",
    )  # fmt: skip
    cpu_threads: int = define_setting(None, "Threads on a CPU.", int, minimum=0, maximum=1024, default_help="all cores")

    @property
    def thread_count(self) -> int:
        core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.cpu_threads or max(1, (core_count or 1) // get_torchrun_variable("LOCAL_WORLD_SIZE", 1))

    def select_device(self) -> str:
        """Return `cpu` or `cuda:N`. Raise `UsageError` if the requested GPU does not exist."""
        requires_gpu = self.device == "cuda" or (self.device == "auto" and self.devices is not None)
        if not requires_gpu and (self.device == "cpu" or not any(map(os.path.exists, _GPU_DRIVER_FILES))):
            return "cpu"
        import torch

        with warnings.catch_warnings(action="ignore"):
            gpu_count = torch.cuda.device_count()
        gpu_index = (self.devices or 0) + get_torchrun_variable("LOCAL_RANK", 0)
        if gpu_index < gpu_count:
            return f"cuda:{gpu_index}"
        if requires_gpu or gpu_count:
            raise UsageError(
                f"GPU {gpu_index} is not available: torch {torch.__version__} finds {gpu_count} CUDA devices. "
                "Use --device cpu, or install a CUDA build of torch."
            )
        return "cpu"
