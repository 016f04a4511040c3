import copy

import torch
from torch import nn

from g2tk.models.base import Model
from g2tk.training.optimizer import Optimizer
from g2tk.training.settings import TrainingSettings


class LinearModel(Model):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 3)

    def compute_losses(self, source, target):
        return {"mse": (self.layer(source) - target).square().mean()}

    def get_export_inputs(self, source):
        return {}


def test_the_private_fused_kernel_matches_torchs_adamw():
    torch.manual_seed(1)
    model, batch = LinearModel(), (torch.randn(8, 4), torch.randn(8, 3))
    reference = copy.deepcopy(model)
    groups = [{"params": [reference.layer.weight]}, {"params": [reference.layer.bias], "weight_decay": 0}]
    adamw = torch.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.98), eps=1e-9, weight_decay=0.1)
    optimizer = Optimizer(model, TrainingSettings(optimizer="adam", weight_decay=0.1, clip_norm=0), torch.float32)
    for update_number in range(1, 6):
        gradient = optimizer.compute_gradient(model.compute_losses(*batch)["mse"], torch.empty_like(optimizer.weights))
        optimizer.apply_gradient(gradient, 0.01, update_number, 1, lambda jobs: [job() for job in jobs])
        adamw.zero_grad()
        reference.compute_losses(*batch)["mse"].backward()
        adamw.step()
    torch.testing.assert_close(model.state_dict(), reference.state_dict())
