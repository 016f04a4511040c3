from pathlib import Path

import click

from g2tk.cli import options
from g2tk.corpus.datasets import CORPORA
from g2tk.corpus.fetch import fetch_corpus


@click.command()
@click.argument("corpus", type=click.Choice(list(CORPORA), case_sensitive=False))
@click.option(
    "--out",
    "output_path",
    type=options.DIRECTORY,
    show_default="data/CORPUS",
    help="Output directory.",
)
@click.option(
    "--mirror", envvar="G2TK_MIRROR", show_envvar=True, metavar="DIR",
    help="Directory or HTTP address that holds the published files, as CORPUS/FILE.",
)  # fmt: skip
def command(corpus: str, output_path: str | None, mirror: str | None) -> None:
    """Download a public corpus as {train,dev,test}.{text,gloss}.

    Checksums are verified, and the lines are written as published. The corpus's own terms apply, and are
    printed. `demo` is synthetic and needs no download. The auxiliary corpora `tatoeba`, `weather` and
    `wikisplit` have no glosses, and are written as train.de or train.en. After a failed download,
    the same command resumes.

    \b
    Example:
      g2tk fetch phoenix --out data/phoenix
    """
    output_directory = Path(output_path or Path("data", corpus))
    click.echo(f"{corpus}: {CORPORA[corpus].credit}\nTerms: {CORPORA[corpus].terms}", err=True)
    line_counts = fetch_corpus(corpus, output_directory, mirror)
    summary = ", ".join(f"{name} ({count:,})" for name, count in line_counts.items())
    click.echo(f"Wrote to {output_directory}, with line counts: {summary}", err=True)
