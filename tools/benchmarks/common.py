"""Setup and table output that the benchmarks share."""

import subprocess
import sys
from pathlib import Path

from timing import G2TK_COMMAND, format_arguments

from g2tk.io import decode_lines


def run_g2tk(*arguments: object) -> list[str]:
    """Run g2tk with `arguments`, and return the lines of its stdout."""
    process = subprocess.run([*G2TK_COMMAND, *format_arguments(arguments)], stdout=subprocess.PIPE, check=True)
    return decode_lines(process.stdout, "g2tk")


def fetch_if_missing(work_directory: Path, corpus_name: str) -> Path:
    """Fetch the corpus `corpus_name` into `work_directory` unless it is there, and return its directory."""
    corpus_directory = work_directory / corpus_name
    if not corpus_directory.exists():
        partial_directory = work_directory / f"{corpus_name}.partial"
        run_g2tk("fetch", corpus_name, "--out", partial_directory)
        partial_directory.rename(corpus_directory)
    return corpus_directory


def install_packages(venv_directory: Path, *packages: str, python: str = sys.executable) -> Path:
    """Create `venv_directory` with the interpreter `python` and install `packages`, once. Return its bin directory."""
    stamp_path = venv_directory / "installed"
    bin_directory = venv_directory / "bin"
    if not stamp_path.exists():
        subprocess.run([python, "-m", "venv", venv_directory], check=True)
        subprocess.run([bin_directory / "pip", "install", "--quiet", *packages], check=True)
        stamp_path.touch()
    return bin_directory


def print_row(*cells: object) -> None:
    """Print `cells` as a row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: str) -> None:
    """Print `titles` as the header of a Markdown table. All columns but the first are right-aligned."""
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))
