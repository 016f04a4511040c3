"""Everything that a released format stored must open, completely, in every later release.

The directories beside this file were written from the bundled synthetic corpus, by the code that introduced their
format. For format 1, `expected-state.json` has each parameter's shape, and the CRC-32 of its optimizer state.
The ratings follow a rule, and are no person's. Never rewrite these files: for a new format, add a directory.
"""

import json
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import g2tk
from g2tk.evaluation.assessment import database
from g2tk.storage import model_directory
from g2tk.storage.migration import migrate_tensor_name
from g2tk.training.train import train_model
from g2tk.training.trainer import Trainer
from tests.helpers import compute_match_rate, read_file_lines, run_g2tk, run_g2tk_json

HERE = Path(__file__).parent
MODELS, STUDIES = sorted(HERE.glob("model-*/*/")), sorted(HERE.glob("ratings-*/"))
# Stored output lines that have changed on purpose, by model.
CHANGED_LINES = {
    # This model's output was stored before beam search had a margin. With `beam_margin=1000` it is unchanged.
    ("transformer", "Xaver buy a 4711 buy in the book in the?"): "Buy a 4711 buy in the book Xaver.",
    # An OOV word that the model omits now goes beside the copy of its neighbour in the source, XAVER BUY.
    ("pretrained-mbart", "Xaver a buys 4711 a book."): "A Xaver buys 4711 a book.",
    # No capital is added inside an OOV word, and a number keeps its sign.
    ("transformer-default", "Did Quirin'S a key."): "Did Quirin's a key.",
    ("transformer-default", "Anna buyed a 777Kg apple."): "Anna buyed a 777kg apple.",
    ("transformer-default", "5 farmers sells egg."): "A farmer -5 sell.",
}
# The kind of optimizer state for each key of `expected-state.json`.
STATE_KINDS = {
    "weights": "weights",
    "average": "ema",
    "momentum": "exp_avg",
    "variance": "exp_avg_sq",
    "paces": "lr_scale",
    "ngram_momentum": "factor_exp_avg",
    "ngram_variance": "factor_exp_avg_sq",
}


def test_the_present_formats_have_fixtures():
    assert (
        HERE / f"model-{model_directory.FORMAT_VERSION}/transformer" in MODELS
        and HERE / f"ratings-{database.FORMAT_VERSION}" in STUDIES
    )


def get_fixture_id(path):
    return f"{path.parent.name}-{path.name}"


def list_models_with(file_name):
    return [path for path in MODELS if (path / file_name).exists()]


@pytest.mark.parametrize("stored", MODELS, ids=get_fixture_id)
def test_float32_output_is_unchanged(stored):
    translations = g2tk.load(stored, precision="float32").translate(read_file_lines(stored.parent / "input.gloss"))
    expected = read_file_lines(stored / "expected-float32.text")
    assert translations == [CHANGED_LINES.get((stored.name, line), line) for line in expected]


def test_oov_words_keep_their_characters_unlike_in_the_stored_output():
    stored = HERE / "model-1" / "transformer-default"
    translations = g2tk.load(stored, precision="float32").translate(read_file_lines(stored.parent / "unseen.gloss"))
    expected = read_file_lines(stored / "expected-unseen.text")
    assert translations == [CHANGED_LINES.get((stored.name, line), line) for line in expected]


@pytest.mark.parametrize("stored", list_models_with("expected-int8.text"), ids=get_fixture_id)
def test_int8_output_is_unchanged_up_to_rounding(stored):
    translations = run_g2tk("decode", "-m", stored, "--precision", "int8", stored.parent / "input.gloss").lines
    assert (
        compute_match_rate(translations, read_file_lines(stored / "expected-int8.text")) >= 0.8
    )  # Processors round differently.


def resume_without_training(stored, directory, monkeypatch):
    """Resume a copy of the model `stored` in `directory`, and return its restored optimizer state by name."""
    trainers = []
    monkeypatch.setattr(Trainer, "run_training", lambda trainer: trainers.append(trainer))
    corpus_paths = stored.parent / "corpus.gloss", stored.parent / "corpus.text"
    config = model_directory.ModelDirectory(stored).load_config()
    flags = {"after_batches": 10**6, "pretrained_model": config.training_settings["pretrained_model"], "cpu_threads": 1}
    train_model(config.arch, [corpus_paths], corpus_paths, shutil.copytree(stored, directory), flags)
    train_step = trainers[0].train_step
    parameters = {f"weights.{name}": value.detach().numpy() for name, value in train_step.model.named_parameters()}
    return train_step.get_state_dict() | parameters


