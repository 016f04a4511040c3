import click

from g2tk.cli import options
from g2tk.io import STANDARD_STREAM, iter_chunks, read_raw_lines, run_filter, write_lines
from g2tk.text import bpe


@click.group()
def command() -> None:
    """Learn, apply and undo subwords, with subword-nmt's codes and its segmentation.

    `g2tk train` learns subwords of its own, so this is for other tools.

    \b
    Example:
      g2tk bpe learn --size 2000 train.text train.gloss > codes
      g2tk bpe apply --codes codes < test.text | g2tk bpe undo
    """


@command.command()
@options.files
@click.option("-s", "--size", "--symbols", default=8000, type=click.IntRange(0), help="Maximum number of merges.")
@click.option(
    "--min-frequency",
    default=bpe.DEFAULT_MIN_FREQUENCY,
    type=click.IntRange(1),
    help="Minimum frequency of a merged pair.",
)
def learn(files: list[str], size: int, min_frequency: int) -> None:
    """Learn codes from FILES, or standard input.

    \b
    Example:
      g2tk bpe learn --size 2000 train.text train.gloss > codes
    """
    chunks = (chunk for path in files or [STANDARD_STREAM] for chunk in iter_chunks(path))
    write_lines(bpe.learn_codes(chunks, size, min_frequency))


@command.command()
@options.files
@click.option("-c", "--codes", required=True, type=options.INPUT, help="The codes file.")
@click.option("--merges", type=click.IntRange(0), show_default="all", help="Use only the first merges.")
def apply(files: list[str], codes: str, merges: int | None) -> None:
    """Split the words in FILES, or standard input, into subwords.

    \b
    Example:
      g2tk bpe apply --codes codes < train.text > train.bpe
    """
    run_filter(bpe.Segmenter(read_raw_lines(codes), codes, merges), files)


@command.command()
@options.files
def undo(files: list[str]) -> None:
    """Join the subwords in FILES, or standard input, into words.

    \b
    Example:
      echo 'Sonn@@ tag' | g2tk bpe undo
    """
    run_filter(bpe.join_subwords, files)
