import json
import operator
import random
import shutil
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import hypothesis
import numpy as np
import pytest
import torch
import transformers
from hypothesis import strategies
from torch.nn.utils.rnn import pad_sequence

import g2tk
from g2tk.architectures import ARCHITECTURES
from g2tk.errors import Error, UsageError
from g2tk.models import huggingface
from g2tk.models.base import shift_right
from g2tk.models.settings import PretrainedSettings
from g2tk.settings import build_settings
from g2tk.special_tokens import BOS_ID, EOS_ID, INSERTION_PLACEHOLDER_ID, NUM_SPECIAL_TOKENS, PAD_ID, UNK_ID
from g2tk.storage.migration import migrate_config
from g2tk.storage.model_directory import ModelDirectory
from g2tk.text.corpus_statistics import CorpusStatistics, WordCounts
from g2tk.training.huggingface_initialization import (
    TARGET,
    HuggingFaceEmbeddingInitializer,
    HuggingFaceModelInitializer,
)
from g2tk.training.settings import RunSettings, TrainingSettings
from g2tk.training.train import train_model
from g2tk.training.train_step import LossScaler, TrainStep
from tests.helpers import FAST_VALIDATION, compute_match_rate, get_train_flags, join_lines, read_file_lines, run_g2tk
from tests.hub_models import FAMILIES, write_hub_model


def compute_statistics(sources, targets):
    source_counts, target_counts = WordCounts(), WordCounts()
    source_counts.add_lines(sources)
    target_counts.add_lines(targets)
    return CorpusStatistics.from_counts([(source_counts, target_counts)])


def build_model(overrides, vocab_size):
    settings = build_settings(PretrainedSettings, overrides | {"transformer_dropout": 0.0})
    return ARCHITECTURES["pretrained"].build_model(settings, vocab_size)


# Each side has its own letters, so neither of Opus-MT's SentencePiece models can segment the other side.
SOURCE_WORDS = ["bad", "cab", "face", "deaf", "hedge", "big", "chief", "bead", "ace", "gab"]
TARGET_WORDS = ["sun", "moon", "storm", "snow", "port", "worst", "town", "sour", "loop", "pull"]


def make_lines(words):
    rng = random.Random(1)
    return [" ".join(rng.choices(words, k=5)) for _ in range(200)]


def get_fine_tuning_flags(data, model, hub_directory):
    return *get_train_flags(data, model, width=None), "--arch", "pretrained", "--pretrained-model", hub_directory


def get_language_codes(family):
    return {"source_lang": "de_DE", "target_lang": "en_XX"} if family.startswith("mbart") else {}


@pytest.fixture(scope="module")
def load_family(tmp_path_factory):
    """Return a function from a family to its directory, tokenizer and original model."""

    @cache
    def load(family):
        directory = tmp_path_factory.mktemp(family) / "model"
        source_text, target_text = make_lines(SOURCE_WORDS), make_lines(TARGET_WORDS)
        text = source_text if family == "opus" else source_text + target_text
        write_hub_model(directory, family, text, target_text=target_text)
        codes = get_language_codes(family)
        options = {"src_lang": codes["source_lang"], "tgt_lang": codes["target_lang"]} if codes else {}
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory, **options)
        return directory, tokenizer, transformers.AutoModelForSeq2SeqLM.from_pretrained(directory).eval()

    return load


def build_initial_model(directory, family, sources, targets):
    initializer = HuggingFaceModelInitializer(str(directory))
    overrides = initializer.get_default_settings(get_language_codes(family))
    vocabulary = initializer.build_vocabulary(compute_statistics(sources, targets), 1000)
    model = build_model(overrides, len(vocabulary)).eval().requires_grad_(False)
    initializer.initialize_weights(model, vocabulary)
    return model, vocabulary


def pad_with_eos(sequences):
    return pad_sequence([torch.tensor([*ids, EOS_ID]) for ids in sequences], True, PAD_ID)


def generate_lines(words):
    """Each word may have a suffix, which makes it several tokens."""
    suffixes = strategies.sampled_from(["", words[0][0], words[1][0]])
    word = strategies.builds(operator.add, strategies.sampled_from(words), suffixes)
    return strategies.lists(word, min_size=1, max_size=4, unique=True).map(" ".join)


