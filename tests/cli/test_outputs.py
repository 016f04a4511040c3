"""No command changes an input, another run's output or a model by accident, or exits 0 with incomplete output."""

import os
import shutil
import subprocess
import time
from functools import partial

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from g2tk.cli import options
from g2tk.cli.main import cli
from g2tk.files import atomic_write
from tests.fork_setup import break_stderr_pipe, set_environment
from tests.helpers import (
    FAST_VALIDATION,
    get_train_flags,
    read_file_lines,
    run_g2tk,
    start_g2tk,
    write_file_lines,
)


def iter_parameters(group=cli):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from ((name, parameter) for parameter in command.params)
        if isinstance(command, click.Group):
            yield from iter_parameters(command)


def test_every_file_parameter_is_seen_by_the_overwrite_check():
    file_parameters = [(name, item) for name, item in iter_parameters() if "FILE" in (item.metavar or "")]
    assert len(file_parameters) >= 2
    for name, parameter in file_parameters:
        types = getattr(parameter.type, "types", [parameter.type])
        assert set(types) <= {options.INPUT, options.OUTPUT, options.DATABASE}, (name, parameter.name)


@pytest.mark.parametrize(
    "command",
    [
        "decode -m MODEL -c settings -o settings source",
        "decode -m MODEL -o settings -c settings source",
        "decode -m MODEL --inventory words -o words source",
        "decode -m MODEL -c names-words -o words source",
        "decode -m MODEL --prefix-file words -o link source",
        "augment forward -m MODEL --mono source --inventory words --out new words",
        "augment multilingual source source --other words source <2en> --out new words",
        "clean source source --also words words --out new new2",
        "rescore -m MODEL source words -o ./words",
    ],
)
def test_an_output_that_is_an_input_is_rejected(command, toy_model, tmp_path):
    contents = {"settings": "beam-size: 2", "names-words": "inventory: words", "words": "cat", "source": "CAT"}
    for name, line in contents.items():
        write_file_lines(tmp_path / name, [line])
    (tmp_path / "link").symlink_to("words")
    arguments = [toy_model("transformer") if word == "MODEL" else word for word in command.split()]
    assert "also an input" in run_g2tk(*arguments, cwd=tmp_path, status=2).stderr
    assert {name: read_file_lines(tmp_path / name)[0] for name in contents} == contents


def test_two_outputs_cannot_be_one_file_through_a_link(tmp_path):
    source = write_file_lines(tmp_path / "source", ["a"])
    (tmp_path / "link").symlink_to("out")
    assert "same file" in run_g2tk("clean", source, source, "--out", "out", "link", cwd=tmp_path, status=2).stderr


def test_an_output_cannot_replace_a_file_of_a_model(toy_model, toy, tmp_path):
    model = shutil.copytree(toy_model("transformer"), tmp_path / "model")
    weights = (model / "weights.safetensors").read_bytes()
    arguments = "decode", "-m", model, toy / "test.gloss", "-o"
    assert "a file of the model" in run_g2tk(*arguments, model / "weights.safetensors", status=2).stderr
    assert (model / "weights.safetensors").read_bytes() == weights
    run_g2tk(*arguments, write_file_lines(model / "test.hyp", ["old"]))
    assert len(read_file_lines(model / "test.hyp")) == 50


def test_a_read_only_output_is_rejected_and_another_mode_is_kept(tmp_path):
    source, output = write_file_lines(tmp_path / "source", ["a"]), write_file_lines(tmp_path / "out", ["old"])
    output.chmod(0o444)
    assert "read-only" in run_g2tk("clean", source, source, "--out", tmp_path / "new", output, status=1).stderr
    assert read_file_lines(output) == ["old"] and not (tmp_path / "new").exists()
    output.chmod(0o600)
    run_g2tk("clean", source, source, "--out", tmp_path / "new", output)
    assert read_file_lines(output) == ["a"] and output.stat().st_mode & 0o777 == 0o600


