"""Measure the run time and memory of g2tk processes and of baseline tools. Run it on an idle machine.

Baselines are installed into separate virtual environments. Those, the corpora and the outputs are stored in --work.
"""

from pathlib import Path

import click
from benchmarks.commands import commands
from benchmarks.decoding import decode, growth
from benchmarks.scale import scale
from benchmarks.training import train


@click.group(help=__doc__, commands=[commands, decode, growth, train, scale], context_settings={"show_default": True})
@click.option("--work", "work_directory", default="work/benchmark", type=click.Path(path_type=Path, resolve_path=True))
@click.pass_context
def main(context: click.Context, work_directory: Path) -> None:
    context.obj = work_directory


if __name__ == "__main__":
    main()
