import click

from g2tk.cli import options
from g2tk.cli.marian import MarianCommand
from g2tk.decoding.settings import DecodeSettings
from g2tk.io import open_writer


@click.command(cls=MarianCommand)
@click.argument("files", nargs=-1, type=options.INPUT, metavar="[SRC TGT]")
@options.model
@click.option(
    "-t",
    "--train-sets",
    nargs=2,
    type=options.INPUT,
    metavar="SRC TGT",
    help="Marian's way to give SRC and TGT.",
)
@options.output
@click.option("--n-best", is_flag=True, help="TGT is an n-best list. Write it back with one more feature.")
@click.option("--n-best-feature", default="Score", metavar="NAME", help="The name of that feature.")
@options.add_setting_options(DecodeSettings)
def command(
    files: tuple[str, ...],
    model: str,
    train_sets: tuple[str, str] | None,
    output: str,
    n_best: bool,
    n_best_feature: str,
    **flags: object,
) -> None:
    """Write the model's log-probability (base e) for each line of TGT, given that line of SRC.

    \b
    Example:
      g2tk rescore -m model test.text test.hyp > test.scores
    """
    from g2tk.decoding.streams import rescore_n_best, rescore_pairs
    from g2tk.decoding.translator import Translator

    if len(paths := files + (train_sets or ())) != 2:
        raise click.UsageError("Give two files: the sources and their translations.")
    arguments = Translator.from_directories(model, **flags), paths[0], paths[1]
    with open_writer(output) as write_chunk:
        for chunk in rescore_n_best(*arguments, n_best_feature) if n_best else rescore_pairs(*arguments):
            write_chunk(chunk)
