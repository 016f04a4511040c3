import runpy

import pytest

from g2tk.cli.main import COMMANDS
from tests.helpers import ROOT, run_g2tk


def test_man_pages_are_up_to_date_and_each_has_an_example():
    pages = dict(runpy.run_path(str(ROOT / "tools" / "manpages.py"))["iter_pages"]())
    committed_pages = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "man").iterdir()}
    assert committed_pages == pages, "run: python tools/manpages.py"
    assert all("g2tk " in page.partition(".SH EXAMPLE")[2].partition(".fi")[0] for page in pages.values())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_no_torch(command):
    process = run_g2tk(command, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Example:" in process.stdout and " torch\n" not in process.stderr


@pytest.mark.parametrize(
    "arguments",
    [["nonsense"], ["normalize", "--nonsense"], ["tokenize"], ["tokenize", "-l", "xx"], ["fetch", "x"]],
)
def test_bad_usage_exits_2_in_two_lines(arguments):
    process = run_g2tk(*arguments, status=2)
    assert not process.stdout and 1 <= process.stderr.count("\n") <= 2
