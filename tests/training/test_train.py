import gzip
import os
import shutil
import threading
from functools import partial

import pytest
import torch

from tests.fork_setup import limit_default_update_count, mock_validation_scores
from tests.helpers import (
    FAST_VALIDATION,
    get_train_flags,
    read_file_lines,
    read_log_events,
    run_g2tk,
    run_g2tk_json,
    write_file_lines,
)


def test_default_settings_fit_a_single_pair_and_stop_without_a_limit(tmp_path):
    source = write_file_lines(tmp_path / "a", ["Hallo Welt"])
    target = write_file_lines(tmp_path / "b", ["WELT $GEST-OFF^ </s> IX-1p"])
    arguments = "train", "-t", source, target, "--valid-sets", source, target, "-m", tmp_path / "m", "--cpu-threads", 1
    process = run_g2tk(*arguments, setup=partial(limit_default_update_count, 100))
    assert read_log_events(tmp_path / "m")[-1]["event"] == "finished"
    assert not process.stdout
    assert "dev BLEU" in process.stderr and "left" in process.stderr and "\r" not in process.stderr
    assert run_g2tk("decode", "-m", tmp_path / "m", source).lines == read_file_lines(target)


def test_pipes_gzip_blank_sides_and_long_lines(toy, tmp_path):
    sources, targets = read_file_lines(toy / "train.gloss")[:200], read_file_lines(toy / "train.text")[:200]
    clean_paths = [
        write_file_lines(tmp_path / "clean.a", [*sources, "CAT " * 300]),
        write_file_lines(tmp_path / "clean.b", [*targets, "cat"]),
    ]
    (tmp_path / "a.gz").write_bytes(
        gzip.compress("\r\n".join(["\ufeffDOG", "", *read_file_lines(clean_paths[0])]).encode())
    )
    os.mkfifo(tmp_path / "b")
    threading.Thread(
        target=write_file_lines, args=[tmp_path / "b", ["", "cat", *read_file_lines(clean_paths[1])]], daemon=True
    ).start()
    flags = "--after-batches", 5, "--valid-freq", 5, *FAST_VALIDATION
    process = run_g2tk(*get_train_flags(toy, tmp_path / "m"), *flags, "-t", tmp_path / "a.gz", tmp_path / "b")
    assert "200 pairs" in process.stderr and "2 with a blank side, 1 longer than --max-length 256" in process.stderr
    run_g2tk(*get_train_flags(toy, tmp_path / "clean"), *flags, "-t", *clean_paths)
    assert read_log_events(tmp_path / "m")[1]["losses"] == read_log_events(tmp_path / "clean")[1]["losses"]


def test_unequal_line_counts_are_rejected_before_any_output(toy, tmp_path):
    error = run_g2tk(
        *get_train_flags(toy, tmp_path / "m"), "-t", toy / "train.gloss", toy / "dev.text", status=1
    ).stderr
    assert "train.gloss has 2000 lines" in error and "dev.text has 50" in error and not (tmp_path / "m").exists()


def test_flag_overrides_a_marian_config_file(toy, tmp_path):
    config = [
        f"train-sets: [{toy}/train.text, {toy}/train.gloss]",
        "valid-sets:", f"  - {toy}/dev.text", f"  - {toy}/dev.gloss", f"model: {tmp_path}/m", "valid-lines: 3",
        "dim-emb: 512", "enc_depth: 1", "dec-depth: 2", "transformer-heads: 8", "learn-rate: 3e-4", "cpu-threads: 1",
        "optimizer: adam", "copy-gate: false", "both-directions: true", "after-batches: 2", "valid-freq: 5000u",
    ]  # fmt: skip
    run_g2tk("train", "--config", write_file_lines(tmp_path / "config.yml", config), "--dim-emb", 32)
    saved_settings = run_g2tk_json("info", tmp_path / "m")["settings"]
    names = "dim-emb", "enc-depth", "transformer-heads", "learn-rate", "optimizer", "copy-gate", "both-directions"
    assert [saved_settings[name] for name in names] == [32, 1, 8, 0.0003, "adam", False, True]


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--max-time soon", "--max-time"),
        ("--dim-emb 30", "--transformer-heads"),
        ("--dropout 2", "dropout"),
        ("--learn-rate nan", "--learn-rate"),
        ("--pointer-weight 1", "does not apply"),
        ("--arch diffuseq --enc-depth 2", "does not apply"),
        ("--devices 99", "GPU 99"),
    ],
)
def test_bad_settings_are_usage_errors(toy, tmp_path, flags, expected_message):
    assert expected_message in run_g2tk(*get_train_flags(toy, tmp_path), *flags.split(), status=2).stderr
    assert not (tmp_path / "model.json").exists()


