"""The Transformer's regularization and parameter sharing for small corpora."""

from types import SimpleNamespace

import pytest
import torch

from g2tk.models.base import TrainingData
from g2tk.models.rng import set_seed
from g2tk.models.settings import TransformerSettings
from g2tk.models.transformer import Transformer
from g2tk.settings import build_settings
from g2tk.special_tokens import EOS_ID, NUM_SPECIAL_TOKENS, PAD_ID
from g2tk.training.defaults import TrainingBudget, get_default_hyperparameters
from g2tk.training.optimizer import Optimizer
from g2tk.training.settings import TrainingSettings

TOKENS = [""] * NUM_SPECIAL_TOKENS + [" norden", " nordwind", " regen", " sonne"]
NORDEN, NORDWIND, REGEN, SONNE = range(NUM_SPECIAL_TOKENS, len(TOKENS))


def build_transformer(**overrides):
    torch.manual_seed(1)
    defaults = get_default_hyperparameters(TransformerSettings, TrainingBudget(10**5, "cpu"), {})
    settings = build_settings(TransformerSettings, defaults | {"dim_emb": 32, "transformer_dim_ffn": 32} | overrides)
    model = Transformer(settings, len(TOKENS))
    model.prepare_training(TrainingData(SimpleNamespace(tokens=TOKENS), list))
    return model


@pytest.mark.parametrize("has_char_ngrams", [False, True])
def test_embedding_update_reaches_only_tokens_with_shared_char_ngrams(has_char_ngrams):
    model = build_transformer(letter_ngrams=has_char_ngrams)
    initial_weight = model.embedding.weight.detach().clone()
    optimizer = Optimizer(model, TrainingSettings(weight_decay=0), torch.float32)
    gradient = optimizer.compute_gradient(model.embedding.weight[NORDEN].sum(), torch.empty_like(optimizer.weights))
    optimizer.apply_gradient(gradient, 0.01, 1, 1, lambda jobs: [job() for job in jobs])
    decreased_ids = (model.embedding.weight < initial_weight).all(1).nonzero().flatten().tolist()
    assert decreased_ids == [NORDEN, *[NORDWIND] * has_char_ngrams]
    assert torch.equal(model.embedding.weight[REGEN:], initial_weight[REGEN:])


def test_r_drop_loss_grows_with_dropout_and_its_weight():
    batch = torch.tensor([[NORDEN, REGEN, EOS_ID]] * 8), torch.tensor([[SONNE, EOS_ID, PAD_ID]] * 8)

    def compute_r_drop(dropout, weight):
        model = build_transformer(transformer_dropout=dropout, word_dropout=0.0, r_drop=weight)
        set_seed(1, torch.device("cpu"))
        return model.compute_losses(*batch).get("r-drop")

    assert compute_r_drop(0.0, 1.0) is None and 0 < compute_r_drop(0.05, 1.0) < compute_r_drop(0.5, 1.0)
    assert torch.isclose(compute_r_drop(0.5, 2.0), 2 * compute_r_drop(0.5, 1.0))


def test_smaller_corpora_get_stronger_weight_decay():
    budgets = (TrainingBudget(word_count, "cpu", 600, thread_count=2) for word_count in (10**4, 10**5, 10**7))
    decays = [get_default_hyperparameters(TransformerSettings, budget, {})["weight_decay"] for budget in budgets]
    assert decays[0] > decays[1] > decays[2]