@pytest.mark.parametrize("family", FAMILIES)
@hypothesis.settings(max_examples=6, phases=[hypothesis.Phase.generate])
@hypothesis.given(
    strategies.lists(
        strategies.tuples(generate_lines(SOURCE_WORDS), generate_lines(TARGET_WORDS)), min_size=2, max_size=3
    )
)
def test_initial_logits_equal_the_original_models_on_its_tokenizers_framing(load_family, family, pairs):
    directory, tokenizer, original = load_family(family)
    sources, targets = zip(*pairs, strict=True)
    model, vocabulary = build_initial_model(directory, family, sources, targets)
    source = pad_with_eos(vocabulary.encode_source(line).token_ids for line in sources)
    target = pad_with_eos(map(vocabulary.encode_target, targets))
    logits = model.compute_logits(source, target)

    for row, (source_line, target_line) in enumerate(pairs):
        # g2tk has one token for a word at any position, which is BART's token with a leading space.
        inputs = tokenizer(f" {source_line}", text_target=f" {target_line}", return_tensors="pt")
        labels = inputs["labels"][0].tolist()
        start = next(i for i, label in enumerate(labels) if label not in tokenizer.all_special_ids)
        stop = labels.index(tokenizer.eos_token_id) + 1
        expected = original(**inputs).logits[0, start:stop, labels[start:stop]]
        target_ids = target[row][target[row] != PAD_ID]
        torch.testing.assert_close(logits[row, : len(target_ids), target_ids], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_incremental_and_forced_decoding_match_the_training_logits(load_family, family):
    model, vocabulary = build_initial_model(load_family(family)[0], family, ["bad cab"], ["sun moon port"])
    source = pad_with_eos([vocabulary.encode_source("bad cab").token_ids])
    target = pad_with_eos([vocabulary.encode_target("sun moon port")])
    expected, decoder_input = model.compute_logits(source, target)[0].softmax(-1), shift_right(target)

    (state,) = model.encode_source(source)
    positions = torch.arange(target.shape[1])
    forced_probs = model.decode_step(decoder_input, positions[None], torch.empty(0), positions, source, state)[0]
    torch.testing.assert_close(forced_probs[:, 0], expected)
    for step in range(target.shape[1]):
        inputs = decoder_input[:, [step]], torch.tensor([[step]]), torch.zeros(1, 1, 1, step + 1), torch.tensor([0])
        probs, state = model.decode_step(*inputs, source, state)
        state = state.reorder_hypotheses(np.array([[0]]))
        torch.testing.assert_close(probs[0, 0], expected[step])


def test_a_word_on_both_sides_starts_from_each_sides_own_tokens(load_family):
    directory, tokenizer, original = load_family("opus")
    model, vocabulary = build_initial_model(directory, "opus", ["bad sun"] * 10, ["bad sun"] * 10)
    embeddings = original.get_input_embeddings().weight
    bad_id, sun_id = vocabulary.encode_target("bad sun")
    assert torch.equal(model.backbone.encoder.embed_tokens.weight[bad_id], embeddings[tokenizer("bad").input_ids[0]])
    for table in (model.backbone.decoder.embed_tokens.weight, model.output_layer.weight):
        assert torch.equal(table[sun_id], embeddings[tokenizer(text_target="sun").input_ids[0]])


@pytest.mark.parametrize("source_lang", [None, "de_DE"])
def test_a_model_saved_without_hub_framing_keeps_its_input_layout(load_family, source_lang):
    initializer = HuggingFaceModelInitializer(str(load_family("mbart50")[0]))
    settings = initializer.get_default_settings({"target_lang": "en_XX"}) | {"source_lang": source_lang}
    del settings["hub_framing"]
    format_1_config = {"arch": "pretrained", "settings": settings, "graphs": {}, "data": {}, "lengths": {}}
    framing = build_model(migrate_config(format_1_config)["model_settings"], 30).framing
    suffix = [EOS_ID, INSERTION_PLACEHOLDER_ID] if source_lang else [EOS_ID]
    assert framing.frame_source(pad_with_eos([[20, 21], [22]])).tolist() == [[20, 21, *suffix], [22, *suffix, 0]]
    assert framing.frame_decoder_input(torch.tensor([[BOS_ID, 20]])).tolist() == [[BOS_ID, 20]]


@pytest.mark.parametrize(
    ("family", "code", "message"),
    [("mbart", "s", "not s"), ("mbart50", "de", "not de"), ("opus", "de_DE", "do not apply")],
)
def test_an_invalid_language_code_is_rejected(load_family, family, code, message):
    with pytest.raises(UsageError, match=message):
        HuggingFaceModelInitializer(str(load_family(family)[0])).get_default_settings({"target_lang": code})


@pytest.mark.parametrize("initializer", [HuggingFaceModelInitializer, HuggingFaceEmbeddingInitializer])
def test_byt5_is_rejected(tiny_hub_model, initializer):
    with pytest.raises(Error, match="byte-level tokenizer"):
        initializer(str(tiny_hub_model("byt5")))


@pytest.mark.parametrize(
    ("has_bfloat16", "arch", "expected"),
    [(False, "pretrained", "float32"), (False, "transformer", "float16"), (True, "pretrained", "bfloat16")],
)
def test_auto_precision_never_selects_float16_for_a_pretrained_model(
    monkeypatch, toy, tmp_path, has_bfloat16, arch, expected
):
    def raise_precision(words, device, seconds, cost, precision, *_):
        raise InterruptedError(precision)

    monkeypatch.setattr(RunSettings, "select_device", lambda _: "cuda")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: has_bfloat16)
    monkeypatch.setattr("g2tk.training.defaults.TrainingBudget", raise_precision)
    corpus = toy / "dev.gloss", toy / "dev.text"
    with pytest.raises(InterruptedError, match=f"^{expected}$"):
        train_model(arch, [corpus], corpus, tmp_path, {"pretrained_model": "unused/model"})


