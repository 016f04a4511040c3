"""One training update: the forward and backward pass over shards of a batch, and the optimizer step."""

import operator
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor, nn

from g2tk.errors import Error
from g2tk.models import rng
from g2tk.models.base import Losses, Model
from g2tk.storage.model_config import StateDict
from g2tk.training import memory
from g2tk.training.optimizer import Optimizer
from g2tk.training.settings import TrainingSettings

type LossFunction = Callable[[Tensor, Tensor], Losses]  # Of the padded source and target ids.

_MAX_SHARDS = 4  # More threads would wait for the interpreter lock.
_MAX_NON_FINITE_UPDATES = 25  # In a row.
_UPDATE_SEED_STREAM = 2  # `sampler` has the other streams.
_MIN_LOSS_SCALE = 2.0**-14
_LOSS_SCALE_GROWTH_INTERVAL = 2000  # In updates, as in `torch.amp.GradScaler`.
_LOSS_SCALER_KEY = "loss_scaler"  # In the checkpoint of a float16 run.


@dataclass
class LossScaler:
    """Dynamic loss scaling for float16."""

    scale: float = 1024.0
    finite_update_count: int = 0  # Since `scale` last changed.

    def update_scale(self, is_finite: bool) -> None:
        """Halve `scale` unless the gradient `is_finite`. Double it after an interval with no overflow."""
        if not is_finite:
            self.scale = max(self.scale / 2, _MIN_LOSS_SCALE)
            self.finite_update_count = 0
            return
        self.finite_update_count += 1
        if self.finite_update_count >= _LOSS_SCALE_GROWTH_INTERVAL:
            self.scale *= 2
            self.finite_update_count = 0


def _initialize_thread(torch_thread_count: int) -> None:
    torch.set_num_threads(torch_thread_count)
    torch.set_flush_denormal(True)
    memory.retain_freed_memory()


class TrainStep:
    """Updates `model` to minimize `compute_losses`, on `device` and in the dtype `precision`.

    On a CPU, each thread takes a shard of a batch's sentences. The operations are too small for torch's own threading,
    and this is a fifth faster on two cores.
    """

    def __init__(
        self,
        model: Model,
        compute_losses: LossFunction,
        settings: TrainingSettings,
        device: str,
        precision: str,
        thread_count: int,
    ) -> None:
        self.compute_losses = compute_losses.to(device) if isinstance(compute_losses, nn.Module) else compute_losses
        self.settings = settings
        self.device = torch.device(device)
        self.dtype = getattr(torch, precision)
        self.model = model.to(self.device).train()
        self.optimizer = Optimizer(self.model, settings, self.dtype)
        self.loss_scaler = LossScaler() if self.dtype == torch.float16 else None
        can_shard = self.device.type == "cpu" and model.supports_thread_sharding
        shard_count = min(thread_count, _MAX_SHARDS) if can_shard else 1
        self.first_shard_index = 0  # Among the shards of all processes.
        self.total_shard_count = shard_count
        self._shard_gradients = [torch.empty_like(self.optimizer.weights) for _ in range(shard_count)]
        self._pool = ThreadPoolExecutor(
            shard_count, initializer=_initialize_thread, initargs=(thread_count // shard_count,)
        )
        self._non_finite_count = 0
        torch.backends.cuda.enable_cudnn_sdp(False)  # It would compile a kernel for each batch shape.
        _initialize_thread(thread_count // shard_count)

    def all_reduce_gradients(self, gradient: Tensor) -> None:
        """Add the other processes' gradients to `gradient`, in place. A single process has none to add."""

    def _run_jobs[T](self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        map_jobs = self._pool.map if len(self._shard_gradients) > 1 else map
        return list(map_jobs(operator.call, jobs))

    def _compute_shard_gradient(
        self, source: np.ndarray, target: np.ndarray, seed: int, weight: float, out: Tensor
    ) -> Losses:
        rng.set_seed(seed, self.device)
        batch = [torch.from_numpy(token_ids).to(self.device, non_blocking=True) for token_ids in (source, target)]
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            losses = self.compute_losses(*batch)
        self.optimizer.compute_gradient(torch.stack(list(losses.values())).sum() * weight, out)
        return {name: loss.detach() for name, loss in losses.items()}

    def run_update(self, source: np.ndarray, target: np.ndarray, learning_rate: float, update_number: int) -> Losses:
        """Train on the padded ids `source` [B, S] and `target` [B, T]. Dropout is seeded by `update_number`.

        Returns:
            The losses of the first shard, or none if the update was skipped because its gradient was not finite.

        Raises:
            Error: Too many updates in a row were skipped.
        """
        shard_count = min(self.total_shard_count, len(source))
        seed_sequence = np.random.SeedSequence([self.settings.seed, _UPDATE_SEED_STREAM, update_number])
        seeds = seed_sequence.generate_state(shard_count).tolist()
        loss_scale = self.loss_scaler.scale if self.loss_scaler else 1.0
        jobs = []
        for index, out in zip(range(self.first_shard_index, shard_count), self._shard_gradients, strict=False):
            shard_source, shard_target = source[index::shard_count].copy(), target[index::shard_count].copy()
            weight = float(loss_scale * np.count_nonzero(shard_target) / np.count_nonzero(target))
            jobs.append(partial(self._compute_shard_gradient, shard_source, shard_target, seeds[index], weight, out))
        losses = self._run_jobs(jobs)[0] if jobs else {}
        gradient = reduce(Tensor.add_, self._shard_gradients[: len(jobs)]) if jobs else self._shard_gradients[0].zero_()
        self.all_reduce_gradients(gradient)
        is_finite = self.optimizer.apply_gradient(gradient, learning_rate, update_number, loss_scale, self._run_jobs)
        if self.loss_scaler:
            self.loss_scaler.update_scale(is_finite)
        self._non_finite_count = 0 if is_finite else self._non_finite_count + 1
        if self._non_finite_count >= _MAX_NON_FINITE_UPDATES:
            hint = "--precision float32" if self.loss_scaler else "a lower --learn-rate"
            raise Error(
                f"the loss is not finite at update {update_number}. The last checkpoint is kept: "
                f"run again with {hint}, and if that fails too, into a new directory."
            )
        return losses if is_finite else {}

    def get_ema_state_dict(self) -> StateDict:
        """Return a copy of the weights to decode with: the parameters' moving average, and the model's buffers."""
        tensors = self.model.get_unique_tensors() | self.optimizer.split_buffer(self.optimizer.ema)
        return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}

    def get_state_dict(self) -> StateDict:
        """Return the weights and the optimizer's state for a checkpoint. On a CPU, the arrays are views."""
        state = {name: tensor.cpu().numpy() for name, tensor in self.optimizer.get_state_tensors().items()}
        if self.loss_scaler:
            state[_LOSS_SCALER_KEY] = np.array(astuple(self.loss_scaler), np.float32)
        return state

    def load_state_dict(self, state: StateDict) -> None:
        """Restore `state`, a result of `get_state_dict`."""
        self.optimizer.load_state_dict(state)
        if self.loss_scaler and _LOSS_SCALER_KEY in state:
            scale, finite_update_count = state[_LOSS_SCALER_KEY].tolist()
            self.loss_scaler = LossScaler(scale, int(finite_update_count))