@pytest.mark.parametrize("stored", list_models_with("expected-state.json"), ids=get_fixture_id)
def test_resuming_format_1_restores_every_tensor(stored, tmp_path, monkeypatch):
    state = resume_without_training(stored, tmp_path / "model", monkeypatch)
    for old_name, checksums in json.loads((stored / "expected-state.json").read_text()).items():
        name = migrate_tensor_name(old_name)
        assert list(state[f"weights.{name}"].shape) == checksums.pop("shape")
        assert {key: zlib.crc32(state.pop(f"{STATE_KINDS[key]}.{name}").tobytes()) for key in checksums} == checksums
    assert all(name.startswith("lr_scale.") and value == 1 for name, value in state.items())
    # The run was stopped after it had converted only `model.json`.
    sources = read_file_lines(stored.parent / "input.gloss")[:3]
    assert g2tk.load(tmp_path / "model").translate(sources) == g2tk.load(stored).translate(sources)


def test_resuming_format_2_restores_every_tensor(tmp_path, monkeypatch):
    stored = HERE / "model-2" / "transformer"
    state = resume_without_training(stored, tmp_path / "model", monkeypatch)
    expected = load_file(stored / "checkpoint.safetensors")
    assert state.keys() == {name for name in expected if not name.startswith("best.")}
    assert all(np.array_equal(value, expected[name]) for name, value in state.items())


def test_reading_changes_no_file_and_training_on_writes_the_current_format(tmp_path):
    stored = HERE / "model-1" / "transformer"
    model = shutil.copytree(stored, tmp_path / "model")
    report = run_g2tk_json("info", model)
    run_g2tk("decode", "-m", model, stdin="BOOK\n")
    assert {path.name: path.read_bytes() for path in model.iterdir()} == {
        path.name: path.read_bytes() for path in stored.iterdir()
    }
    assert (report["format"], report["data"]["pieces"], report["settings"]["local-attention"]) == (1, 300, False)
    corpus_paths = stored.parent / "corpus.gloss", stored.parent / "corpus.text"
    for update_count in (600, 602):
        flags = "-t", *corpus_paths, "--valid-sets", *corpus_paths, "--after-batches", update_count + 2
        assert f"Resuming at update {update_count}." in run_g2tk("train", "-m", model, *flags).stderr
    new_report = run_g2tk_json("info", model)
    assert new_report["format"] == model_directory.FORMAT_VERSION
    assert new_report["dev_bleu"] > 0.9 * report["dev_bleu"] > 10


def test_an_origin_file_keeps_each_signer_in_one_split(tmp_path):
    paths = [HERE / "origin-1" / f"all.{suffix}" for suffix in ("text", "gloss", "origin")]
    run_g2tk("split", *paths, "--by", "signer", "--ratio", "2,1,1", "--out", tmp_path)
    splits = [read_file_lines(tmp_path / f"{split}.origin") for split in ("train", "dev", "test")]
    assert [len({json.loads(line)["signer"] for line in origins}) for origins in splits] == [2, 1, 1]
    assert sorted(line for origins in splits for line in origins) == sorted(read_file_lines(paths[2]))


@pytest.mark.parametrize("stored", STUDIES, ids=lambda path: path.name)
def test_ratings_give_the_same_figures_and_a_newer_format_is_refused(stored, tmp_path):
    copy = shutil.copy(stored / "ratings.db", tmp_path)
    actual = json.loads(
        run_g2tk("assess", "analyze", "--db", copy, "--format", "json").stdout, parse_float=round_number
    )
    expected = json.loads((stored / "expected.json").read_text(), parse_float=round_number)
    assert {key: actual[key] for key in expected} == expected
    with closing(sqlite3.connect(copy)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "Upgrade g2tk" in run_g2tk("assess", "analyze", "--db", copy, status=1).stderr


def round_number(text):
    return round(float(text), 6)