def test_a_pretrained_teacher_does_not_overflow_under_float16_autocast(load_family):
    model, _ = build_initial_model(load_family("flan")[0], "flan", ["bad cab"], ["sun moon"])
    model.backbone.encoder.block[0].layer[1].DenseReluDense.wo.weight *= 1e6
    batch = pad_with_eos([[NUM_SPECIAL_TOKENS]])
    expected = model.compute_token_probs(batch, batch)
    with torch.autocast("cpu", torch.float16):
        assert torch.equal(model.compute_token_probs(batch, batch), expected)


@pytest.fixture
def make_float16_train_step(load_family, monkeypatch):
    """Return a factory of `TrainStep`s whose gradient overflows at any loss scale above 64."""
    monkeypatch.setattr("g2tk.training.train_step._initialize_thread", lambda _: None)

    def make_train_step():
        model, _ = build_initial_model(load_family("t5")[0], "t5", ["bad"], ["sun"])

        def compute_losses(source, target):
            return {"pieces": model.output_layer.bias[0].half().float() * 1000}

        settings = TrainingSettings(optimizer="adam", weight_decay=0.0)
        return TrainStep(model.requires_grad_(), compute_losses, settings, "cpu", "float16", 1)

    return make_train_step


def run_updates(train_step, count):
    """Return whether each of `count` updates was applied."""
    batch = np.array([[EOS_ID]])
    return [bool(train_step.run_update(batch, batch, 0.001, number + 1)) for number in range(count)]


def test_the_loss_scale_persists_between_updates_and_across_a_resume(make_float16_train_step):
    first, resumed = make_float16_train_step(), make_float16_train_step()
    assert run_updates(first, 7) == [False] * 4 + [True] * 3
    resumed.load_state_dict(first.get_state_dict())
    assert resumed.loss_scaler == first.loss_scaler == LossScaler(64, 3)
    assert run_updates(resumed, 2) == [True, True]


def test_a_checkpoint_without_a_loss_scale_resumes_at_the_initial_scale(make_float16_train_step):
    resumed = make_float16_train_step()
    resumed.load_state_dict({name: array for name, array in resumed.get_state_dict().items() if name != "loss_scaler"})
    assert run_updates(resumed, 5) == [False] * 4 + [True]