@pytest.mark.parametrize("content", ["dim-embed: 3", "[1, 2", "just text", "dim-emb: [1, 2]", "seed: {a: b}"])
def test_bad_config_files_are_usage_errors(toy, tmp_path, content):
    arguments = "-t", toy / "dev.text", toy / "dev.gloss", "--valid-sets", toy / "dev.text", toy / "dev.gloss"
    run_g2tk("train", *arguments, "-m", tmp_path / "m", "-c", write_file_lines(tmp_path / "c.yml", [content]), status=2)


def test_constant_dev_bleu_triggers_early_stopping(toy, tmp_path):
    references = write_file_lines(tmp_path / "other", ["nothing like it"] * 50)
    flags = "--valid-sets", toy / "dev.gloss", references, "--valid-freq", 10, "--early-stopping", 2
    run_g2tk(*get_train_flags(toy, tmp_path / "m"), *flags, "--valid-lines", 10)
    _, *validations, last_event = read_log_events(tmp_path / "m")
    assert [event["dev_bleu"] for event in validations] == [0, 0, 0] and last_event["reason"] == "no gain on dev"
    assert validations[-1]["losses"]["pieces"] < validations[0]["losses"]["pieces"]


@pytest.mark.parametrize(("scores", "expected_update"), [((40, 50, 49), 3), ((40, 50, 30), 2), ((50, 49, 30), 1)])
def test_the_last_weights_are_kept_unless_earlier_ones_are_clearly_better(toy, tmp_path, scores, expected_update):
    flags = "--after-batches", 3, "--valid-freq", 1, "--valid-lines", 20
    run_g2tk(*get_train_flags(toy, tmp_path / "model"), *flags, setup=partial(mock_validation_scores, scores))
    assert run_g2tk_json("info", tmp_path / "model")["update"] == expected_update


@pytest.mark.parametrize("name", ["model.npz", "model.json", "vocabulary.json"])
def test_directory_with_another_tools_model_is_unchanged(toy, tmp_path, name):
    (tmp_path / name).write_text("{}")
    run_g2tk(*get_train_flags(toy, tmp_path), status=1)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_resume_rejects_changed_data_or_immutable_settings(model, demo, tmp_path):
    model_copy = shutil.copytree(model, tmp_path / "model")
    original_files = {path: path.read_bytes() for path in model_copy.iterdir()}
    for flags, expected_message in (
        (["--dim-emb", 32], "--dim-emb 64, not 32"),
        (["--arch", "levt"], "--arch transformer, not levt"),
        (["--seed", 2], "--seed 1, not 2"),
        (["-t", demo / "train.text", demo / "train.gloss"], "other training data"),
    ):
        assert expected_message in run_g2tk(*get_train_flags(demo, model_copy, width=64), *flags, status=1).stderr
    assert {path: path.read_bytes() for path in model_copy.iterdir()} == original_files


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_trained_on_a_gpu_decodes_on_a_cpu(toy, tmp_path):
    run_g2tk(*get_train_flags(toy, tmp_path, width=64), "--device", "cuda", "--after-batches", 400)
    hypotheses = run_g2tk("decode", "-m", tmp_path, "--device", "cpu", toy / "test.gloss").stdout
    assert run_g2tk_json("score", "--ref", toy / "test.text", stdin=hypotheses)["bleu"]["score"] > 90


def test_r_drop_with_a_sampled_softmax_in_bfloat16(toy, tmp_path):
    flags = "--precision", "bfloat16", "--dropout", 0.1, "--r-drop", 1, "--softmax-samples", 10, "--after-batches", 3
    run_g2tk(*get_train_flags(toy, tmp_path), *flags, "--valid-freq", 3, *FAST_VALIDATION)
    losses = read_log_events(tmp_path)[1]["losses"]
    assert 0 < losses["r-drop"] < losses["pieces"] < 10
