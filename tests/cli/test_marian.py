import pytest

from tests.helpers import FAST_VALIDATION, get_train_flags, run_g2tk

MARIAN_TRAIN_COMMAND = (
    "train --model model/model.npz --type transformer --train-sets a b --max-length 100 --vocabs v.yml v.yml "
    "--mini-batch-fit -w 10000 --valid-freq 5000 --valid-metrics cross-entropy bleu --valid-sets c d "
    "--optimizer-params 0.9 0.98 1e-09 --tied-embeddings-all --devices 0 --seed 1111 --exponential-smoothing"
)


def test_one_error_lists_every_unsupported_option():
    error = run_g2tk(*MARIAN_TRAIN_COMMAND.split(), status=2).stderr
    unsupported_flags = (
        "--vocabs",
        "--mini-batch-fit",
        "-w ",
        "--valid-metrics",
        "--optimizer-params",
        "--tied-embeddings-all",
    )
    assert all(flag in error for flag in unsupported_flags) and "--max-length" not in error and error.count("\n") == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("decode -m model.npz -v v.yml v.yml -b 6 -n 0.6", "-v (a model has its own vocabulary)"),
        ("decode -m model -d 0 1", "-d takes one GPU"),
        ("train --dim-vocabs 8000 6000", "--dim-vocabs takes one size"),
        ("decode -m model --beam-sise 2", "--beam-size"),
    ],
)
def test_marian_usage_gets_a_hint(command, message):
    assert message in run_g2tk(*command.split(), status=2).stderr


def test_flags_that_marian_takes_with_no_value(toy, tmp_path):
    run_g2tk(*get_train_flags(toy, tmp_path), "--exponential-smoothing", "--after-batches", 1, *FAST_VALIDATION)
    without_value, with_value = (
        run_g2tk("decode", "-m", tmp_path, *flags, "--n-best", stdin="CAT\n") for flags in (["-n"], ["-n", 1])
    )
    assert (
        without_value.lines == with_value.lines != run_g2tk("decode", "-m", tmp_path, "--n-best", stdin="CAT\n").lines
    )