def test_the_loss_scale_doubles_after_2000_finite_updates():
    scaler = LossScaler(64, 1998)
    scales = []
    for _ in range(3):
        scaler.update_scale(is_finite=True)
        scales.append(scaler.scale)
    assert scales == [64, 128, 128]


@pytest.fixture
def mock_hub(tmp_path):
    """Yield the environment for a loopback hub that has no models, and the list of its requests' user agents."""
    user_agents = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            user_agents.append(self.headers["User-Agent"])
            self.send_error(404)

        do_HEAD = do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        yield {"HF_ENDPOINT": endpoint, "HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path / "hf")}, user_agents
        server.shutdown()


def test_a_hub_name_is_requested_with_telemetry_off(mock_hub, toy, tmp_path):
    env, user_agents = mock_hub
    run_g2tk(*get_train_flags(toy, tmp_path / "model"), "--pretrained-model", "owner/name", env=env, status=1)
    assert user_agents
    assert not any("torch/" in user_agent for user_agent in user_agents)  # Only telemetry adds this field.


@pytest.mark.parametrize("name", ["modle", "models/typo", "./typo", "../typo", "~/typo", "/typo", "a/b/c", "typo/"])
def test_a_missing_local_path_is_not_sent_to_the_hub(monkeypatch, tmp_path, name):
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", lambda *_, **__: pytest.fail("used the hub"))
    with pytest.raises(Error, match="no such directory"):
        HuggingFaceModelInitializer(name)


def test_characters_missing_from_the_tokenizer_are_added(tiny_hub_model):
    glosses = ["$INDEX1^ ÜBER fs-JOHN 手 CAT", '5"wow" IX-3p:i']
    vocabulary = HuggingFaceEmbeddingInitializer(str(tiny_hub_model("t5"))).build_vocabulary(
        compute_statistics(["the cat", "ñu"], glosses), 1000
    )
    for line in glosses:
        ids = vocabulary.encode_target(line)
        assert UNK_ID not in ids and vocabulary.decode_target(ids, vocabulary.encode_source("cat")) == line


def test_frequent_word_is_one_token_initialized_from_its_subwords(tiny_hub_model):
    initializer = HuggingFaceEmbeddingInitializer(str(tiny_hub_model("t5")))
    vocabulary = initializer.build_vocabulary(
        compute_statistics(["the cat"] * 10, ["DOGCAT"] * 9 + ["DOGCAT CATGOAT"]), 1000
    )
    (word_id,) = vocabulary.encode_target("DOGCAT")
    assert len(initializer.get_embedding_rows(vocabulary, TARGET)[word_id]) > 1
    assert len(vocabulary.encode_target("CATGOAT")) > 1


def test_t5_updates_are_proportional_to_lr_scales_that_survive_a_resume(tiny_hub_model, toy, tmp_path):
    flags = get_fine_tuning_flags(toy, tmp_path, tiny_hub_model("t5"))
    states = []
    for update_count, learning_rate in ((1, 0), (3, 0.01)):
        run_g2tk(*flags, "--after-batches", update_count, "--learn-rate", learning_rate, "--valid-lines", 1)
        states.append(ModelDirectory(tmp_path).load_checkpoint().optimizer_state)
    before, after = states
    names = [key.removeprefix("weights.") for key in before if key.startswith("weights.")]
    lr_scales, resumed_lr_scales = (np.concatenate([state[f"lr_scale.{name}"] for name in names]) for state in states)
    assert np.array_equal(lr_scales, resumed_lr_scales) and lr_scales.max() > 10 * lr_scales.min()
    max_changes = np.array([abs(after[f"weights.{name}"] - before[f"weights.{name}"]).max() for name in names])
    relative_changes = max_changes / lr_scales
    assert 0 < relative_changes.max() < 2 * relative_changes.min()


def test_sampled_softmax_gives_most_tokens_no_gradient(tiny_hub_model):
    overrides = HuggingFaceModelInitializer(str(tiny_hub_model("t5"))).get_default_settings({})
    model = build_model(overrides | {"softmax_samples": 20}, 1000)
    model.compute_losses(torch.tensor([[500, EOS_ID]]), torch.tensor([[600, EOS_ID]]))["pieces"].backward()
    has_gradient = model.output_layer.bias.grad != 0
    assert has_gradient[[500, 600]].all() and 5 < has_gradient.sum() < 50


def test_fine_tuned_model_translates_passes_oov_words_through_and_rescores_its_n_best(toy_model, toy):
    model, sources = toy_model("pretrained"), read_file_lines(toy / "test.gloss")
    hypotheses = run_g2tk("decode", "-m", model, stdin=join_lines([*sources, "", "CAT XERXES SEES"])).lines
    assert compute_match_rate(hypotheses[:-2], read_file_lines(toy / "test.text")) >= 0.8
    assert hypotheses[-2] == "" and "xerxes" in hypotheses[-1]
    translator = g2tk.load(model)
    for line, (best, *_) in zip(sources[:4], translator.n_best(sources[:4]), strict=True):
        assert translator.rescore([line], [best.text]) == pytest.approx([best.log_probability], abs=1e-3)


def test_fine_tuning_resumes_without_the_original_or_the_network_and_exits_cleanly(
    tiny_hub_model, mock_hub, toy, tmp_path
):
    env, requests = mock_hub
    original = shutil.copytree(tiny_hub_model("mbart50"), tmp_path / "original")
    flags = get_fine_tuning_flags(toy, tmp_path / "model", original)
    assert "--target-lang" in run_g2tk(*flags, status=2).stderr
    trained = run_g2tk(*flags, "--target-lang", "en_XX", "--after-batches", 2, "--valid-lines", 2, env=env)
    shutil.rmtree(original)
    resumed = run_g2tk(*flags, "--after-batches", 3, "--valid-lines", 2, env=env)
    assert "Resuming at update 2" in resumed.stderr
    assert "nanobind" not in trained.stderr + resumed.stderr
    assert run_g2tk("decode", "-m", tmp_path / "model", stdin="CAT\n", env=env).stderr == ""
    assert not requests


def test_another_architecture_initializes_from_the_subwords_and_embeddings(tiny_hub_model, toy, tmp_path):
    hub_directory = tiny_hub_model("t5")
    flags = "--arch", "levt", "--pretrained-model", hub_directory, "--after-batches", 1, "--learn-rate", 0
    run_g2tk(*get_train_flags(toy, tmp_path, width=64), *flags, *FAST_VALIDATION)
    translator = g2tk.load(tmp_path, precision="float32").members[0]
    words = "cat dog bird horse fish mouse goat sheep duck frog bear wolf sees hears"
    token_ids = translator.vocabulary.encode_source(words).token_ids
    original_ids = transformers.AutoTokenizer.from_pretrained(hub_directory).encode(words, add_special_tokens=False)
    original_embeddings = transformers.AutoModel.from_pretrained(hub_directory).shared.weight.detach()[original_ids]
    embeddings = translator.runtime.model.embedding.weight[token_ids]
    off_diagonal = np.triu_indices(len(token_ids), 1)
    similarities = [torch.corrcoef(rows).numpy()[off_diagonal] for rows in (embeddings, original_embeddings)]
    assert np.corrcoef(*similarities)[0, 1] > 0.7


def test_remote_code_is_never_run(tiny_hub_model, toy, tmp_path):
    hub_directory = shutil.copytree(tiny_hub_model("t5"), tmp_path / "original")
    (hub_directory / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (hub_directory / "config.json").write_text(
        json.dumps({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}})
    )
    flags = get_fine_tuning_flags(toy, tmp_path / "model", hub_directory)
    assert "its own code" in run_g2tk(*flags, stdin="y\n", status=1).stderr and not (tmp_path / "ran").exists()
    untrusted_config = {"d_model": 8, "auto_map": {}, "attn_implementation": "some/kernel"}
    assert huggingface.sanitize_config(untrusted_config) == {"d_model": 8}


def test_without_the_extra_the_error_gives_the_install_command(toy_model, tmp_path):
    (tmp_path / "transformers.py").write_text("raise ImportError")
    process = run_g2tk("decode", "-m", toy_model("pretrained"), env={"PYTHONPATH": str(tmp_path)}, status=1)
    assert "pip install '.[pretrained]'" in process.stderr
