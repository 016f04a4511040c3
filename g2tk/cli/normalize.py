import click

from g2tk.cli import options
from g2tk.io import run_filter
from g2tk.text.glosses import GLOSS_CONVENTIONS
from g2tk.text.normalize import build_normalizer


@click.command()
@options.files
@click.option("--lowercase", is_flag=True, help="Lower-case everything.")
@click.option("--umlauts", is_flag=True, help="Spell out German umlauts and ß, as in ae and ss.")
@click.option(
    "--strip-punctuation", is_flag=True, help="Remove punctuation around words. Signs, units and gloss notation stay."
)
@click.option(
    "--gloss", type=click.Choice(list(GLOSS_CONVENTIONS), case_sensitive=False),
    help="Reduce a corpus's glosses: dgs strips every suffix, dgs-lexeme keeps the lexeme's number, "
    "aslg removes DESC- and X-, and phoenix removes recognition markers.",
)  # fmt: skip
def command(files: list[str], lowercase: bool, umlauts: bool, strip_punctuation: bool, gloss: str | None) -> None:
    """Make spelling and gloss conventions uniform in FILES, or standard input.

    With no option it composes Unicode, collapses whitespace and ends lines with LF, as every command does.

    \b
    Example:
      echo 'SCHÖN1A $INDEX1*' | g2tk normalize --gloss dgs --umlauts
    """
    run_filter(build_normalizer(lowercase, umlauts, strip_punctuation, gloss), files)
