"""Nothing leaves the machine, and no corpus text is kept outside the paths that the user named."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import ENVIRONMENT, FAST_VALIDATION, get_train_flags, run_g2tk

# It makes any connection from Python code an error, and treats every corpus as a large one.
SITE_CUSTOMIZE = """
import sys

def reject_connections(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise SystemExit(f"{event} {arguments}")

sys.addaudithook(reject_connections)
if "train" in sys.orig_argv:
    from g2tk.training import setup

    assert setup._MIN_CACHED_WORDS
    setup._MIN_CACHED_WORDS = 0
"""


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """An empty home and temporary directory, and the environment that points to it."""
    site_directory, home = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("home")
    (site_directory / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    names = "HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"
    return home, dict.fromkeys(names, str(home)) | {"PYTHONPATH": str(site_directory), "CI": ""}


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


@settings(max_examples=9)
@given(
    command=st.sampled_from(
        [
            "decode -m MODEL A",
            "rescore -m MODEL A B",
            "augment back B A -m MODEL --out x y",
            "augment combine B A -l en --out x y",
            "tokenize -l en B",
            "bpe learn B",
            "stats A",
            "bootstrap -r B B B",
            "report -s A -r B -o x B",
        ]
    )
)
def test_no_command_connects_or_keeps_text(command, sandbox, toy_model, toy, tmp_path_factory):
    home, env = sandbox
    paths = {"MODEL": toy_model("transformer"), "A": toy / "dev.gloss", "B": toy / "dev.text"}
    run_g2tk(*(paths.get(word, word) for word in command.split()), env=env, cwd=tmp_path_factory.mktemp("work"))
    assert [path for path in list_files(home) if not path.name.startswith("fontlist")] == []  # matplotlib's fonts.


def test_training_on_a_large_corpus_keeps_no_copy_of_it(sandbox, toy, tmp_path):
    home, env = sandbox
    files_before = list_files(home)
    process = run_g2tk(*get_train_flags(toy, tmp_path), "--after-batches", 1, *FAST_VALIDATION, env=env)
    assert "sitecustomize" not in process.stderr  # Python reports a failure in it, and continues.
    assert list_files(home) == files_before and not list(tmp_path.glob("*.npz"))


def test_the_python_api_writes_no_telemetry(sandbox, toy_model):
    home, env = sandbox
    files_before = list_files(home)
    code = "import sys, g2tk; g2tk.errors.Error; g2tk.load(sys.argv[1]).translate(['CAT'])"
    subprocess.run([sys.executable, "-c", code, toy_model("transformer")], env=ENVIRONMENT | env, check=True)
    assert list_files(home) == files_before
