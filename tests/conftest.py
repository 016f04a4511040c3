"""Fixtures: the real command line, and small models trained through it."""

import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.helpers import ROOT, get_train_flags, read_file_lines, run_g2tk, write_toy_corpus
from tests.hub_models import write_hub_model

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

TOY_UPDATE_COUNTS = {
    "transformer": 400, "levt": 200, "pointer-levt": 200, "diffuseq": 300, "diffusion": 30, "pretrained": 200,
}  # fmt: skip


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Build a directory once for each test run. All xdist workers share it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def build_directory(name, build):
        with FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                build(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return build_directory


@pytest.fixture(scope="session")
def demo(build_once):
    return build_once("demo", lambda out: run_g2tk("fetch", "demo", "--out", out))


@pytest.fixture(scope="session")
def toy(build_once):
    return build_once("toy", write_toy_corpus)


@pytest.fixture(scope="session")
def model(build_once, demo):
    """A Transformer trained on the demo corpus, from glosses to text."""
    flags = "--after-batches", 700, "--valid-freq", 350, "--mini-batch-words", 300
    return build_once("model", lambda out: run_g2tk(*get_train_flags(demo, out, width=64), *flags))


@pytest.fixture(scope="session")
def tiny_hub_model(build_once, toy):
    return lambda family: build_once(
        f"hub-{family}", lambda out: write_hub_model(out, family, read_file_lines(toy / "train.text"))
    )


@pytest.fixture(scope="session")
def toy_model(build_once, toy, tiny_hub_model):
    def train_toy_model(arch):
        update_count = TOY_UPDATE_COUNTS[arch]
        flags = ["--arch", arch, "--after-batches", update_count, "--valid-freq", update_count // 2]
        if arch != "transformer":
            flags += ["--mini-batch-words", 300]
        if arch.endswith("levt"):
            flags += ["--repair-share", 0.6]  # With the default, draft repair needs more updates.
        if arch == "pretrained":
            width, flags = None, [*flags, "--pretrained-model", tiny_hub_model("marian")]
        else:
            width, flags = 64, [*flags, "--dim-vocabs", 200]
        return build_once(f"toy-{arch}", lambda out: run_g2tk(*get_train_flags(toy, out, width=width), *flags))

    return train_toy_model


@pytest.fixture(scope="session")
def mirror():
    directory = Path(os.environ.get("G2TK_MIRROR") or ROOT.parent / "shared" / "corpora")
    if not (directory / "published").is_dir():
        pytest.skip("needs the published corpora: set G2TK_MIRROR to a directory that holds them")
    return directory


@pytest.fixture
def browser_page():
    """A page in Chromium. A script error, or a request to any other site, fails the test."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    errors, allowed = [], ("file:", "data:", "http://127.0.0.1:")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_context().new_page()
        page.on("pageerror", errors.append)
        page.on("request", lambda request: request.url.startswith(allowed) or errors.append(request.url))
        yield page
    assert not errors
