"""Resource failures, and input that exceeds a limit."""

import os
import resource
import shutil
import sys
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pytest
import torch

from g2tk.storage.model_directory import ModelDirectory
from tests.fork_setup import set_environment
from tests.helpers import get_train_flags, run_g2tk

needs_memory_limit = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a memory limit")


def limit_memory(megabytes):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2)}


def test_non_finite_loss_keeps_the_saved_weights(model, demo, tmp_path):
    directory = ModelDirectory(shutil.copytree(model, tmp_path / "copy"))
    checkpoint = directory.load_checkpoint()
    tensors = checkpoint.optimizer_state
    nan_weights = {name: array * np.nan for name, array in tensors.items() if name.startswith("weights.")}
    directory.save_checkpoint(checkpoint.state, checkpoint.best_weights, tensors | nan_weights)
    error = run_g2tk(*get_train_flags(demo, directory.path, width=64), "--after-batches", 10**5, status=1).stderr
    assert "loss is not finite" in error and "--learn-rate" in error
    expected_weights = ModelDirectory(model).load_weights()[0]
    assert all(np.array_equal(array, expected_weights[name]) for name, array in directory.load_weights()[0].items())


@needs_memory_limit
def test_out_of_memory_error_suggests_a_flag_that_fixes_it(demo, tmp_path):
    flags = "--transformer-dim-ffn", 30_000, "--after-batches", 1, "--valid-lines", 1
    arguments = *get_train_flags(demo, tmp_path), *flags
    error = run_g2tk(*arguments, "--mini-batch-words", 10**6, status=1, **limit_memory(2000)).stderr
    assert "out of memory" in error and "--mini-batch-words" in error
    run_g2tk(*arguments, "--mini-batch-words", 50, **limit_memory(2000))


def test_gpu_out_of_memory_is_not_reported_as_corruption(model, monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr(torch.nn.Module, "to", raise_out_of_memory)
    error = run_g2tk("decode", "-m", model, "--precision", "float32", status=1).stderr
    assert error == "g2tk: error: out of GPU memory. Run it again with a lower --mini-batch.\n"


def test_missing_gpu_is_a_usage_error(model, demo, tmp_path):
    for arguments in (["decode", "-m", model], get_train_flags(demo, tmp_path / "new")):
        process = run_g2tk(
            *arguments, "--device", "cuda", status=2, setup=partial(set_environment, CUDA_VISIBLE_DEVICES="")
        )
        assert "Use --device cpu" in process.stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.skipif(not os.path.isdir("/sys/kernel"), reason="needs Linux's /sys, where even root cannot write")
def test_unwritable_directory_is_reported(model, demo):
    pair = demo / "dev.text", demo / "dev.gloss"
    for arguments in (
        get_train_flags(demo, "/sys/new"),
        ["fetch", "demo", "--out", "/sys/new"],
        ["decode", "-m", model, "-o", "/sys/new"],
        ["split", *pair, "--out", "/sys/new"],
        ["clean", *pair, "--out", "/sys/new", "/sys/new2"],
    ):
        error = run_g2tk(*arguments, status=1).stderr.splitlines()[-1]
        assert error.startswith("g2tk: error: /sys/new") and "another path" in error


def make_entity_expansion_xml():
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
    return f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e9;</a>'


@needs_memory_limit
@pytest.mark.parametrize(
    ("make_xml", "message"),
    [
        (lambda: "<a>" * 10**5 + "</a>" * 10**5, "nested deeper than the limit"),
        (lambda: "<a>" + "<b/>" * 10**7 + "</a>", "XML tags"),
        (make_entity_expansion_xml, "entities"),
        (lambda: '<!DOCTYPE a [<!ENTITY e SYSTEM "private">]><a>&e;</a>', "entities"),
    ],
)
def test_xml_over_a_limit_is_rejected(tmp_path, make_xml, message):
    (tmp_path / "a.eaf").write_text(make_xml())
    assert message in run_g2tk("import", tmp_path / "a.eaf", status=1, **limit_memory(700)).stderr


@needs_memory_limit
def test_spreadsheets_and_files_over_a_limit_are_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["CA1000000"] = "text"
    workbook.save(tmp_path / "sparse.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        member.writelines([b" " * (1 << 20)] * 257)
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(1 << 31)
    for name, message in (("sparse.xlsx", "CA1000000"), ("bomb.xlsx", "unpacks to"), ("huge.csv", "256 MiB")):
        assert message in run_g2tk("import", tmp_path / name, status=1, **limit_memory(700)).stderr
    assert "longer than the limit" in run_g2tk("normalize", tmp_path / "huge.csv", status=1, **limit_memory(100)).stderr
