"""Training losses: label-smoothed cross-entropy, R-Drop's symmetric KL divergence, and word-level distillation."""

from typing import Any

import torch
from torch import Tensor, nn

from g2tk.models.base import AutoregressiveModel, Losses
from g2tk.models.output_layer import TokenPrediction
from g2tk.special_tokens import PAD_ID

_TEACHER_WEIGHT = 0.6  # As in Zhou and Van de Cruys 2025. The cross-entropy of the reference has the rest.


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of `values` where `mask` is true, or 0 if it is true nowhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


class _FusedLogSoftmax(torch.autograd.Function):
    """The log-softmax at the target, and its mean over the vocabulary.

    Autograd would make eight passes over [B, T, V] for this, a quarter of a small model's update.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        probs = logits.softmax(-1, dtype=torch.float32 if logits.dtype == torch.float16 else logits.dtype)
        target_probs = probs.gather(2, target).float().clamp(min=1e-37)
        context.save_for_backward(probs, target, target_probs)
        log_normalizer = logits.gather(2, target) - target_probs.log()
        mean_log_probs = logits.sum(-1, dtype=probs.dtype) / logits.shape[2] - log_normalizer[..., 0]
        return target_probs.log()[..., 0], mean_log_probs

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        probs, target, target_probs = context.saved_tensors
        target_gradient, mean_gradient = (gradient[..., None] for gradient in gradients)
        total_gradient = target_gradient + mean_gradient
        uniform_gradient = mean_gradient / probs.shape[2]
        logit_gradient = probs.mul_(-total_gradient.to(probs.dtype)).add_(uniform_gradient.to(probs.dtype))
        at_target = target_gradient + uniform_gradient - total_gradient * target_probs
        return logit_gradient.scatter_(2, target, at_target.to(probs.dtype)), None


def compute_cross_entropy(prediction: TokenPrediction, target: Tensor, label_smoothing: float) -> Tensor:
    """Return the mean label-smoothed cross-entropy of `prediction` over the non-padding ids of `target` [B, T].

    With a copy gate, only the target's probability is mixed, never the whole distribution.
    """
    target_indices = prediction.sampled.indices[target] if prediction.sampled else target
    target_log_probs, mean_log_probs = _FusedLogSoftmax.apply(prediction.logits, target_indices[..., None])
    if prediction.copy is not None and prediction.source is not None:
        p_gen, copy_attention = prediction.copy
        copy_probs = (copy_attention * (prediction.source[:, None, :] == target[..., None])).sum(-1)
        target_log_probs = (torch.lerp(copy_probs, target_log_probs.exp(), p_gen[..., 0]) + 1e-12).log()
    losses = -(1 - label_smoothing) * target_log_probs - label_smoothing * mean_log_probs
    return compute_masked_mean(losses, target != PAD_ID)


def compute_symmetric_kl(probs: Tensor, non_padding_mask: Tensor) -> Tensor:
    """Return R-Drop's loss (Liang et al. 2021) between the halves of `probs` [2B, T, V], which hold the same pairs."""
    first_probs, second_probs = probs.chunk(2)
    first_log_probs, second_log_probs = (probs + 1e-9).log().chunk(2)
    divergences = ((first_probs - second_probs) * (first_log_probs - second_log_probs)).sum(-1)
    return compute_masked_mean(divergences, non_padding_mask[: len(first_probs)]) / 2


class DistillationLoss(nn.Module):
    """Word-level knowledge distillation. It replaces the student's `compute_losses`."""

    def __init__(self, student: AutoregressiveModel, teacher: AutoregressiveModel) -> None:
        super().__init__()
        self.student = student
        self.teacher = teacher

    def forward(self, source: Tensor, target: Tensor) -> Losses:
        with torch.no_grad():
            teacher_probs = self.teacher.compute_token_probs(source, target)
        student_log_probs = (self.student.compute_token_probs(source, target) + 1e-12).log()
        non_padding_mask = target != PAD_ID
        kl_divergence = (torch.xlogy(teacher_probs, teacher_probs) - teacher_probs * student_log_probs).sum(-1)
        target_log_probs = student_log_probs.gather(2, target[..., None])[..., 0]
        return {
            "teacher": _TEACHER_WEIGHT * compute_masked_mean(kl_divergence, non_padding_mask),
            "pieces": (_TEACHER_WEIGHT - 1) * compute_masked_mean(target_log_probs, non_padding_mask),
        }
