"""Muon and AdamW over flat buffers, with an exponential moving average (EMA) of the weights.

`torch.optim` takes a second to import, and updates one tensor at a time. Here every parameter is a view of one buffer,
so an update is a few operations.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import torch
from torch import Tensor, nn

from g2tk.models.base import Model, SharedFactors
from g2tk.storage.model_config import ParameterInfo, StateDict
from g2tk.training.settings import TrainingSettings

type JobRunner = Callable[[Sequence[Callable[[], None]]], object]  # Calls each job, possibly concurrently.

_ADAM_BETAS = 0.9, 0.98
_MUON_MOMENTUM = 0.95
_MIN_MUON_SIZE = 32  # Of both dimensions of a matrix.
# Three steep iterations replace the usual five, which take a quarter of an update without bfloat16.
_NEWTON_SCHULZ_COEFFICIENTS = (8.156, -22.48, 15.88), (4.043, -2.809, 0.5), (3.3, -2.45, 0.5)


def _orthogonalize_matrices(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `matrices` [N, rows, columns] with their singular values moved towards 1, computed in `dtype`."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = (x.mT if is_tall else x).to(dtype)
    for a, b, c in _NEWTON_SCHULZ_COEFFICIENTS:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


def _apply_adam_update(
    weights: Tensor, gradient: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, learning_rate: float, update_number: int
) -> None:
    step = torch.full((), float(update_number), device=gradient.device)
    torch._fused_adam_(
        [weights], [gradient], [exp_avg], [exp_avg_sq], [], [step], lr=learning_rate,
        beta1=_ADAM_BETAS[0], beta2=_ADAM_BETAS[1], weight_decay=0, eps=1e-9, amsgrad=False, maximize=False,
    )  # fmt: skip


class _FactorState:
    """Adam's state for the `SharedFactors` of one parameter."""

    def __init__(self, factors: SharedFactors, parameter: Tensor) -> None:
        self.factors = factors
        self.exp_avg = parameter.new_zeros(factors.factor_count, parameter.shape[1])
        self.exp_avg_sq = torch.zeros_like(self.exp_avg)


