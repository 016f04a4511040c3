"""Implementations of `Runtime` that read their probabilities from tables, so that a search's result is known."""

from dataclasses import dataclass

import numpy as np

from g2tk.decoding.base import SearchInput
from g2tk.models.tensor_tree import TensorTree
from g2tk.special_tokens import BOS_ID, EOS_ID, NUM_SPECIAL_TOKENS
from g2tk.text.vocabulary import AttachmentMasks

A, B, C, D, E = range(NUM_SPECIAL_TOKENS, NUM_SPECIAL_TOKENS + 5)
VOCAB_SIZE = E + 1


def make_input(source_ids=(A,), max_output_length=10, continuation_ids=(), **fields):
    """Return a `SearchInput` in whose vocabulary only `continuation_ids` do not start a word."""
    masks = AttachmentMasks(np.isin(np.arange(VOCAB_SIZE), continuation_ids), np.zeros(VOCAB_SIZE, bool))
    return SearchInput(list(source_ids), max_output_length, masks, **fields)


def build_probs(distributions, vocab_size=VOCAB_SIZE):
    """Return the array [N, 1, V] for N `distributions`, each of which maps token ids to probabilities."""
    probs = np.zeros((len(distributions), 1, vocab_size), np.float32)
    for row, distribution in zip(probs, distributions, strict=True):
        row[0, list(distribution)] = list(distribution.values())
    return probs


@dataclass
class FakeState(TensorTree):
    token_ids: np.ndarray


class FakeVocabulary:
    """The part of `Vocabulary` that `Inventory` uses. Each letter from A to E is one token."""

    def __len__(self):
        return VOCAB_SIZE

    def get_key(self, word):
        return word

    def encode_target(self, word):
        return [A + "ABCDE".index(letter) for letter in word]


class FakeRuntime:
    """A base class whose subclasses have one method for each decoding function."""

    worker_count = 1

    def run_function(self, name, *inputs):
        return getattr(self, name)(*inputs)

    def to_numpy(self, tensor):
        return tensor

    def find_topk(self, probs, k):
        indices = np.argsort(-probs, axis=-1, kind="stable")[..., :k]
        return np.take_along_axis(probs, indices, -1), indices


class FakeAutoregressiveRuntime(FakeRuntime):
    """`table` maps the tokens so far to the next token's distribution. Any other history has `default`, or ends.

    Like a Transformer, it reads each history from its cache through the attention mask.
    """

    def __init__(self, table, default=None, vocab_size=VOCAB_SIZE):
        self.table, self.default, self.vocab_size = table, default or {EOS_ID: 1}, vocab_size
        self.hypothesis_counts = []  # For each call of `decode_step`.

    def encode_source(self, source):
        return [FakeState(source[:, :0])]

    def decode_step(self, token_ids, positions, attention_mask, output_indices, source, state):
        cache = np.concatenate([state.token_ids, token_ids], axis=1)
        is_visible = np.broadcast_to(attention_mask[:, 0] == 0, (*token_ids.shape, cache.shape[1]))
        distributions = []
        for row, column in zip(*np.unravel_index(output_indices, token_ids.shape), strict=True):
            first_id, *history = cache[row, is_visible[row, column]].tolist()
            assert first_id == BOS_ID and len(history) == np.broadcast_to(positions, token_ids.shape)[row, column]
            distributions.append(self.table.get(tuple(history), self.default))
        self.hypothesis_counts.append(len(output_indices))
        return [build_probs(distributions, self.vocab_size), FakeState(cache)]


class FakeEditRuntime(FakeRuntime):
    """It deletes `deleted_id` with probability 0.9, and inserts `insertions[left_id, right_id]` with probability 0.8.

    Each inserted token has probability 0.4, and EOS has the rest. Every other decision has probability 1.
    """

    def __init__(self, deleted_id, insertions):
        self.deleted_id, self.insertions = deleted_id, insertions

    def encode_source(self, source):
        return [*self.predict_deletions(source, source, None), FakeState(source)]

    def predict_deletions(self, draft, source, memory):
        return [draft, np.where(draft == self.deleted_id, np.log(0.9 / 0.1), -100)]

    def predict_insertions(self, draft, next_kept_positions):
        probs = np.full((*draft.shape, 4), 1e-30)
        for (row, position), next_position in np.ndenumerate(next_kept_positions):
            count = len(self.insertions.get((draft[row, position], draft[row, next_position]), ()))
            probs[row, position, [0, count]] = (0.2, 0.8) if count else 1
        return [np.log(probs)]

    def predict_tokens(self, sequence, indices, draft, source, memory):
        token_ids, offsets = sequence.token_ids.ravel(), sequence.placeholder_offsets.ravel()
        distributions = []
        for index in indices:
            left_id, right_id = token_ids[index - offsets[index]], token_ids[index:][offsets[index:] == 0][0]
            distributions.append({self.insertions[left_id, right_id][offsets[index] - 1]: 0.4, EOS_ID: 0.6})
        return [build_probs(distributions)]


class FakeDiffusionRuntime(FakeRuntime):
    """`table` maps `alpha_cumprod` and a length to each position's token and probability. EOS has the rest.

    The predicted length is 3, with scale 1. A token's x_0 is its id, and the noise has scale 0.
    """

    def __init__(self, table, is_absorbing=True):
        self.table, self.is_absorbing = table, is_absorbing
        self.latent_history, self.unmasked_history = [], []  # Of the first row, for each call of `predict_tokens`.

    def get_noise_schedule(self, one):
        return [np.array([0.9, 0.6, 0.3, 0.01]), one * 0, one * self.is_absorbing]

    def embed_x_0(self, token_ids):
        return [token_ids[..., None].astype(np.float32)]

    def encode_source(self, source):
        return [np.full((len(source), 1), 3.0), np.ones((len(source), 1)), FakeState(source)]

    def predict_tokens(self, x_t, non_padding_mask, unmasked, alpha_cumprod, output_indices, state):
        self.latent_history.append(x_t[0, :, 0].tolist())
        self.unmasked_history.append(unmasked[0].tolist())
        distributions = []
        for row, position in zip(*np.unravel_index(output_indices, unmasked.shape), strict=True):
            token_id, prob = self.table[round(alpha_cumprod[row].item(), 2), non_padding_mask[row].sum()][position]
            distributions.append({token_id: prob, EOS_ID: 1 - prob})
        return [build_probs(distributions)]
