import click

from g2tk.cli import options
from g2tk.io import run_filter


@click.command()
@options.files
@options.moses_language
def command(files: list[str], lang: str) -> None:
    """Join punctuation to words in FILES, or standard input, as Moses does.

    It undoes tokenize. Nothing is unescaped.

    \b
    Example:
      echo 'Morgen regnet es , oder ?' | g2tk detokenize --lang de
    """
    from g2tk.text.tokenize import build_detokenizer

    run_filter(build_detokenizer(lang), files)