class Optimizer:
    """The buffers hold Muon's matrices grouped by shape, then Adam's matrices, then Adam's vectors."""

    def __init__(self, model: Model, settings: TrainingSettings, dtype: torch.dtype) -> None:
        self.settings = settings
        self._muon_dtype = torch.bfloat16 if dtype == torch.bfloat16 else torch.float32
        trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        muon_groups: defaultdict[torch.Size, list[str]] = defaultdict(list)
        if settings.optimizer == "muon":
            for name, module in model.named_modules():
                if isinstance(module, nn.Linear) and min(module.weight.shape) >= _MIN_MUON_SIZE:
                    muon_groups[module.weight.shape].append(f"{name}.weight")
        muon_names = [name for names in muon_groups.values() for name in names]
        self._adam_names = sorted(trainable.keys() - muon_names, key=lambda name: (trainable[name].dim() < 2, name))
        self.parameter_infos = [
            ParameterInfo(name, tuple(p.shape), name in muon_names) for name, p in trainable.items()
        ]
        self.parameters = {name: trainable[name] for name in muon_names + self._adam_names}

        # Matrices of one shape are orthogonalized as two batches, so that two threads can share the work.
        self._muon_batches: list[tuple[slice, torch.Size]] = []
        self._adam_offset = 0
        for shape, names in muon_groups.items():
            for count in filter(None, (len(names) // 2, len(names) - len(names) // 2)):
                self._muon_batches.append((slice(self._adam_offset, self._adam_offset + count * shape.numel()), shape))
                self._adam_offset += count * shape.numel()
        self._matrix_size = sum(parameter.numel() for parameter in trainable.values() if parameter.dim() > 1)

        self.weights = torch.cat([parameter.detach().flatten() for parameter in self.parameters.values()])
        for name, view in self.split_buffer(self.weights).items():
            trainable[name].data = view
        self.ema = self.weights.clone()
        self.exp_avg = torch.zeros_like(self.weights)
        self.exp_avg_sq = torch.zeros_like(self.weights[self._adam_offset :])
        self.lr_scales = {name: torch.ones(1) for name in self._adam_names}
        self._factor_states: dict[str, _FactorState] = {}
        for group in model.get_parameter_groups():
            for name in filter(self.lr_scales.__contains__, group.names):
                self.lr_scales[name].fill_(group.lr_scale)
                if group.shared_factors:
                    self._factor_states[name] = _FactorState(group.shared_factors, trainable[name])
        self._group_by_lr_scale()

    def _group_by_lr_scale(self) -> None:
        """Find the runs of Adam's parameters that have one learning rate. Each run is one fused operation."""
        runs = groupby(self._adam_names, key=lambda name: float(self.lr_scales[name]))
        self._adam_runs = [(scale, sum(self.parameters[name].numel() for name in names)) for scale, names in runs]

    def split_buffer(self, buffer: Tensor, names: Sequence[str] | None = None) -> dict[str, Tensor]:
        """Return views of the flat `buffer` in the shape of each parameter. It covers `names`, by default all."""
        parameters = {name: self.parameters[name] for name in (self.parameters if names is None else names)}
        chunks = buffer.split([parameter.numel() for parameter in parameters.values()])
        return {name: chunk.view(parameters[name].shape) for name, chunk in zip(parameters, chunks, strict=True)}

    def get_state_tensors(self) -> dict[str, Tensor]:
        """Return views of the whole state, each named KIND.PARAMETER."""
        tensors_by_kind = {
            "weights": self.split_buffer(self.weights),
            "ema": self.split_buffer(self.ema),
            "exp_avg": self.split_buffer(self.exp_avg),
            "exp_avg_sq": self.split_buffer(self.exp_avg_sq, self._adam_names),
            "lr_scale": self.lr_scales,
            "factor_exp_avg": {name: state.exp_avg for name, state in self._factor_states.items()},
            "factor_exp_avg_sq": {name: state.exp_avg_sq for name, state in self._factor_states.items()},
        }
        return {
            f"{kind}.{name}": tensor for kind, tensors in tensors_by_kind.items() for name, tensor in tensors.items()
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Restore `state`, which has the names of `get_state_tensors`. Raise `ValueError` if a shape differs."""
        for name, tensor in self.get_state_tensors().items():
            if state[name].shape != tensor.shape:
                raise ValueError(f"{name} has the shape {state[name].shape}, expected {tuple(tensor.shape)}")
            tensor.copy_(torch.from_numpy(state[name]))
        self._group_by_lr_scale()

    def compute_gradient(self, loss: Tensor, out: Tensor) -> Tensor:
        """Write the gradient of `loss` to the flat buffer `out`, and return it."""
        gradients = torch.autograd.grad(loss, list(self.parameters.values()), materialize_grads=True)
        return torch.cat([gradient.flatten() for gradient in gradients], out=out)

    def apply_gradient(
        self, gradient: Tensor, learning_rate: float, update_number: int, loss_scale: float, run_jobs: JobRunner
    ) -> bool:
        """Clip the flat `gradient`, which is scaled by `loss_scale`, and update the weights and their EMA.

        `update_number` counts from 1. It returns False, and changes nothing, if `gradient` is not finite.
        """
        gradient_norm = float(gradient.dot(gradient)) ** 0.5 / loss_scale
        if not gradient_norm < float("inf"):
            return False
        max_norm = self.settings.clip_norm
        factor = (max_norm / gradient_norm if 0 < max_norm < gradient_norm else 1) / loss_scale
        if factor != 1:
            gradient.mul_(factor)
        self.weights[: self._matrix_size].mul_(1 - learning_rate * self.settings.weight_decay)
        muon_jobs = [
            partial(self._update_muon, gradient, span, shape, learning_rate) for span, shape in self._muon_batches
        ]
        run_jobs([*muon_jobs, partial(self._update_adam, gradient, learning_rate, update_number)])
        ema_weight = max(self.settings.exponential_smoothing or 1, 10 / (update_number + 9))
        self.ema.lerp_(self.weights, ema_weight)
        return True

    def _update_muon(self, gradient: Tensor, span: slice, shape: torch.Size, learning_rate: float) -> None:
        momentum = self.exp_avg[span].lerp_(gradient[span], 1 - _MUON_MOMENTUM)
        nesterov_gradient = gradient[span].lerp_(momentum, _MUON_MOMENTUM).view(-1, *shape)
        update = _orthogonalize_matrices(nesterov_gradient, self._muon_dtype)
        # This factor gives the update the RMS of an Adam update, so both can have one learning rate.
        self.weights[span].view(update.shape).add_(update, alpha=-learning_rate * 0.2 * max(shape) ** 0.5)

    def _update_adam(self, gradient: Tensor, learning_rate: float, update_number: int) -> None:
        span = slice(self._adam_offset, None)
        lr_scales, sizes = zip(*self._adam_runs, strict=True)
        buffers = self.weights[span], gradient[span], self.exp_avg[span], self.exp_avg_sq
        runs = zip(lr_scales, *(buffer.split(sizes) for buffer in buffers), strict=True)
        for lr_scale, weights, run_gradient, exp_avg, exp_avg_sq in runs:
            _apply_adam_update(weights, run_gradient, exp_avg, exp_avg_sq, learning_rate * lr_scale, update_number)
        for name, state in self._factor_states.items():
            parameter = self.parameters[name].data
            start = parameter.storage_offset()
            factor_gradient = state.factors.project_to_factors(
                gradient[start : start + parameter.numel()].view_as(parameter)
            )
            update = torch.zeros_like(factor_gradient)
            _apply_adam_update(update, factor_gradient, state.exp_avg, state.exp_avg_sq, learning_rate, update_number)
            parameter += state.factors.project_to_rows(update)
