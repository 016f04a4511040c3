"""Data-parallel training under torchrun: each process takes shards of every batch, and their gradients are summed.

Only the main process reads the corpus, validates and writes. It broadcasts the model and each batch to the workers. All
gradients are in one buffer, so one all-reduce replaces DistributedDataParallel's buckets.
"""

import atexit
import signal
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from g2tk.models.base import Losses, Model
from g2tk.storage.model_config import StateDict
from g2tk.training.settings import TrainingSettings
from g2tk.training.train_step import LossFunction, TrainStep

_TIMEOUT = timedelta(days=1)  # The workers wait while the main process prepares a corpus.


def init_distributed(device: str) -> bool:
    """Join the process group with this process's `device`, and return whether this is the main process."""
    if device != "cpu":
        torch.cuda.set_device(device)
    dist.init_process_group("gloo" if device == "cpu" else "cpu:gloo,cuda:nccl", timeout=_TIMEOUT)
    atexit.register(_shut_down)
    return dist.get_rank() == 0


def _shut_down() -> None:
    if dist.get_rank() == 0:
        _broadcast_command("exit")
    dist.destroy_process_group()


def _broadcast_command(*command: Any) -> tuple[Any, ...]:
    """Return the main process's `command`, a name and its arguments, in every process."""
    commands = [command]
    dist.broadcast_object_list(commands, device=torch.device("cpu"))
    return commands[0]


class _DistributedTrainStep(TrainStep):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        shard_counts = [0] * dist.get_world_size()
        dist.all_gather_object(shard_counts, self.total_shard_count)
        self.first_shard_index = sum(shard_counts[: dist.get_rank()])
        self.total_shard_count = sum(shard_counts)

    def all_reduce_gradients(self, gradient: Tensor) -> None:
        dist.all_reduce(gradient)


class MainProcessTrainStep(_DistributedTrainStep):
    """Makes each worker repeat its calls."""

    def __init__(
        self,
        model: Model,
        compute_losses: LossFunction,
        settings: TrainingSettings,
        device: str,
        precision: str,
        thread_count: int,
    ) -> None:
        _broadcast_command("start", model, compute_losses, settings, precision)
        super().__init__(model, compute_losses, settings, device, precision, thread_count)

    def run_update(self, source: np.ndarray, target: np.ndarray, learning_rate: float, update_number: int) -> Losses:
        _broadcast_command("run_update", source, target, learning_rate, update_number)
        try:
            return super().run_update(source, target, learning_rate, update_number)
        except BaseException:  # The workers are waiting for a gradient, and would never receive the exit command.
            atexit.unregister(_shut_down)
            raise

    def load_state_dict(self, state: StateDict) -> None:
        _broadcast_command("load_state_dict", state)
        super().load_state_dict(state)


def run_worker(device: str, thread_count: int) -> None:
    """Execute the main process's commands on `device` with `thread_count` threads, until it exits."""
    while True:
        name, *arguments = _broadcast_command()
        if name == "exit":
            return
        if name == "start":
            # The main process saves a checkpoint on these signals, and needs the workers for its last update.
            for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(signal_number, signal.SIG_IGN)
            model, compute_losses, settings, precision = arguments
            train_step = _DistributedTrainStep(model, compute_losses, settings, device, precision, thread_count)
        else:
            getattr(train_step, name)(*arguments)
