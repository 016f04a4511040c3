"""Several corpora, tags, warm starts and teachers."""

import json
from collections import Counter

import pytest

import g2tk
from g2tk.special_tokens import UNK_ID
from g2tk.training.sampler import CorpusMixture
from tests.helpers import (
    FAST_VALIDATION,
    compute_match_rate,
    get_train_flags,
    read_file_lines,
    run_g2tk,
    run_g2tk_json,
    write_file_lines,
)


def transform_corpus(toy, output_directory, transform_target, line_count=None):
    output_directory.mkdir()
    for split in ("train", "dev", "test"):
        write_file_lines(output_directory / f"{split}.gloss", read_file_lines(toy / f"{split}.gloss")[:line_count])
        write_file_lines(
            output_directory / f"{split}.text",
            map(transform_target, read_file_lines(toy / f"{split}.text")[:line_count]),
        )
    return output_directory


def compute_accuracy(model, data, *flags):
    return compute_match_rate(
        run_g2tk("decode", "-m", model, data / "test.gloss", *flags).lines, read_file_lines(data / "test.text")
    )


@pytest.mark.parametrize(("weights", "expected_counts"), [(None, [10, 2, 8]), ("1,0.5,3", [10, 5, 30])])
def test_mixture_samples_by_weight_and_covers_every_pair(weights, expected_counts):
    epochs = [CorpusMixture([10, 20, 80], weights, 1).get_pair_indices(epoch).tolist() for epoch in range(10)]
    for pairs in epochs:
        assert list(Counter((pair >= 10) + (pair >= 30) for pair in pairs).values()) == expected_counts
    assert {pair for pairs in epochs for pair in pairs} == set(range(110))


def test_tag_is_one_token_that_selects_the_target_language(toy, tmp_path):
    long_corpus, short_corpus = (
        transform_corpus(toy, tmp_path / name, transform_target)
        for name, transform_target in (("a", str), ("b", lambda x: x[4:]))
    )
    for data, tag in ((long_corpus, "<2long>"), (short_corpus, "<2short>")):
        write_file_lines(data / "train.gloss", run_g2tk("augment", "tag", tag, toy / "train.gloss").lines)
    model = tmp_path / "model"
    flags = (
        *get_train_flags(long_corpus, model, width=64),
        "-t",
        short_corpus / "train.gloss",
        short_corpus / "train.text",
    )
    assert "3 numbers for 2" in run_g2tk(*flags, "--train-weights", "1,1,1", status=2).stderr
    run_g2tk(*flags, "--train-weights", "2,1", "--after-batches", 300, "--valid-freq", 300, "--mini-batch-words", 300)
    assert (
        compute_accuracy(model, long_corpus) >= 0.9
        and compute_accuracy(model, short_corpus, "--tag", "<2short>") >= 0.9
    )
    vocabulary = g2tk.load(model).members[0].vocabulary
    assert [len(vocabulary.encode_source(line).token_ids) for line in ("<2SHORT> CAT", "CAT", "<2short>")] == [2, 2, 0]
    long_line = "<2short> " + " ".join(read_file_lines(toy / "test.gloss")[:8])
    assert not {"the", "<2short>"} & set(run_g2tk("decode", "-m", model, stdin=long_line).stdout.split())
    assert "<2long> <2short>" in run_g2tk("decode", "-m", model, "--tag", "<bt>", status=2).stderr


def test_warm_start_keeps_the_parent_weights_and_extends_the_vocabulary(toy_model, toy, tmp_path):
    parent, data = (
        toy_model("transformer"),
        transform_corpus(toy, tmp_path / "data", lambda x: x.replace("near", "καν"), 100),
    )
    flags = *get_train_flags(data, tmp_path / "model", width=None), "--pretrained-model", parent
    assert "--dim-emb 64" in run_g2tk(*flags, "--dim-emb", 32, status=2).stderr
    run_g2tk(*flags, "--after-batches", 80, "--valid-freq", 80, "--learn-rate", 0.004, "--word-dropout", 0)
    parent_vocabulary, vocabulary = (
        g2tk.load(directory).members[0].vocabulary for directory in (parent, tmp_path / "model")
    )
    assert vocabulary.tokens[
        : len(parent_vocabulary)
    ] == parent_vocabulary.tokens and UNK_ID not in vocabulary.encode_target("καν")
    assert compute_accuracy(tmp_path / "model", data) >= 0.85


@pytest.mark.parametrize(("arch", "method"), [("transformer", "distribution"), ("levt", "translations")])
def test_distillation_overrides_incorrect_references(toy_model, toy, tmp_path, arch, method):
    data, model = transform_corpus(toy, tmp_path / "data", str), tmp_path / "model"
    write_file_lines(data / "train.text", [line.replace("near", "the") for line in read_file_lines(toy / "train.text")])
    flags = *get_train_flags(data, model, width=64), "--arch", arch, "--teacher", toy_model("transformer")
    run_g2tk(*flags, "--after-batches", 100, "--valid-freq", 100)
    assert run_g2tk_json("info", model)["settings"]["distil"] == method
    assert "Resuming" in run_g2tk(*flags, "--after-batches", 110, "--valid-freq", 110).stderr
    hypotheses = run_g2tk("decode", "-m", model, toy / "test.gloss").stdout
    assert hypotheses.count("near") >= 0.8 * (toy / "test.text").read_text().count("near")


def test_a_student_takes_a_fine_tuned_teachers_vocabulary(toy_model, toy, tmp_path):
    flags = (
        *get_train_flags(toy, tmp_path),
        "--teacher",
        toy_model("pretrained"),
        "--after-batches",
        1,
        *FAST_VALIDATION,
    )
    assert "autoregressive" in run_g2tk(*flags, "--arch", "levt", "--distil", "distribution", status=2).stderr
    assert "distribution" in run_g2tk(*flags).stderr


def test_a_config_file_lists_several_corpora(toy, tmp_path):
    pair = [str(toy / "dev.gloss"), str(toy / "dev.text")]
    settings = {
        "train-sets": [pair, pair],
        "valid-sets": pair,
        "train-weights": [2, 1],
        "after-batches": 1,
        "valid-lines": 2,
    }
    run_g2tk(
        "train",
        "-m",
        tmp_path / "model",
        "-c",
        write_file_lines(tmp_path / "run.yml", [json.dumps(settings)]),
        "--dim-emb",
        16,
    )
    summary = run_g2tk_json("info", tmp_path / "model")
    assert summary["data"]["pairs"] == 100 and summary["settings"]["train-weights"] == "2,1"
