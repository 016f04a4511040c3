import sys

import click

from g2tk.architectures import ARCHITECTURES
from g2tk.cli import options
from g2tk.cli.config import config_option
from g2tk.cli.marian import MarianCommand
from g2tk.training.settings import RunSettings, TrainingSettings


@click.command(cls=MarianCommand)
@click.option(
    "-t", "--train-sets", nargs=2, multiple=True, required=True, type=options.INPUT, metavar="SRC TGT",
    help="The line-aligned corpus. Their order is the direction. Repeat it for auxiliary corpora.",
)  # fmt: skip
@click.option(
    "--valid-sets", nargs=2, required=True, type=options.INPUT, metavar="SRC TGT",
    help="Dev data, which selects the weights and the search settings.",
)  # fmt: skip
@options.model
@click.option(
    "--arch", "--type", type=click.Choice(list(ARCHITECTURES), case_sensitive=False), default="transformer",
    help="The architecture.",
)  # fmt: skip
@config_option
@options.add_setting_options(
    RunSettings, TrainingSettings, by_arch={name: item.settings_class for name, item in ARCHITECTURES.items()}
)
def command(arch: str, train_sets: list[list[str]], valid_sets: list[str], model: str, **flags: object) -> None:
    """Train a model on a parallel corpus.

    It takes raw files, learns its own subwords and casing, sizes the model to the corpus and the time, keeps
    the weights with the best dev BLEU, and stops by itself. Ctrl-C saves, and the same command resumes.

    \b
    Example:
      g2tk train -t train.text train.gloss --valid-sets dev.text dev.gloss \\
          -m model --max-time 5m
    """
    from g2tk.training.train import train_model

    if signal_number := train_model(arch, train_sets, valid_sets, model, flags):
        sys.exit(128 + signal_number)
