"""Model directories that are truncated, edited or untrusted."""

import json
import shutil
from dataclasses import asdict

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import g2tk
from g2tk.storage.model_directory import WEIGHTS_FILE, ModelDirectory
from tests.helpers import get_train_flags, run_g2tk

REQUIRED_FILES = [
    "model.json",
    "vocabulary.json",
    "subwords.model",
    WEIGHTS_FILE,
    "encode_source.onnx",
    "decode_step.onnx",
]


@pytest.fixture
def model_copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


def get_decode_error(directory, *flags, **options):
    error = run_g2tk("decode", "-m", directory, *flags, stdin="BOOK\n", status=1, **options).stderr
    assert error.count("\n") == 1
    return error


def save_weights_without_checksums(directory, **metadata_overrides):
    """The author of an untrusted model can omit the checksums."""
    weights, metadata = ModelDirectory(directory).load_weights()
    header = {"g2tk": json.dumps(asdict(metadata) | metadata_overrides), "g2tk_format": "2"}
    save_file(weights, directory / WEIGHTS_FILE, header)


@pytest.mark.parametrize("name", REQUIRED_FILES)
def test_error_names_a_truncated_edited_or_missing_file(model_copy, name):
    original = (model_copy / name).read_bytes()
    edited = (
        original.replace(b'"dim_emb": 64', b'"dim_emb": 32')
        if name == "model.json"
        else original[:-9] + b"7" + original[-8:]
    )
    for content in (original[:201], edited):
        (model_copy / name).write_bytes(content)
        assert f"{name}: corrupt" in get_decode_error(model_copy)
    (model_copy / name).unlink()
    assert name in get_decode_error(model_copy)


def test_corrupt_checkpoint_stops_training_but_not_decoding(model_copy, demo):
    original = (model_copy / "checkpoint.safetensors").read_bytes()
    (model_copy / "checkpoint.safetensors").write_bytes(original[:-4] + b"\xff" * 4)
    assert "corrupt" in run_g2tk(*get_train_flags(demo, model_copy, width=64), "--after-batches", 701, status=1).stderr
    assert run_g2tk("decode", "-m", model_copy, stdin="BOOK\n").lines[0]


def test_crlf_line_endings_in_the_config_are_accepted(model_copy):
    (model_copy / "model.json").write_bytes((model_copy / "model.json").read_bytes().replace(b"\n", b"\r\n"))
    assert run_g2tk("decode", "-m", model_copy, stdin="BOOK\n").lines[0]


def test_newer_format_and_missing_model_are_rejected(model, tmp_path):
    assert "not a model directory" in get_decode_error(tmp_path)
    (tmp_path / "model.json").write_text((model / "model.json").read_text().replace('"format": 2', '"format": 99'))
    assert "Upgrade g2tk" in get_decode_error(tmp_path)


def test_loading_an_untrusted_directory_runs_no_code(model_copy, tmp_path):
    assert {path.suffix for path in model_copy.glob("[!.]*")} == {".json", ".jsonl", ".model", ".onnx", ".safetensors"}
    (model_copy / WEIGHTS_FILE).write_bytes(f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR.".encode())
    get_decode_error(model_copy, "--precision", "float32")
    assert not (tmp_path / "ran").exists()


def test_a_saved_setting_cannot_name_a_file(model_copy, tmp_path):
    (tmp_path / "private").write_text("secret\n")
    save_weights_without_checksums(model_copy, search={"inventory": str(tmp_path / "private")})
    error = get_decode_error(model_copy)
    assert "corrupt" in error and "search setting inventory" in error


@pytest.mark.parametrize("location", ["private", "../private", "{}/private"])
def test_a_graph_cannot_read_a_file(model_copy, tmp_path, location):
    save_weights_without_checksums(model_copy)
    assert g2tk.load(model_copy).translate(["BOOK"])[0]
    (tmp_path / "private").write_bytes(np.float32(1e-20).tobytes())
    graph = onnx.load(model_copy / "encode_source.onnx", load_external_data=False)
    initializer = next(tensor for tensor in graph.graph.initializer if tensor.name == "epsilon")
    onnx.external_data_helper.set_external_data(initializer, location.format(tmp_path))
    initializer.ClearField("raw_data")
    (model_copy / "encode_source.onnx").write_bytes(graph.SerializeToString())
    assert "corrupt" in get_decode_error(model_copy, cwd=tmp_path)


def test_resumed_training_does_not_write_through_symlinks(model_copy, demo, tmp_path):
    private = tmp_path / "private"
    private.write_text("mine")
    arguments = *get_train_flags(demo, model_copy, width=64), "--after-batches", 701
    (model_copy / ".model.json.partial").symlink_to(private)
    (model_copy / "log.jsonl").unlink()
    (model_copy / "log.jsonl").symlink_to(private)
    assert "is a link" in run_g2tk(*arguments, status=1).stderr
    (model_copy / "log.jsonl").unlink()
    run_g2tk(*arguments)
    assert private.read_text() == "mine"
