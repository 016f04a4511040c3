from typing import Any

import click

from g2tk.cli import options
from g2tk.corpus.cleaning import DROP_REASONS, KEPT, CleaningSettings, clean_corpus
from g2tk.settings import parse_settings


@click.command()
@click.argument("source", type=options.INPUT)
@click.argument("target", type=options.INPUT)
@options.output_pair
@click.option(
    "--exclude", multiple=True, type=options.INPUT,
    help="Drop a pair if either side is a line of this file. Repeat it for each dev and test file.",
)  # fmt: skip
@click.option(
    "--also", multiple=True, type=(options.INPUT, options.OUTPUT), metavar="FILE OUT",
    help="Filter another aligned file in the same way, such as all.origin.",
)  # fmt: skip
@click.option("--overwrite", is_flag=True, help="Replace train, dev or test files even if they hold another corpus.")
@options.add_setting_options(CleaningSettings)
@options.add_format_option()
def command(
    source: str,
    target: str,
    out: list[str],
    exclude: list[str],
    also: list[tuple[str, str]],
    overwrite: bool,
    output_format: str,
    **overrides: Any,
) -> None:
    """Drop empty, over-long, length-mismatched and duplicate pairs from SOURCE and TARGET.

    Comparisons ignore case. The count for each reason goes to standard error, or as JSON to standard output.

    \b
    Example:
      g2tk clean train.text train.gloss --exclude dev.text --exclude test.text \\
          --out clean.text clean.gloss
    """
    input_paths = [source, target, *(input_path for input_path, _ in also)]
    output_paths = [*out, *(output_path for _, output_path in also)]
    counts = clean_corpus(input_paths, output_paths, exclude, parse_settings(CleaningSettings, overrides), overwrite)
    if output_format == "json":
        options.print_json(counts)
    else:
        dropped = ", ".join(f"{counts[reason]:,} {label}" for reason, label in DROP_REASONS.items())
        click.echo(f"Kept {counts[KEPT]:,} of {sum(counts.values()):,} pairs. Dropped: {dropped}.", err=True)
