import click

from g2tk.cli import options
from g2tk.io import run_filter
from g2tk.text.lemmas import MODELS, Lemmatizer


@click.command()
@options.files
@click.option(
    "-l", "--lang", required=True, type=click.Choice(list(MODELS), case_sensitive=False), help="The language."
)
def command(files: list[str], lang: str) -> None:
    """Reduce the words in FILES, or standard input, to their lemmas.

    It takes raw or tokenised text, and leaves punctuation where it is. German nouns are capitalized.
    Unknown words and names, numbers, addresses and glosses are not changed.

    \b
    Example:
      echo 'Die Kinder spielten.' | g2tk lemmatize --lang de
    """
    run_filter(Lemmatizer(lang), files)