@given(st.permutations([0, 0, 0, 1, 1, 1, 2, 2, 2]))
def test_interleaved_writers_each_write_a_complete_file(tmp_path_factory, schedule):
    path = tmp_path_factory.mktemp("writers") / "out"

    def write_in_steps(content):
        with atomic_write(path) as stream:
            for _ in range(2):
                stream.write(content)
                stream.flush()
                yield
        assert path.read_bytes() == 2 * content

    writers = [write_in_steps(content) for content in (b"a", b"b", b"c")]
    for index in schedule:
        next(writers[index], None)
    assert os.listdir(path.parent) == ["out"]


def test_the_temporary_file_of_a_killed_run_is_removed_by_the_next_one(toy_model, tmp_path):
    arguments = "decode", "-m", toy_model("transformer"), "-o", tmp_path / "out"
    with start_g2tk(*arguments, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"CAT DOG SEES\n")
        process.stdin.flush()
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.iterdir()):
            time.sleep(0.02)
        process.kill()
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]
    run_g2tk(*arguments, stdin="CAT\n")
    assert os.listdir(tmp_path) == ["out"]


def test_a_file_is_completed_after_standard_output_was_closed(tmp_path):
    rows = [f"line {index}" for index in range(50_000)]
    source = write_file_lines(tmp_path / "source", rows)
    with start_g2tk("clean", source, source, "--out", "-", tmp_path / "out", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 0 and read_file_lines(tmp_path / "out") == rows


def test_a_closed_named_pipe_is_an_error_if_a_file_is_left_unwritten(tmp_path):
    source = write_file_lines(tmp_path / "source", (f"line {index}" for index in range(50_000)))
    os.mkfifo(tmp_path / "pipe")
    arguments = "clean", source, source, "--out", tmp_path / "pipe", tmp_path / "out"
    with start_g2tk(*arguments, stderr=subprocess.PIPE, text=True) as process:
        with open(tmp_path / "pipe") as pipe:
            pipe.readline()
        assert "out was not written" in process.stderr.read()
    assert process.returncode == 1


def test_closed_stderr_does_not_stop_training(toy, tmp_path):
    flags = "--after-batches", 6, "--valid-freq", 2, *FAST_VALIDATION
    run_g2tk(*get_train_flags(toy, tmp_path), *flags, setup=break_stderr_pipe)
    assert '"finished", "update": 6' in read_file_lines(tmp_path / "log.jsonl")[-1]


def test_a_tilde_is_the_home_directory_in_flags_and_config_files(toy_model, tmp_path):
    home = tmp_path / "home"
    shutil.copytree(toy_model("transformer"), home / "model")
    write_file_lines(home / "words", ["cat"])
    write_file_lines(home / "settings.yml", ["model: ~/model", "inventory: ~/words", "output: ~/out"])
    setup = partial(set_environment, HOME=str(home))
    run_g2tk("decode", "--config=~/settings.yml", stdin="CAT\n", cwd=tmp_path, setup=setup)
    assert set(read_file_lines(home / "out")[0].split()) == {"cat"} and os.listdir(tmp_path) == ["home"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("copy-gate:", "`copy-gate` has no value"),
        ("copy-gate: null", "`copy-gate` has no value"),
        ("copy-gate: perhaps", "`copy-gate` takes true or false"),
        ("model:", "`model` has no value"),
        ("model: {a: b}", "`model` takes one value"),
        ("quiet: [true, false]", "`quiet` takes one value"),
        ("arch: [levt, transformer]", "`arch` takes one value"),
        ("valid-sets: [a]", "`valid-sets` takes 2 values"),
        ("train-sets: [[a, b], c]", "`train-sets` takes 2 values"),
        ("seed: 1\nseed: 2", "`seed` is given twice"),
        ("vocabs: [a, b]\nworkspace: 9\nnonsense: 1", "`workspace` is not a setting (memory"),
    ],
)
def test_a_bad_config_value_names_its_key(content, message, tmp_path):
    error = run_g2tk("train", "-c", write_file_lines(tmp_path / "settings.yml", [content]), status=2).stderr
    assert message in error and all(line.partition(":")[0] in error for line in content.split("\n"))
