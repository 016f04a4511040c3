"""Repeating the command of a finished run changes the model only if training continues."""

import hashlib
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from g2tk.training import validation
from g2tk.training.parallel_corpus import ParallelCorpus
from g2tk.training.train import train_model
from tests.helpers import FAST_VALIDATION, get_train_flags, read_log_events, run_g2tk, run_g2tk_json, write_file_lines


def get_file_states(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.glob("[!.]*")}


@settings(max_examples=12)
@given(
    st.fixed_dictionaries(
        {"after_batches": st.integers(1, 400)},
        optional={
            "max_time": st.integers(1, 5000),
            "after_epochs": st.integers(1, 99),
            "early_stopping": st.integers(0, 9),
            "learn_rate": st.sampled_from([0.001, 0.1]),
        },
    )
    | st.fixed_dictionaries({"max_time": st.just(1)})
)
def test_a_run_that_does_no_training_changes_no_file(toy_model, toy, tmp_path_factory, overrides):
    model = shutil.copytree(toy_model("transformer"), tmp_path_factory.mktemp("finished") / "model")
    states = get_file_states(model)
    train_paths, dev_paths = ([toy / f"{split}.gloss", toy / f"{split}.text"] for split in ("train", "dev"))
    assert train_model("transformer", [train_paths], dev_paths, model, overrides) == 0
    assert get_file_states(model) == states


def test_settings_that_were_not_applied_are_named(toy_model, toy, tmp_path):
    model = shutil.copytree(toy_model("transformer"), tmp_path / "model")
    flags = "--after-batches", 400, "--learn-rate", 0.001, "--dropout", 0.3, "--quiet"
    error = run_g2tk(*get_train_flags(toy, model, width=64), *flags).stderr
    assert "Not applied" in error and "--learn-rate 0.001 (was 0.008)" in error and "dropout 0.3" in error
    assert "--weight-decay" not in error


def test_interrupted_tuning_keeps_the_previous_search_settings(toy, tmp_path, monkeypatch):
    train_paths, dev_paths = ([toy / f"{split}.gloss", toy / f"{split}.text"] for split in ("train", "dev"))
    tuned_settings, tune_search = {"word_penalty": -1.25, "repeat_penalty": 0.0}, validation.Validator.tune_search
    overrides = {"dim_emb": 16, "valid_lines": 2, "cpu_threads": 1}
    monkeypatch.setattr(validation.Validator, "tune_search", lambda *_: (tuned_settings, 1.0))
    train_model("transformer", [train_paths], dev_paths, tmp_path, overrides | {"after_batches": 1})
    monkeypatch.setattr(
        validation.Validator,
        "tune_search",
        lambda self, weights, _, previous: tune_search(self, weights, lambda: False, previous),
    )
    train_model("transformer", [train_paths], dev_paths, tmp_path, overrides | {"after_batches": 2})
    assert read_log_events(tmp_path)[-1]["update"] == 2 and run_g2tk_json("info", tmp_path)["search"] == tuned_settings


@pytest.mark.parametrize(
    ("flags", "expected_updates"),
    [
        ("--after 3u --after-epochs 0 --after-batches 0 --exponential-smoothing 0 --dim-vocabs 0 0", 3),
        ("--after 2e,1ku --mini-batch-words 100000", 2),
        ("--after 0.5kt --mini-batch-words 100000", 2),  # An epoch has about 300 target tokens.
    ],
)
def test_marian_length_limits_set_the_update_count(toy, tmp_path, flags, expected_updates):
    dev_paths = toy / "dev.gloss", toy / "dev.text"
    run_g2tk(
        "train",
        "-t",
        *dev_paths,
        "--valid-sets",
        *dev_paths,
        "-m",
        tmp_path,
        "--no-both-directions",
        *FAST_VALIDATION,
        "--dim-emb",
        16,
        *flags.split(),
    )
    assert read_log_events(tmp_path)[-1]["update"] == expected_updates


def test_invisible_characters_count_in_the_corpus_checksum_but_not_in_training(tmp_path):
    target = write_file_lines(tmp_path / "target", ["RAIN", "SNOW"])
    corpus = ParallelCorpus([write_file_lines(tmp_path / "source", ["re\u00adgen", "\u200b"]), target])
    assert list(corpus) == [("regen", "RAIN")] and (corpus.pair_count, corpus.blank_pair_count, corpus.word_count) == (
        1,
        1,
        2,
    )
    assert corpus.checksum == hashlib.sha256("re\u00adgen\tRAIN\n\u200b\tSNOW\n".encode()).hexdigest()
