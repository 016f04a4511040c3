import click

from g2tk.cli import options
from g2tk.io import run_filter


@click.command()
@options.files
@options.moses_language
def command(files: list[str], lang: str) -> None:
    """Split punctuation from words in FILES, or standard input, as Moses does.

    Nothing is escaped. Glosses ($GEST-OFF^), numbers (+5, 10:30), URLs and e-mail addresses stay whole.

    \b
    Example:
      echo 'Morgen regnet es, oder?' | g2tk tokenize --lang de
    """
    from g2tk.text.tokenize import build_tokenizer

    run_filter(build_tokenizer(lang), files)
